"""Creates the study for an import into a new folder. It has factors, images and a rate, but no plan."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from robot_stack.core import files
from robot_stack.core.errors import InputError
from robot_stack.datasets.importers import slots
from robot_stack.datasets.importers.demo import ImportedDemo
from robot_stack.datasets.importers.tag_table import INSTRUCTION
from robot_stack.datasets.paths import SPEC_FILE
from robot_stack.datasets.study import Study
from robot_stack.datasets.tables.spelling import name_key
from robot_stack.design.spec import Design

_TASK_NAMES = ("object", "target", "task", INSTRUCTION)
_SLOWEST_HZ, _FASTEST_HZ = 5, 200
_MOST_FACTORS = 32
_COMMENT = """\
# Started by `robot-stack import`, and yours to edit. It plans no demos, but `robot-stack bridge` can.
# A `task` factor should change what the arm does, and a `nuisance` factor should not.
# A factor that lists no `values` takes any. `rate_hz` is steps a second for training.
# Give a factor `change_s`, the seconds that changing it takes, and bridges will save set-up time.
# `images` names the camera for each of a policy's images. To collect, put in the names that your rig
# file has: an imported episode that has no such camera keeps its own.
"""


def draft(root: Path, demos: Sequence[ImportedDemo]) -> Study:
    """Infers the study's factors and rate from the episodes, without writing anything."""
    files.check_can_be_folder(root)
    sidecars = [demo.recording.sidecar for demo in demos if demo.recording.sidecar]
    stated = {name: kind for sidecar in sidecars for name, kind in sidecar.factors.items()}
    kinds: dict[str, str] = {
        name: stated.get(name) or ("task" if name_key(name) in _TASK_NAMES else "nuisance")
        for demo in demos
        for name in demo.tags
    }
    if "task" not in kinds.values():
        kinds = {INSTRUCTION: "task"} | kinds
    if len(kinds) > _MOST_FACTORS:
        raise InputError(
            f"The tags make {len(kinds)} factors, and a study has up to {_MOST_FACTORS}; drop some."
        )
    content = {
        "format_version": 1,
        "rate_hz": min(max(min(demo.rate_hz for demo in demos), _SLOWEST_HZ), _FASTEST_HZ),
        "factors": {name: {"kind": kind} for name, kind in kinds.items()},
        "camera_factor": next((each.camera_factor for each in sidecars if each.camera_factor in kinds), None),
    }
    return Study(root, Design.model_validate(content))


def with_images(study: Study, demos: Sequence[ImportedDemo]) -> Study:
    """The drafted study, with the image slots that its episodes share."""
    factor = study.design.camera_factor
    images = slots.shared_by(demos, factor)
    if not images or (factor and f"{{{factor}}}" not in images.values()):
        return study
    return Study(
        study.root, Design.model_validate(study.design.model_dump(exclude_unset=True) | {"images": images})
    )


def write(study: Study) -> str:
    """Writes `study.yaml`, and returns a note for the user."""
    design, path = study.design, study.root / SPEC_FILE
    content = design.model_dump(exclude_unset=True, exclude_none=True)
    text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True, default_flow_style=None)
    files.write_atomically(path, (_COMMENT + text).encode())
    kinds = ", ".join(f"{name} ({factor.kind})" for name, factor in design.factors.items())
    return f"Started {path} at {design.rate_hz:g} Hz, with the factors {kinds}; edit it if that is wrong."

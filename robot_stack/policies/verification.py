"""Checks the weights of a study's checkpoints. It loads no model, and needs no extra."""

from pathlib import Path

from safetensors import SafetensorError, safe_open

from robot_stack.core.errors import InputError, RobotStackError, describe, one_line
from robot_stack.core.progress import Listener, Progress
from robot_stack.datasets.manifest import MANIFEST_FILE, read_manifest
from robot_stack.datasets.paths import StudyPaths
from robot_stack.datasets.verification import Verification
from robot_stack.policies.kinds import KINDS, find_kind


def verify_checkpoints(paths: StudyPaths, found: Verification, listener: Listener) -> None:
    """Adds the study's checkpoints to what `verify` has found."""
    folders = sorted(each for each in paths.root.glob("checkpoints/[!.]*") if each.is_dir())
    for done, folder in enumerate(folders):
        listener(Progress(done, len(folders), folder.name))
        try:
            if _check_digest(folder):
                found.checkpoints += 1
            else:
                found.warnings.append(_check_lengths(folder))
        except (RobotStackError, OSError) as error:
            found.problems.append(describe(error))


def _check_digest(folder: Path) -> bool:
    """Raises if the files are not those that the manifest names. Returns False if it has no digest."""
    if not (folder / MANIFEST_FILE).exists():
        return False
    manifest = read_manifest(folder / MANIFEST_FILE)
    return manifest.kind in KINDS and find_kind(manifest.kind, folder).check_digest(folder, manifest)


def _check_lengths(folder: Path) -> str:
    """Raises if a weights file is cut short. Returns a sentence on how little that shows."""
    weights = sorted(folder.rglob("*.safetensors"))
    for path in weights:
        try:
            with safe_open(path, "numpy"):
                pass
        except SafetensorError as error:
            raise InputError(f"{path} is damaged ({one_line(error)}); restore it from a copy.") from None
    checked = "only their headers and lengths were checked" if weights else "they were not checked"
    return f"{folder} has no manifest with a digest of its weights, so {checked}."

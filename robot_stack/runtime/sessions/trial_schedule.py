"""Which trials remain to be run, and whether each policy may be tried on this study at all."""

import random
from collections.abc import Collection, Mapping

from robot_stack.analysis.metrics.comparability import check_same_cameras, check_unchanged
from robot_stack.analysis.metrics.trials import by_policy
from robot_stack.core.errors import InputError, unknown
from robot_stack.datasets.manifest import Manifest
from robot_stack.datasets.study import Study
from robot_stack.design.cell import Cell
from robot_stack.design.image_slots import slots_for_all
from robot_stack.design.plan import Slot
from robot_stack.design.spec import StudySpec
from robot_stack.design.suite import trial_cells, trial_slots
from robot_stack.drivers.mujoco.abilities import impossible_instruction
from robot_stack.robot.config.rig import RigSpec

_AFFECT_TRIALS = sorted(Manifest.model_fields.keys() - {"kind", "episodes", "cameras", "recipe"})


def remaining_trials(study: Study, names: Collection[str], secret: str = "") -> list[tuple[str, Slot]]:
    """The suite less the trials on disk. All policies run a scene, in an order that `secret` shuffles."""
    done = {
        (each.recorded.policy, Slot(Cell(each.tags), each.index, each.recorded.held_out_instruction))
        for each in study.store.kept(study.paths.trials)
    }
    shuffle = random.Random(secret).sample
    turns = ((name, slot) for slot in trial_slots(study.spec) for name in shuffle(list(names), len(names)))
    return [turn for turn in turns if turn not in done]


def check_admissible(study: Study, rig: RigSpec, manifests: Mapping[str, Manifest]) -> list[str]:
    """Refuses a policy that would move the arm wrongly, or whose trials would be counted wrongly.

    It gives a caution for each policy that does not see all of the study's images, and one if no
    trial leaves the base cells.
    """
    spec, manifests = study.spec, {name: study.manifests.renamed(each) for name, each in manifests.items()}
    if not rig.is_attended and (instruction := impossible_instruction(spec, trial_cells(spec))):
        raise InputError(
            f'The simulator cannot judge "{instruction:.80}", as it knows only an object on a plate; use a '
            "real rig, or an emulated one with `attended: true`, where you judge each trial."
        )
    slots = policy_slots(spec, rig)
    cautions = [check_interface(name, manifest, slots) for name, manifest in manifests.items()]
    for name, manifest in manifests.items():
        for entry in manifest.cells:
            if entry.factors.keys() != study.spec.factors.keys():
                raise InputError(
                    f"The policy {name!r} was trained on the factors {', '.join(entry.factors)}, and this "
                    f"study has {', '.join(study.spec.factors)}; evaluate it in a study with its own factors."
                )
        if not manifest.episodes:  # `train` always lists them.
            _check_spelling(study, name, manifest)
    for name, trials in by_policy(study.store.trials()).items():
        check_unchanged(study.spec, rig, trials)
        if name in manifests and trials[0].trial.checkpoint != manifests[name].id:
            raise InputError(
                f"{study.root} holds trials of another checkpoint under the name {name!r}; "
                "give this policy another name."
            )
        if name in manifests:
            check_same_cameras(spec, rig, manifests[name], trials)
            cautions.append(_edit_caution(study, name, manifests[name]))
    if spec.base_cells.keys() >= set(trial_cells(spec)):
        cautions.append(
            "Every trial is in a base cell, so these trials will not test for a shortcut; "
            "list other cells under `held_out` in study.yaml, or add `swapped` to its `suites`."
        )
    return [f"Caution: {each}" for each in cautions if each]


def policy_slots(spec: StudySpec, rig: RigSpec) -> Mapping[str, str]:
    """The image slots that a policy is offered on this rig."""
    return spec.images or spec.cameras_for(next(iter(spec.base_cells))) or slots_for_all(rig.cameras)


def check_interface(name: str, manifest: Manifest, slots: Mapping[str, str]) -> str | None:
    """Checks its conventions and images. It gives a caution if the policy leaves some of `slots` unused."""
    manifest.conventions.check(f"The policy {name!r}")
    return manifest.unseen_caution(slots, f"The policy {name!r}")


def _edit_caution(study: Study, name: str, manifest: Manifest) -> str | None:
    """For a policy that has trials already. They are not run again when its manifest is corrected."""
    first = study.manifests.find(name, manifest.id) or manifest
    if edited := [key for key in _AFFECT_TRIALS if getattr(first, key) != getattr(manifest, key)]:
        return (
            f"The manifest of {name!r} differs in {', '.join(edited)} from the first one with its id. The "
            f"trials that {name!r} has had still count as they are; to start again, give the manifest a new "
            "id and the policy a new name."
        )
    return None


def _check_spelling(study: Study, name: str, manifest: Manifest) -> None:
    """A person wrote this manifest, and a misspelt value would make a seen cell count as OOD."""
    for factor, known in study.store.known_values().items():
        for entry in manifest.cells:
            if (value := entry.factors[factor]) not in known:
                raise InputError(
                    f"The manifest of {name!r} has an {unknown(f'{factor} value', value, known)}"
                )

"""Which trials remain to be run, and whether each policy may be tried on this study at all."""

from collections.abc import Collection, Mapping

from robot_stack.core.errors import InputError
from robot_stack.data.manifest import Conventions, Manifest
from robot_stack.data.study import Study
from robot_stack.design.plan import Slot
from robot_stack.design.suite import trial_slots


def remaining_trials(study: Study, names: Collection[str]) -> list[tuple[str, Slot]]:
    """The suite less the trials on disk. Each scene is run by all policies before the next one."""
    done = {
        (episode.info.trial.policy, Slot(study.cell_of(episode), episode.info.index))
        for episode in study.trials()
        if episode.info.trial
    }
    return [(name, slot) for slot in trial_slots(study.spec) for name in names if (name, slot) not in done]


def check_manifests(study: Study, manifests: Mapping[str, Manifest]) -> None:
    """Refuses a policy that would move the arm wrongly, or whose trials would be counted wrongly."""
    for name, manifest in manifests.items():
        for key, expected in Conventions():
            if (found := getattr(manifest.conventions, key)) != expected:
                raise InputError(f"The policy {name!r} has {key}={found!r}; convert it to {expected!r}.")
        for entry in manifest.cells:
            if entry.factors.keys() != study.spec.factors.keys():
                raise InputError(
                    f"The policy {name!r} was trained on the factors {', '.join(entry.factors)}, and this "
                    f"study has {', '.join(study.spec.factors)}; evaluate it in a study with its own factors."
                )
    for episode in study.trials():
        trial = episode.info.trial
        if trial and trial.policy in manifests and trial.checkpoint != manifests[trial.policy].id:
            raise InputError(
                f"{study.root} holds trials of another checkpoint under the name {trial.policy!r}; "
                "give this policy another name."
            )

"""A shortened `families`. As a script, it runs in LeRobot's environment."""

import sys
from dataclasses import replace

from robot_stack.workflows.reproductions import catalogue, families


def shortened(*names):
    """These conditions alone, with two demos and four short trials each."""
    whole = families.families()

    def short(condition):
        spec = condition.environment.spec | {"trials_per_cell": 1, "trial_limit_s": 0.6}
        demos = [slot for slot in condition.demos if slot.index == 0]
        return replace(condition, environment=replace(condition.environment, spec=spec), demos=demos)

    (panel,) = whole.panels
    kept = [replace(each, condition=short(each.condition)) for each in panel.entries]
    return replace(whole, panels=[replace(panel, entries=[e for e in kept if e.condition.name in names])])


def reproduce(*flags):
    from robot_stack.cli.main import main

    catalogue._REPRODUCTIONS["families"] = lambda: shortened("diffusion-radius0", "smolvla-radius0")
    sys.argv = ["robot-stack", "reproduce", "families", *flags]
    main()


def compare_batches(export):
    """Fails unless our batches are those of LeRobot's own dataset, at an episode's ends too."""
    import torch
    from lerobot.datasets import LeRobotDataset, LeRobotDatasetMetadata
    from lerobot.datasets.factory import resolve_delta_timestamps
    from lerobot.policies import make_policy_config

    from robot_stack.policies.lerobot.examples import LeRobotExamples

    meta = LeRobotDatasetMetadata("lab/piper", export)
    config = make_policy_config("diffusion", **families.DIFFUSION.options)
    theirs = LeRobotDataset("lab/piper", export, delta_timestamps=resolve_delta_timestamps(config, meta))
    second = meta.episodes[1]["dataset_from_index"]
    rows = [0, 20, second - 1, second, len(theirs) - 1]
    for key, values in LeRobotExamples(meta, config).batch(torch.tensor(rows)).items():
        for row, ours in zip(rows, values, strict=True):
            assert ours == theirs[row][key] if key == "task" else torch.equal(ours, theirs[row][key]), key


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])

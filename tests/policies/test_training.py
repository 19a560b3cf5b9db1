from dataclasses import replace

import numpy as np
import pytest
from helpers import edit

from robot_stack.core.errors import InputError
from robot_stack.datasets.steps import aligned_steps
from robot_stack.policies.small.checkpoint import load_checkpoint
from robot_stack.policies.small.train_config import TrainConfig
from robot_stack.policies.small.training import train

pytestmark = pytest.mark.heavy


def first_steps(study):
    return list(aligned_steps(study.store.demos()[0], 10, 64))


def test_the_policy_learns_the_demos(trained):
    train(trained, "longer", TrainConfig(steps=250), trained.store.demos())
    policy, steps = load_checkpoint(trained.paths.checkpoint("longer")), first_steps(trained)
    actions = np.array([action for _, action in steps])
    predicted = np.array([policy.infer(observation)[10] for observation, _ in steps[:-10]])
    assert np.abs(predicted - actions[10:]).mean() < 0.3 * np.abs(actions[:-10] - actions[10:]).mean()


def test_a_seed_gives_the_same_weights(trained):
    again, other = (
        train(trained, f"s{seed}", TrainConfig(steps=60, seed=seed), trained.store.demos()) for seed in (0, 1)
    )
    assert again.id == load_checkpoint(trained.paths.checkpoint("tiny")).manifest.id != other.id


def test_only_the_blind_policy_ignores_the_image(cli, trained):
    assert cli("train", trained.root, "--name", "blind", "--blind", "--steps", 10).status == 0
    observation = first_steps(trained)[0][0]
    for name, sees in (("tiny", True), ("blind", False)):
        infer = load_checkpoint(trained.paths.checkpoint(name)).infer
        assert (
            infer(observation)
            != infer(replace(observation, images={"main": 255 - observation.images["main"]}))
        ).any() == sees
        assert (infer(observation) != infer(replace(observation, instruction="wave"))).any()


def test_demos_in_a_held_out_cell_are_not_trained_on(trained):
    kept, withheld = trained.spec.base_cells
    study = edit(trained, cells=[{"factors": dict(kept), "count": 2}], held_out=[dict(withheld)])
    manifest = train(study, "half", TrainConfig(steps=10), study.store.demos())
    assert (manifest.label(kept), manifest.label(withheld)) == ("seen", "unseen")
    assert list(manifest.episodes) == [each.info.id for each in study.store.demos() if each.info.cell == kept]


def test_a_checkpoint_is_never_overwritten(cli, trained):
    weights = trained.paths.checkpoint("tiny") / "model.safetensors"
    before = weights.read_bytes()
    assert cli("train", trained.root, "--name", "tiny").status == 2
    assert weights.read_bytes() == before


def test_weights_that_are_not_the_manifests_are_refused(trained):
    weights = trained.paths.checkpoint("tiny") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"\x7f")
    with pytest.raises(InputError, match="not the file that its manifest names"):
        load_checkpoint(weights.parent)

import numpy as np
import pytest
import torch
from helpers import add_still_demo
from hypothesis import given
from hypothesis import strategies as st
from tiny_clip import write_tiny_clip

from robot_stack.api import BridgeAugmentation, LanguageAugmentation, RobotStackError
from robot_stack.datasets.steps import aligned_steps
from robot_stack.policies.bridge_augmentation import bridge_groups, mean_differences
from robot_stack.policies.loading import load_policy

pytestmark = pytest.mark.heavy


@given(st.integers(1, 3), st.integers(0, 99))
def test_training_adds_each_difference_with_either_sign_and_inference_adds_none(count, seed):
    torch.manual_seed(seed)
    differences, images = torch.randn(count, 5), torch.randn(4000, 2, 5)
    layer = BridgeAugmentation(differences)
    misses, chosen = (
        ((layer(images) - images)[..., None, :] - torch.cat([differences, -differences]))
        .norm(dim=3)
        .min(dim=2)
    )
    assert (misses.max() < 1e-5, chosen[:, 0].equal(chosen[:, 1])) == (True, True)
    assert chosen[:, 0].bincount() / len(chosen) == pytest.approx(0.5 / count, abs=0.04)
    assert layer.eval()(images).equal(images)


@given(st.integers(1, 3), st.integers(0, 99))
def test_each_patch_of_each_slot_gets_its_own_part_of_one_difference(count, seed):
    torch.manual_seed(seed)
    differences, images = torch.randn(count, 2, 4, 5), torch.randn(200, 2, 4, 5)
    added = BridgeAugmentation(differences)(images) - images
    misses, chosen = (
        (added[:, None] - torch.cat([differences, -differences])).flatten(2).norm(dim=2).min(dim=1)
    )
    assert (misses.max() < 1e-5, len(chosen.unique())) == (True, 2 * count)


@pytest.mark.parametrize("differences", [torch.ones(4), torch.ones(0, 4), torch.full((2, 4), np.nan)])
def test_a_layer_that_makes_no_sense_is_refused(differences):
    with pytest.raises(RobotStackError):
        BridgeAugmentation(differences)


@pytest.mark.parametrize("shape", [(1,), (5,), (1, 4), (9, 4), (2, 3, 4)])
def test_features_of_another_shape_are_refused(shape):
    with pytest.raises(RobotStackError, match="one encoder"):
        BridgeAugmentation(torch.ones(2, *shape))(torch.ones(3, 4))


def test_a_single_vector_keeps_its_shape_in_both_layers():
    for layer in (BridgeAugmentation(torch.eye(4)), LanguageAugmentation(torch.eye(4), torch.eye(4), 1)):
        augmented, plain = layer(torch.ones(4)), layer.eval()(torch.ones(4))
        assert (augmented.shape, augmented.equal(plain)) == ((4,), False)


def test_a_bridge_that_changes_two_nuisances_at_once_is_refused_with_another_fix():
    cells = [{"object": "sponge", "light": light, "cloth": cloth} for light, cloth in ("ax", "by")]
    with pytest.raises(RobotStackError, match=r"differ only in cloth.*`cells` in study\.yaml"):
        bridge_groups(cells, "cloth")


def test_only_cells_that_differ_in_the_nuisance_alone_are_compared():
    cells = [{"object": item, "light": light} for item, light in ("ax", "by", "cx", "cy", "cy")]
    features = torch.tensor([[9.0, 0], [-9, 0], [0, 1], [0, 2], [0, 4]])
    assert mean_differences(features, bridge_groups(cells, "light")).tolist() == [[0, -2]]


def test_train_varies_a_nuisance_only_once_a_bridge_shows_it(cli, study, tmp_path):
    def add(item, view, colour):
        add_still_demo(study, {"object": item, "viewpoint": view}, f"take {item}", {view: colour})

    command = (
        "train",
        study.root,
        "--steps",
        10,
        "--jobs",
        1,
        "--encoder",
        write_tiny_clip(tmp_path / "clip"),
        "--name",
        "x",
        "--vary",
    )
    add("tissue_bag", "left", (200, 0, 0))
    add("snack_bag", "right", (0, 0, 200))
    assert "robot-stack bridge" in cli(*command, "viewpoint").err
    assert "unknown nuisance factor 'object'" in cli(*command, "object").err
    assert cli("bridge", study.root, "--budget", 2, "--new-value", "object=sponge", "--apply").status == 0
    add("sponge", "left", (200, 0, 0))
    add("sponge", "right", (0, 0, 200))
    done = cli(*command, "viewpoint")
    assert done.status == 0, done.err
    policy = load_policy(study.paths.checkpoint("x"))
    observation, _ = next(aligned_steps(study.store.demos()[0], 10, policy.manifest.image_size))
    assert (policy.manifest.recipe["vary"], np.isfinite(policy.infer(observation)).all()) == (
        "viewpoint",
        True,
    )
    assert cli(*command[:-2], "plain").status == 0
    assert not np.array_equal(
        load_policy(study.paths.checkpoint("plain")).infer(observation), policy.infer(observation)
    )

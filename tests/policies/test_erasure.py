import numpy as np
import pytest
import torch
from helpers import add_still_demo
from hypothesis import given
from hypothesis import strategies as st
from tiny_clip import write_tiny_clip

from robot_stack.api import NuisanceErasure, RobotStackError
from robot_stack.datasets.steps import aligned_steps
from robot_stack.policies.erasure import bridge_groups, mean_differences
from robot_stack.policies.loading import load_policy

pytestmark = pytest.mark.heavy


@given(st.integers(1, 4), st.integers(0, 3), st.integers(0, 99))
def test_it_removes_the_differences_and_nothing_else(count, spare, seed):
    torch.manual_seed(seed)
    basis = torch.linalg.qr(torch.randn(12, 12))[0]
    differences, others = torch.randn(20, count) @ basis[:count], torch.randn(20, 12 - count) @ basis[count:]
    assert torch.allclose(
        NuisanceErasure(differences, count + spare)(others + differences), others, atol=1e-4
    )


@pytest.mark.parametrize(
    ("differences", "rank"), [(torch.ones(4), 1), (torch.ones(2, 4), 4), (torch.full((2, 4), np.nan), 1)]
)
def test_a_layer_that_makes_no_sense_is_refused(differences, rank):
    with pytest.raises(RobotStackError):
        NuisanceErasure(differences, rank)


def test_only_cells_that_differ_in_the_nuisance_alone_are_compared():
    cells = [{"object": item, "light": light} for item, light in ("ax", "by", "cx", "cy", "cy")]
    features = torch.tensor([[9.0, 0], [-9, 0], [0, 1], [0, 2], [0, 4]])
    assert mean_differences(features, bridge_groups(cells, "light")).tolist() == [[0, -1], [0, 1]]


def test_train_erases_a_nuisance_only_once_a_bridge_shows_it(cli, study, tmp_path):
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
        "--erase",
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
    assert (policy.manifest.recipe["erase"], np.isfinite(policy.infer(observation)).all()) == (
        "viewpoint",
        True,
    )
    assert policy._network.vision[0][0].directions[0].norm() == pytest.approx(1)

import shutil

import numpy as np
import pytest
import torch
from helpers import evaluate_in_process
from hypothesis import given
from hypothesis import strategies as st

from robot_stack.api import LanguageAugmentation, RobotStackError
from robot_stack.datasets.steps import aligned_steps
from robot_stack.policies.loading import load_policy

pytestmark = pytest.mark.heavy


@given(st.integers(2, 4), st.floats(0.1, 50), st.integers(0, 99))
def test_training_adds_each_difference_alike_and_comes_out_standard(count, alpha, seed):
    torch.manual_seed(seed)
    texts, images = torch.randn(count, 5), 3 + torch.randn(4000, 2, 5)
    layer = LanguageAugmentation(texts, images, alpha)
    augmented, plain = layer(images).flatten(0, 1), layer.eval()(images).flatten(0, 1)
    differences = torch.stack([one - other for one in texts for other in texts if not one.equal(other)])
    misses, chosen = (
        ((augmented - plain)[:, None] * layer.spread / alpha - differences).norm(dim=2).min(dim=1)
    )
    assert (misses.max() < 1e-3, chosen[::2].equal(chosen[1::2])) == (True, True)
    assert chosen.bincount() / len(chosen) == pytest.approx(1 / len(differences), abs=0.03)
    assert (augmented.mean(dim=0).abs().max() < 0.08, (augmented.std(dim=0) - 1).abs().max() < 0.06) == (
        True,
        True,
    )


def test_one_frame_gets_the_stored_statistics():
    images = torch.randn(50, 4) * 5 + 2
    layer, loaded = (LanguageAugmentation(torch.randn(3, 4), each, 2).eval() for each in (images, images[:2]))
    loaded.load_state_dict(layer.state_dict())
    assert loaded(images[7]).equal(layer(images)[7])


def test_the_layer_keeps_a_learner_from_a_bias_that_the_descriptions_name():
    torch.manual_seed(0)
    labels, texts = torch.randint(2, (400, 1)) * 2.0 - 1, torch.tensor([[0, 1.0], [0, -1.0]])
    shapes = labels + 0.5 * torch.randn(400, 1)
    biased, deceptive = (torch.hstack([shapes, sign * labels]) for sign in (1, -1))

    def accuracy(alpha):
        layer = LanguageAugmentation(texts, biased, alpha)
        weights = torch.linalg.lstsq(layer(biased), labels).solution
        return ((layer.eval()(deceptive) @ weights).sign() == labels).float().mean()

    assert (accuracy(0) < 0.05, accuracy(2) > 0.9) == (True, True)


@pytest.mark.parametrize(
    ("texts", "alpha"), [((1, 4), 1), ((2, 3), 1), ((4,), 1), ((2, 4), -1), ((2, 4), np.nan)]
)
def test_a_layer_that_makes_no_sense_is_refused(texts, alpha):
    with pytest.raises(RobotStackError):
        LanguageAugmentation(torch.ones(texts), torch.ones(9, 4), alpha)


def test_a_policy_on_frozen_features_is_trained_served_and_tied_to_its_encoder(
    cli, trained, models, tmp_path
):
    encoder = shutil.copytree(models[1], tmp_path / "clip")
    command = ("train", trained.root, "--steps", 30, "--encoder", encoder, "--jobs", 1, "--name")
    assert cli(*command, "plain").status == 0
    cached = sorted(trained.paths.features.glob("patches*/*"))
    assert cached
    assert cli(*command, "layer", "--describe", "red", "--describe", "blue", "--alpha", 3).status == 0
    assert sorted(trained.paths.features.glob("patches*/*")) == cached
    plain, layer = (load_policy(trained.paths.checkpoint(name)) for name in ("plain", "layer"))
    observation, _ = next(aligned_steps(trained.store.demos()[0], 10, layer.manifest.image_size))
    assert np.array_equal(layer.infer(observation), layer.infer(observation))
    assert not np.array_equal(layer.infer(observation), plain.infer(observation))
    assert (layer.manifest.recipe["descriptions"], layer.manifest.recipe["alpha"]) == (["red", "blue"], 3)
    evaluate_in_process(trained, layer=layer)
    assert len(trained.store.trials()) == 4
    (encoder / "config.json").write_text((encoder / "config.json").read_text() + " ")
    with pytest.raises(RobotStackError, match="train it again"):
        load_policy(trained.paths.checkpoint("layer"))


@pytest.mark.parametrize(
    "flags",
    [
        ("--describe", "a", "--describe", "b"),
        ("--encoder", "x", "--describe", "a", "--describe", "a "),
        ("--encoder", "x", "--alpha", 2),
        ("--encoder", "x", "--describe", "a", "--describe", "b", "--alpha", "nan"),
        ("--encoder", "x", "--blind"),
        ("--encoder", " "),
    ],
)
def test_flags_that_do_not_go_together(cli, study, flags):
    done = cli("train", study.root, "--name", "x", *flags)
    assert (done.status, done.err.count("\n"), "--" in done.err) == (2, 1, True)

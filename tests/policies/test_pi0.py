"""transformers' real π0 and π0.5 classes, at a tiny size: training, checkpoints, sampling and serving."""

import json
import shutil
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.torch
import sentencepiece
import torch
from helpers import FIXTURE
from openpi_client import image_tools
from openpi_client.websocket_client_policy import WebsocketClientPolicy

from robot_stack.core.errors import InputError
from robot_stack.core.images import fit_square_as_openpi
from robot_stack.datasets.pi0_transforms import NormStats, Pi0Transforms
from robot_stack.datasets.steps import aligned_steps
from robot_stack.datasets.study import Study
from robot_stack.policies.loading import load_policy
from robot_stack.policies.pi0 import network as networks
from robot_stack.policies.pi0 import training
from robot_stack.policies.pi0.examples import Pi0Examples
from robot_stack.policies.pi0.prompt import PromptTokenizer
from robot_stack.policies.pi0.sampling import sample, tail_weights
from robot_stack.policies.pi0.train_config import Pi0TrainConfig
from robot_stack.policies.pi0.variants import PI0, PI05
from robot_stack.policies.serving import wire
from robot_stack.policies.serving.server import serving
from robot_stack.robot.joints import JointLayout

pytestmark = pytest.mark.heavy

CONFIG = Pi0TrainConfig.of("tiny", 0, 12).model_copy(update={"batch_size": 4, "micro_batch": 2})
OBSERVATION, _ = next(aligned_steps(Study.open(FIXTURE).store.demos()[0], 5, 64, "openpi"))
either_variant = pytest.mark.parametrize("variant", [PI0, PI05], ids=lambda each: each.kind)
either_checkpoint = pytest.mark.parametrize("folder", ["pi", "pi05"], indirect=True)


@pytest.fixture(scope="module")
def _tuned(tmp_path_factory):
    study = Study.open(shutil.copytree(FIXTURE, tmp_path_factory.mktemp("pi0") / "study"))
    training.train_pi0(study, "pi", CONFIG, warn=print)
    training.train_pi0(study, "pi05", CONFIG.model_copy(update={"variant": PI05}), warn=print)
    return study


@pytest.fixture
def tuned(_tuned, tmp_path):
    return Study.open(shutil.copytree(_tuned.root, tmp_path / "study"))


@pytest.fixture
def folder(tuned, request):
    return tuned.paths.checkpoint(getattr(request, "param", "pi"))


def random_network(variant):
    """π0.5 starts with its gates at zero, which would hide its images and its prompt."""
    torch.manual_seed(0)
    network = networks.tiny_network(8, variant)
    for name, parameter in network.named_parameters():
        if "norm.dense" in name:
            torch.nn.init.normal_(parameter, std=0.3)
    return network


def weights_of(folder):
    return safetensors.torch.load_file(folder / "model.safetensors")


def as_openpis(folder):
    """Moves what openpi's checkpoints lack out of it, and gives the arguments that then name those files."""
    (folder / "assets/lab/demos").mkdir(parents=True)
    (folder / "norm_stats.json").rename(folder / "assets/lab/demos/norm_stats.json")
    return [(folder / name).rename(folder.parent / name) for name in ("manifest.json", "tokenizer.model")]


@pytest.mark.parametrize("shape", [(480, 640), (241, 319), (300, 100), (224, 224)])
def test_images_are_resized_exactly_as_by_openpi(shape):
    image = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    assert np.array_equal(fit_square_as_openpi(image, 224), image_tools.resize_with_pad(image, 224, 224))


@pytest.mark.parametrize("quantiles", [False, True])
def test_the_output_transform_undoes_the_input_transform_and_the_gripper_is_one_when_closed(quantiles):
    random = np.random.default_rng(0)
    states, actions = random.uniform(0, 0.07, (2, 40, 7))
    transforms = Pi0Transforms(NormStats.of([(states, actions)], 8, 0.07), 0.07, quantiles)
    assert transforms.actions_out(transforms.actions_in(actions[:8], states[0]), states[0]) == pytest.approx(
        actions[:8]
    )
    assert transforms.stats.state.unnormalise(transforms.state_in(np.zeros(7)), quantiles)[
        6
    ] == pytest.approx(1)


def test_the_transforms_follow_a_layout_of_two_arms():
    joints = JointLayout(("left_1", "left_gripper", "right_1", "right_2", "right_gripper"))
    states, actions = np.random.default_rng(0).uniform(0, 0.07, (2, 40, 5))
    transforms = Pi0Transforms(NormStats.of([(states, actions)], 8, 0.07, joints), 0.07)
    normalised = transforms.actions_in(actions[:8], states[0])
    assert transforms.actions_out(normalised, states[0]) == pytest.approx(actions[:8])
    assert transforms.stats.state.unnormalise(transforms.state_in(np.zeros(5))) == pytest.approx(
        [0, 1, 0, 0, 1]
    )


def test_a_prompt_is_cleaned_and_one_that_openpi_would_cut_is_refused(folder):
    tokens = partial(PromptTokenizer.read(folder / "tokenizer.model", PI0).tokens, state=np.zeros(7))
    assert tokens(" put the tissue_bag\non the plate ") == tokens("put the tissue bag on the plate")
    assert tokens("put")[0] == 1
    with pytest.raises(InputError, match="shorten it"):
        tokens("put the " * 30)


def test_pi05s_prompt_has_the_state_in_256_bins_and_room_for_200_tokens():
    tokenizer = PromptTokenizer.of_words(["lift {it}"], PI05)
    tokens = tokenizer.tokens("lift_{it}", np.array([-1.01, -1, -1e-9, 0, 0.5, 1, 7]))
    text = sentencepiece.SentencePieceProcessor(model_proto=tokenizer.model).decode(tokens)
    assert text == "Task: lift {it}, State: -1 0 127 128 192 255 255; Action:"
    assert len(tokenizer.tokens("lift " * 189, np.zeros(7))) == 200
    with pytest.raises(InputError, match="reads 200; shorten it"):
        tokenizer.tokens("lift " * 190, np.zeros(7))


def test_the_default_schedule_is_the_papers():
    config = Pi0TrainConfig.of(None, 0, None)
    assert (config.steps, config.batch_size) == (10_000, 32)
    assert [config.rate_at(step) for step in (499, 1000, 30_000)] == pytest.approx(
        [1.25e-5, 2.5e-5, 2.5e-6], rel=0.01
    )


@either_variant
def test_our_sampling_equals_the_classes_own_and_padding_changes_nothing(variant):
    network, noise = random_network(variant).eval(), torch.randn(8, 8)
    inputs = networks.inputs_for(
        network, np.array([[OBSERVATION.images["main"]]] * 2), np.ones((2, 7)), [[1, 5], [1] * 48]
    )
    theirs = network.sample_actions(noise=noise.expand(2, 8, 8), **inputs)[0]
    alone = networks.inputs_for(network, OBSERVATION.images["main"][None, None], np.ones((1, 7)), [[1, 5]])
    assert sample(network, alone, noise, None, 0).numpy() == pytest.approx(theirs.numpy(), abs=1e-5)


@either_checkpoint
def test_a_tail_pulls_the_start_of_the_chunk_and_leaves_its_end_free(folder):
    policy = load_policy(folder)
    plain = policy.infer(OBSERVATION)
    tail = policy.infer(replace(OBSERVATION, state=OBSERVATION.state + 1e-4))[:5]
    steered = policy.infer(replace(OBSERVATION, tail=tail, delay_steps=3))
    assert np.abs(steered - plain)[6:].mean() < np.abs(steered - plain)[:3].mean() / 4
    assert np.abs(steered[:3] - tail[:3]).mean() < np.abs(plain[:3] - tail[:3]).mean() / 4
    assert tail_weights(8, 5, 2).numpy().round(2).tolist() == pytest.approx([1, 1, 0.49, 0.19, 0.04, 0, 0, 0])


@either_variant
def test_micro_batches_give_the_gradients_of_the_whole_batch(variant, tmp_path):
    demos, network = Study.open(FIXTURE).store.demos(), random_network(variant)
    tokenizer = PromptTokenizer.of_words((each.info.instruction for each in demos), variant)
    batch = Pi0Examples(demos, 5, network, tokenizer, tmp_path / "images").batch(np.arange(0, 49, 7))

    def take_gradients():
        found = [each.grad.flatten() for each in network.parameters() if each.grad is not None]
        network.zero_grad()
        return torch.cat(found)

    loss = network(**batch).loss
    loss.backward()
    whole = take_gradients()
    for micro_batch in (1, 3):  # Seven examples leave a last micro-batch of one.
        assert training.accumulate_gradients(network, batch, micro_batch) == pytest.approx(loss.item())
        assert (take_gradients() - whole).norm() < 1e-5 * whole.norm()


def test_a_run_that_is_out_of_memory_resumes_with_a_smaller_micro_batch(cli, tuned, monkeypatch):
    def accumulate(network, batch, micro_batch, real=training.accumulate_gradients):
        sizes.append(micro_batch)
        if len(sizes) == 9:
            raise torch.cuda.OutOfMemoryError
        return real(network, {key: each[:1] for key, each in batch.items()}, micro_batch)

    sizes = []
    command = ("train", tuned.root, "--name", "x", "--policy", "pi05", "--base", "tiny", "--steps", 10)
    monkeypatch.setattr(training, "SAVE_EVERY", 8)
    monkeypatch.setattr(training, "accumulate_gradients", accumulate)
    assert "a smaller --micro-batch" in cli(*command).err
    assert (cli(*command, "--micro-batch", 16).status, sizes) == (0, [32] * 9 + [16] * 2)


def test_pi05_alone_is_cautioned_about_narrow_quantiles(tuned, monkeypatch):
    monkeypatch.setattr(NormStats, "narrow_quantiles", ["joint4"])
    for variant in (PI0, PI05):
        said, config = [], CONFIG.model_copy(update={"variant": variant, "steps": 1})
        training.train_pi0(tuned, f"new-{variant.kind}", config, warn=said.append)
        assert sum("joint4 spans very little" in each for each in said) == variant.quantiles


def test_pi05_is_fine_tuned_from_its_own_kind_of_base_only(cli, tuned):
    refused = cli(
        "train", tuned.root, "--name", "x", "--policy", "pi05", "--base", tuned.paths.checkpoint("pi")
    )
    assert (refused.status, "is a π0; give --policy pi0" in refused.err) == (2, True)
    changes = {"variant": PI05, "base": str(tuned.paths.checkpoint("pi05")), "steps": 1}
    training.train_pi0(tuned, "x", CONFIG.model_copy(update=changes), warn=print)
    assert load_policy(tuned.paths.checkpoint("x")).manifest.kind == "pi05"


def test_a_transformers_without_pi05_is_named(cli, tuned, monkeypatch):
    monkeypatch.setattr(networks, "transformers", SimpleNamespace(__version__="5.22.2"))
    refused = cli("train", tuned.root, "--name", "x", "--policy", "pi05")
    assert "transformers 5.22.2 has no π0.5" in refused.err


def test_an_interrupted_training_resumes_to_the_same_weights(tuned, monkeypatch):
    def interrupt(progress):
        seen.append(progress.done)
        if len(seen) == 1:
            raise KeyboardInterrupt

    seen, steps = [], []
    monkeypatch.setattr(training, "SAVE_EVERY", 4)
    with pytest.raises(KeyboardInterrupt, match="no checkpoint yet, but step 8 is saved"):
        training.train_pi0(tuned, "again", CONFIG, listener=interrupt, warn=print)
    monkeypatch.setattr(
        Pi0TrainConfig,
        "rate_at",
        lambda self, step, rate=Pi0TrainConfig.rate_at: steps.append(step) or rate(self, step),
    )
    manifest = training.train_pi0(tuned, "again", CONFIG, warn=print)
    assert (steps, list(tuned.paths.drafts.iterdir())) == ([8, 9, 10, 11], [])
    assert manifest.id == load_policy(tuned.paths.checkpoint("pi")).manifest.id


def test_fine_tuning_from_a_folder_or_the_hub_changes_the_language_model_by_low_rank_only(
    cli, tuned, folder, monkeypatch
):
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download", lambda name, **options: {"lab/pi0": folder}[name]
    )
    config = CONFIG.model_copy(update={"base": "lab/pi0", "steps": 3, "lora_rank": 2})
    training.train_pi0(tuned, "next", config, warn=print)
    before, after = weights_of(folder), weights_of(tuned.paths.checkpoint("next"))
    changes = {name: after[name] - before[name] for name in before}
    ranks = {
        int(torch.linalg.matrix_rank(each, atol=1e-6))
        for name, each in changes.items()
        if "language_model" in name and "layers.0.mlp" in name
    }
    assert ranks == {2}
    assert all(
        each.any() for name, each in changes.items() if "action_out_proj" in name or "patch_embedding" in name
    )
    assert not any(
        each.any() for name, each in changes.items() if "embed_tokens" in name or "lm_head" in name
    )
    refused = cli("train", tuned.root, "--name", "x", "--policy", "pi0", "--base", "lab/absent")
    assert (refused.status, "is no folder" in refused.err) == (2, True)


@either_checkpoint
def test_a_checkpoint_laid_out_as_openpis_gives_the_same_actions(folder):
    ours = load_policy(folder)
    manifest, tokenizer = as_openpis(folder)
    manifest.write_bytes(ours.manifest.model_copy(update={"kind": "pi0"}).to_json())  # As in every export.
    theirs = load_policy(folder, manifest, tokenizer)
    assert theirs.manifest == ours.manifest
    assert any(name.startswith("paligemma_with_expert.") for name in weights_of(folder))
    assert np.array_equal(theirs.infer(OBSERVATION), ours.infer(OBSERVATION))


@pytest.mark.parametrize("folder", ["pi05"], indirect=True)
def test_pi05_is_refused_without_quantiles(folder):
    path = folder / "norm_stats.json"
    path.write_text(path.read_text().replace("q99", "other"))
    with pytest.raises(InputError, match="lacks q01 or q99"):
        load_policy(folder)


@either_checkpoint
def test_a_drafted_manifest_serves_such_a_checkpoint_alike(folder, cli):
    expected, (_, tokenizer) = load_policy(folder).infer(OBSERVATION), as_openpis(folder)
    assert cli("manifest", FIXTURE, folder, folder.parent / "draft.json", "--seen", "demos").status == 0
    assert np.array_equal(
        load_policy(folder, folder.parent / "draft.json", tokenizer).infer(OBSERVATION), expected
    )


@either_checkpoint
def test_it_runs_in_bfloat16(folder, monkeypatch):
    exact = load_policy(folder).infer(OBSERVATION)
    monkeypatch.setattr(networks, "best_device", lambda: (torch.device("cpu"), torch.bfloat16))
    assert load_policy(folder).infer(OBSERVATION) == pytest.approx(exact, abs=0.03)


def rewrite(change):
    def damage(folder):
        tensors = weights_of(folder)
        change(tensors, next(name for name in tensors if "action_out_proj.weight" in name))
        safetensors.torch.save_file(tensors, folder / "new")
        (folder / "new").replace(folder / "model.safetensors")

    return damage


def another_exports(folder):
    other = NormStats.of([np.random.default_rng(0).random((2, 9, 7))], 8, 0.07)
    (folder.parent / "norm_stats.json").write_bytes(other.to_json())


def restate(folder):
    path = folder / "assets/lab/demos/norm_stats.json"
    content = json.loads(path.read_text())
    content["norm_stats"]["state"] = {"mean": [0] * 14, "std": [1] * 14}
    path.write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (rewrite(lambda tensors, name: tensors.pop(name)), "1 tensors are missing"),
        (rewrite(lambda tensors, name: tensors.update(lora_a=torch.zeros(1))), "1 tensors are unknown"),
        (rewrite(lambda tensors, name: tensors.update({name: torch.zeros(1)})), "of the wrong shape"),
        (rewrite(lambda tensors, name: tensors.clear()), "neither π0 nor π0.5"),
        (rewrite(lambda tensors, name: tensors[name].fill_(np.nan)), "not finite"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut short"), "does not load"),
        (
            lambda folder: (
                (folder / "model.safetensors").rename(folder / "x") and (folder / "params").mkdir()
            ),
            "openpi itself",
        ),
        (lambda folder: shutil.rmtree(folder / "assets"), "has no norm_stats.json"),
        (
            lambda folder: (folder / "config.json").write_text('{"vlm_config": null, "chunk_size": "x"}'),
            "does not load",
        ),
        (another_exports, "was not trained on the export"),
        (restate, "does not describe 7 joints"),
        (lambda folder: (folder.parent / "tokenizer.model").write_text("text"), "not a SentencePiece model"),
    ],
)
def test_a_checkpoint_that_is_not_whole_is_refused(cli, folder, damage, expected):
    manifest, tokenizer = as_openpis(folder)
    damage(folder)
    result = cli("serve", folder, "--manifest", manifest, "--tokenizer", tokenizer, "--port", 0)
    assert (result.status, expected in result.err) == (2, True), result.err


def test_other_statistics_in_our_checkpoint_are_noticed(folder):
    path = folder / "norm_stats.json"
    path.write_text(path.read_text().replace('"std": [\n        0.', '"std": [\n        1.', 1))
    with pytest.raises(InputError, match="not its manifest's"):
        load_policy(folder)


@pytest.mark.parametrize("name", ["tiny", "pi", "pi05"])
def test_openpis_own_client_gets_actions_from_every_kind_of_policy(tuned, name):
    policy = load_policy(tuned.paths.checkpoint(name))
    with serving(policy, api_key="secret") as url:
        client = WebsocketClientPolicy("127.0.0.1", int(url.rpartition(":")[2]), api_key="secret")
        reply = client.infer(wire.observation_to_request(OBSERVATION, policy.manifest))
        assert client.get_server_metadata()[wire.RTC_KEY] == (name != "tiny")
    assert reply["actions"] == pytest.approx(policy.infer(OBSERVATION), abs=1e-4)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("pi0-v1", [-0.04649, 1.15703, -1.10321, 0.06424, 0.80902, -0.27491, 0.05974]),
        ("pi05-v1", [-0.05834, 1.36592, -1.23739, 0.18999, 0.2175, -0.567, 0.10844]),
    ],
)
def test_a_stored_checkpoint_still_gives_its_actions(name, expected):
    """Never regenerate one: add another beside it."""
    observation, _ = next(aligned_steps(Study.open(FIXTURE).store.demos()[0], 5, 16, "openpi"))
    assert load_policy(FIXTURE.parent / name).infer(observation)[0] == pytest.approx(expected, abs=1e-3)

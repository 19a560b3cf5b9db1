"""Exports, read by the real lerobot and openpi. Each has its own environment: docs/how-to/export.md."""

import io
import json
import os
import string
import subprocess
from dataclasses import replace
from unittest import mock

import foreign
import numpy as np
import pytest
from helpers import FIXTURE, ROOT
from motions import act_out, lab_rig

from robot_stack.datasets.exporters.pipeline import export
from robot_stack.datasets.manifest import parse_manifest
from robot_stack.datasets.pi0_transforms import HORIZON
from robot_stack.datasets.recorder import SessionContext
from robot_stack.datasets.steps import align, aligned_steps, chunks_of
from robot_stack.datasets.study import Study
from robot_stack.policies.loading import load_policy
from robot_stack.policies.pi0.variants import VARIANTS
from robot_stack.policies.serving import wire
from robot_stack.runtime.sessions.collection import CollectionSession

pytestmark = pytest.mark.slow

READ_LEROBOT = """
import sys
import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset

data = LeRobotDataset("lab/piper", root=sys.argv[1], video_backend="pyav")
rows = [data[row] for row in range(len(data))]
keys = ("action", "observation.state", "task", *data.meta.camera_keys)
if data.meta.info["codebase_version"] == "v3.0":
    assert any(key.startswith("tags/") for key in data.meta.episodes[0])
    assert data.meta.stats["action"]["q01"].shape == (7,)
np.savez("found.npz", **{key: np.array([np.asarray(row[key]) for row in rows]) for key in keys})
"""

WRITE_TWO_CAMERAS = """
import sys
import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset

given = np.load("given.npz")
joints = {"dtype": "float32", "shape": (7,), "names": [f"joint{n}" for n in range(1, 7)] + ["gripper"]}
features = {"observation.state": joints, "action": joints} | {
    key: {"dtype": "video", "shape": given[key].shape[2:], "names": ["height", "width", "channels"]}
    for key in given
    if "images" in key
}
data = LeRobotDataset.create("colleague/piper", 10, root=sys.argv[1], robot_type="piper", features=features)
for episode, task in enumerate(given["task"]):
    for step in range(given["action"].shape[1]):
        data.add_frame({key: given[key][episode, step] for key in features} | {"task": str(task)})
    data.save_episode()
data.finalize()
"""

OPENPI_PEER = ROOT / "tests" / "support" / "openpi_peer.py"
SHRUNKEN = {
    "gemma": {
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_hidden_layers": 4,
        "head_dim": 16,
        "vocab_size": 256,
    },
    "vision": {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2},
}
either_variant = pytest.mark.parametrize("variant", VARIANTS.values(), ids=VARIANTS)


def peer(variable, folder):
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to the Python of an environment that has it")
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(folder / "hub"), "JAX_PLATFORMS": "cpu"}
    offline["TORCHDYNAMO_DISABLE"] = "1"  # openpi would compile its model for minutes.

    def run(*arguments):
        command = [os.environ[variable], *map(str, arguments)]
        done = subprocess.run(
            command, cwd=folder, env=os.environ | offline, capture_output=True, text=True, timeout=1800
        )
        assert done.returncode == 0, done.stderr[-4000:]

    return run


def recorded():
    """States, action chunks, images and instructions. The fixture has no idle ends."""
    parts = []
    for episode in Study.open(FIXTURE).store.demos():
        steps = align(episode, 5)
        images = list(steps.frames("main"))
        texts = [episode.info.instruction] * len(images)
        parts.append((steps.states, chunks_of(steps.actions, HORIZON), images, texts))
    return map(np.concatenate, zip(*parts, strict=True))


def gap(name, found, expected):
    largest = np.abs(np.asarray(found, float) - expected).max()
    print(f"{name}: {largest:.1e}")
    return largest


@pytest.mark.parametrize("images", [False, True], ids=["video", "images"])
@pytest.mark.parametrize(
    ("variable", "layout"), [("LEROBOT_033_PYTHON", "lerobot"), ("LEROBOT_CURRENT_PYTHON", "lerobot-v3")]
)
def test_lerobot_loads_it(tmp_path, variable, layout, images):
    run, out = peer(variable, tmp_path), tmp_path / "out"
    export(Study.open(FIXTURE), out, layout, images=images)
    run("-c", READ_LEROBOT, out)
    found, (states, chunks, expected, texts) = np.load(tmp_path / "found.npz"), recorded()
    assert gap("state", found["observation.state"], states) < 1e-6
    assert gap("action", found["action"], chunks[:, 0]) < 1e-6
    assert list(found["task"]) == list(texts)
    shown = np.moveaxis(found["observation.images.main"], 1, -1) * 255
    error, if_swapped = (np.abs(each - expected).mean() for each in (shown, shown[..., ::-1]))
    print(f"mean pixel error: {error:.2f}, and with red and blue swapped: {if_swapped:.2f}")
    assert error < (1e-3 if images else min(5, if_swapped / 2))


@pytest.mark.parametrize("options", [[], ["--images"]], ids=["video", "images"])
def test_lerobots_two_cameras_are_imported_bridged_and_exported(cli, tmp_path, options):
    run, root, out = peer("LEROBOT_CURRENT_PYTHON", tmp_path), tmp_path / "study", tmp_path / "out"
    states, actions = map(np.array, zip(*map(foreign.motion, range(4)), strict=True))
    top = np.array([foreign.images(seed) for seed in range(4)]).repeat(3, axis=2).repeat(2, axis=3)
    wrist = top[:, :, 16:80, :64, ::-1]
    tasks = ["open the drawer"] * 2 + ["fold the towel"] * 2
    given = {"observation.images.top": top, "observation.images.wrist": wrist, "observation.state": states}
    np.savez(tmp_path / "given.npz", **given, action=actions, task=tasks)
    run("-c", WRITE_TWO_CAMERAS, tmp_path / "theirs")

    (table := tmp_path / "tags.csv").write_text("episode,room\n0,lab\n1,lab\n2,hall\n3,hall\n")
    assert cli("import", tmp_path / "theirs", root, "--robot", "piper", "--tags", table).status == 0
    assert json.loads(cli("bridge", root, "--budget", 2, "--apply", "--json").out)["components_after"] == 1
    study, rig = Study.open(root), lab_rig("wrist", "top")
    assert study.design.images == {"main": "top", "wrist": "wrist"}
    act_out(CollectionSession(SessionContext(study, rig, "host"), auto=False), rig, lambda _: "drawer")
    assert (
        cli("export", root, out, "--format", "lerobot-v3", "--keep-idle", "--jobs", 1, *options).status == 0
    )

    run("-c", READ_LEROBOT, out)
    found, theirs = np.load(tmp_path / "found.npz"), slice(4 * foreign.STEPS)
    assert gap("action", found["action"][theirs], np.concatenate(actions)) < 1e-6
    assert list(found["task"][theirs][:: foreign.STEPS]) == tasks
    assert set(found["task"][theirs.stop :]) == set(tasks)
    for slot, expected in (("main", top), ("wrist", wrist)):
        shown = np.moveaxis(found[f"observation.images.{slot}"], 1, -1) * 255
        error = np.abs(shown[theirs] - np.concatenate(expected)).mean()
        print(f"mean pixel error of {slot}: {error:.2f}")
        assert error < 5


def prepare_openpi(study, out):
    """Exports the study. Beside it go a request, and a tokenizer of characters that loses no white space."""
    import sentencepiece

    manifest, model = export(study, out, "lerobot", images=True).manifest, io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([string.ascii_letters + string.digits + string.punctuation + " "]),
        model_writer=model,
        model_type="char",
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        add_dummy_prefix=False,
        user_defined_symbols=["\n"],
        character_coverage=1.0,
        minloglevel=2,
    )
    (out.parent / "tokenizer.model").write_bytes(model.getvalue())
    seen, _ = list(aligned_steps(study.store.demos()[0], manifest.rate_hz, 224, "openpi"))[9]
    noise = np.random.default_rng(0).normal(size=(HORIZON, 32)).astype(np.float32)
    np.savez(out.parent / "request.npz", noise=noise, **wire.observation_to_request(seen, manifest))
    return manifest, seen, noise


@either_variant
@pytest.mark.parametrize("has_wrist", [False, True], ids=["one image", "wrist"])
def test_openpi_agrees_with_our_boundary(tmp_path, request, variant, has_wrist):
    from robot_stack.policies.pi0.examples import Pi0Examples
    from robot_stack.policies.pi0.network import tiny_network
    from robot_stack.policies.pi0.prompt import PromptTokenizer

    run, out = peer("OPENPI_PYTHON", tmp_path), tmp_path / "it's 100% out"
    study = request.getfixturevalue("with_wrist") if has_wrist else Study.open(FIXTURE)
    manifest, seen, noise = prepare_openpi(study, out)
    run(OPENPI_PEER, "boundary", out, variant.kind)
    found = np.load(tmp_path / "found.npz")

    network = tiny_network(HORIZON, variant)
    network.config.vlm_config.vision_config.image_size = 224  # Only its sizes are read.
    tokenizer = PromptTokenizer.read(tmp_path / "tokenizer.model", variant)
    examples = Pi0Examples(study.store.demos(), manifest.rate_hz, network, tokenizer, tmp_path / "images")
    with mock.patch("robot_stack.policies.pi0.examples._SHIFT_SHARE", 0):
        batch = {key: each.numpy() for key, each in examples.batch(np.arange(len(examples))).items()}
    ours, slots = examples.transforms, 1 + has_wrist
    if not variant.state_in_prompt:
        assert gap("state in", found["state"][:, :8], batch["state"]) < 1e-4
    assert gap("actions in", found["actions"][..., :8], batch["actions"]) < 1e-4
    assert gap("actions out", found["served"], ours.actions_out(noise[:, :7], seen.state)) < 1e-4
    pixels = np.rint((np.moveaxis(batch["pixel_values"], 2, -1) + 1) * 127.5)
    assert gap("images", found["image"][:, :slots], pixels) == 0
    assert (found["image_mask"] == (np.arange(3) < slots)).all()
    assert not found["image"][:, slots:].any()
    is_text = (batch["input_ids"] != variant.tiny_vocabulary) & (batch["attention_mask"] == 1)
    assert found["tokenized_prompt"].shape[1] == variant.max_tokens
    assert np.array_equal(found["tokenized_prompt_mask"].sum(axis=1), is_text.sum(axis=1))
    assert np.array_equal(
        found["tokenized_prompt"][found["tokenized_prompt_mask"]], batch["input_ids"][is_text]
    )
    for key, spread in (("state", ours.stats.state), ("actions", ours.stats.actions)):
        for name in ("mean", "std"):
            assert gap(f"{key} {name}", found[f"{key}_{name}"], getattr(spread, name)) < 1e-6
        for name in ("q01", "q99"):
            width = found[f"{key}_bin"]
            assert (
                gap(f"{key} {name}, bins", found[f"{key}_{name}"] / width, getattr(spread, name) / width)
                < 1.01
            )
    first, second = (
        parse_manifest(json.dumps(each[wire.MANIFEST_KEY]), "the handshake")
        for each in json.loads(str(found["handshakes"]))
    )
    assert len({first.id, second.id, manifest.id}) == 3
    assert first == manifest.model_copy(update={"id": first.id, "kind": variant.kind})


@either_variant
def test_a_shrunken_checkpoint_of_openpis_loads_and_gives_its_actions(tmp_path, with_wrist, variant):
    import torch

    from robot_stack.policies.pi0.network import classes_of

    run, out = peer("OPENPI_PYTHON", tmp_path), tmp_path / "out"
    _, seen, noise = prepare_openpi(with_wrist, out)
    (tmp_path / "sizes.json").write_text(json.dumps(SHRUNKEN))
    run(OPENPI_PEER, "checkpoint", out, variant.kind)
    found = np.load(tmp_path / "found.npz")

    # Without a config.json the loader assumes the full size. This one differs from that in its sizes alone.
    folder = tmp_path / f"checkpoints/{variant.kind}_piper_pytorch/first/2"
    config = classes_of(variant)[0]()
    config.dit_config.update(SHRUNKEN["gemma"])
    config.vlm_config.text_config.update(SHRUNKEN["gemma"])
    config.vlm_config.vision_config.update(SHRUNKEN["vision"] | {"projection_dim": 64})
    config.vlm_config.update({"projection_dim": 64, "hidden_size": 64})
    config.save_pretrained(folder)
    policy = load_policy(folder, out / "manifest.json", tmp_path / "tokenizer.model")
    with mock.patch("torch.randn", return_value=torch.tensor(noise)):
        actions = policy.infer(replace(seen, state=seen.state.astype(np.float32).astype(np.float64)))
    assert policy.manifest.kind == variant.kind
    assert gap("actions", found["served"], actions) < 1e-4
    assert len(found["changed"]) == 4  # Each image, the state and the instruction.
    for changed in found["changed"]:
        assert gap("with one input changed", changed, actions) > 1e-3

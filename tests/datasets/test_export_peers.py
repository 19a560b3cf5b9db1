"""Exports, read by the real lerobot and openpi. Each has its own environment: docs/how-to/export.md."""

import json
import os
import subprocess

import foreign
import numpy as np
import pytest
from helpers import FIXTURE
from motions import act_out, lab_rig

from robot_stack.core.images import fit_square_as_openpi
from robot_stack.datasets.exporters.pipeline import export
from robot_stack.datasets.manifest import parse_manifest
from robot_stack.datasets.pi0_transforms import HORIZON, NormStats, Pi0Transforms
from robot_stack.datasets.recorder import SessionContext
from robot_stack.datasets.steps import align, chunks_of
from robot_stack.datasets.study import Study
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

RUN_OPENPI = """
import importlib.util, json, pathlib, sys
from unittest import mock
import numpy as np
import lerobot

if not importlib.util.find_spec("lerobot.common"):  # 0.3.3 in place of openpi's commit.
    import lerobot.datasets.lerobot_dataset
    for name in ("", ".datasets", ".datasets.lerobot_dataset"):
        sys.modules["lerobot.common" + name] = sys.modules["lerobot" + name]
    lerobot.common = lerobot
sys.path.insert(0, sys.argv[1])
import openpi_piper as piper
from openpi import transforms
from openpi.models import model, tokenizer
from openpi.policies import policy_config
from openpi.shared import normalize
from openpi.training import data_loader

class Letters:
    def __init__(self, length):
        self.length = length
    def tokenize(self, prompt, state=None):
        return np.array(list(prompt.encode().ljust(self.length))), np.ones(self.length, bool)
tokenizer.PaligemmaTokenizer = Letters

def command(*words):
    sys.argv[1:] = words
    piper.main()

with mock.patch.object(piper.openpi_script("train"), "main") as train:
    command("train", "--exp-name", "first")
with mock.patch.object(piper.openpi_script("train_pytorch"), "train_loop") as loop:
    command("train-pytorch", "--exp-name", "first")
config = train.call_args.args[0]
assert (config.model.paligemma_variant, config.num_train_steps) == ("gemma_2b_lora", 10_000)
assert loop.call_args.args[0].model.paligemma_variant == "gemma_2b"

data = config.data.create(config.assets_dirs, config.model)
raw = data_loader.create_torch_dataset(data, config.model.action_horizon, config.model)
ready = data_loader.transform_dataset(raw, data)
rows = [ready[row] for row in range(len(raw))]
found = {key: np.array([row[key] for row in rows]) for key in ("state", "actions", "tokenized_prompt")}
found["image"] = np.array([row["image"]["base_0_rgb"] for row in rows])
for slot in model.IMAGE_KEYS:
    assert rows[0]["image_mask"][slot] == rows[0]["image"][slot].any() == (slot == "base_0_rgb")
before_norm = transforms.compose([*data.repack_transforms.inputs, *data.data_transforms.inputs])
for key in ("state", "actions"):
    running = normalize.RunningStats()
    values = np.array([before_norm(raw[row])[key] for row in range(len(raw))])
    running.update(values)
    found |= {f"{key}_{name}": value for name, value in vars(running.get_statistics()).items()}
    found[f"{key}_bin"] = np.ptp(values.reshape(-1, 7), axis=0) / 5000

class Noise:
    def sample_actions(self, rng, observation):
        return np.load("request.npz")["noise"][None]

script, handshakes = piper.openpi_script("serve_policy"), []
for step in ("1000", "2000"):
    (pathlib.Path(step) / "params").mkdir(parents=True)
    (pathlib.Path(step) / "params" / "weights").write_text(step)
    normalize.save(pathlib.Path(step) / "assets" / data.asset_id, data.norm_stats)
    with (
        mock.patch.object(model, "restore_params"),
        mock.patch.object(type(config.model), "load", return_value=Noise()),
        mock.patch("openpi.shared.nnx_utils.module_jit", lambda method: method),
        mock.patch.object(script, "socket"),
        mock.patch.object(script.websocket_policy_server, "WebsocketPolicyServer") as server,
    ):
        command("serve", step)
    handshakes.append(server.call_args.kwargs["metadata"])
request = {key: value for key, value in np.load("request.npz").items() if key != "noise"}
found["served"] = server.call_args.kwargs["policy"].infer(request | {"prompt": "pick"})["actions"]
np.savez("found.npz", handshakes=json.dumps(handshakes), **found)
"""


def peer(variable, folder):
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to the Python of an environment that has it")
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(folder / "hub"), "JAX_PLATFORMS": "cpu"}

    def run(*arguments):
        command = [os.environ[variable], *map(str, arguments)]
        done = subprocess.run(command, cwd=folder, env=os.environ | offline, capture_output=True, text=True)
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


def test_openpi_agrees_with_our_boundary(tmp_path):
    run, out = peer("OPENPI_PYTHON", tmp_path), tmp_path / "it's 100% out"
    manifest = export(Study.open(FIXTURE), out, "lerobot", images=True).manifest
    states, chunks, images, texts = recorded()
    noise = np.random.default_rng(0).normal(size=(HORIZON, 32)).astype(np.float32)
    request = {manifest.images[0]: images[9], wire.STATE_KEY: states[9].astype(np.float32)}
    np.savez(tmp_path / "request.npz", noise=noise, **request)
    run("-c", RUN_OPENPI, out)

    found = np.load(tmp_path / "found.npz")
    ours = Pi0Transforms(NormStats.read(out / "norm_stats.json"), manifest.recipe["stroke_m"])
    assert gap("state in", found["state"][:, :7], ours.state_in(states)) < 1e-4
    assert gap("actions in", found["actions"][..., :7], ours.actions_in(chunks, states)) < 1e-4
    assert gap("actions out", found["served"], ours.actions_out(noise[:, :7], states[9])) < 1e-4
    assert gap("images", found["image"], [fit_square_as_openpi(each, 224) for each in images]) == 0
    assert [bytes(row.tolist()).decode().strip() for row in found["tokenized_prompt"]] == list(texts)
    for key, spread in ours.stats:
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
    assert first.model_copy(update={"id": manifest.id}) == manifest

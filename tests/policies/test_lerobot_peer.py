"""From an export to paired trials, with the real LeRobot in its own environment: docs/how-to/test.md."""

import json
import os
import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, StillPolicy, edit
from running import background
from safetensors.numpy import load_file, save_file

from robot_stack.datasets.exporters.pipeline import export
from robot_stack.datasets.observations import observe
from robot_stack.datasets.study import Study
from robot_stack.policies.serving.client import RemotePolicy
from robot_stack.policies.serving.server import serving

pytestmark = pytest.mark.slow

PEER = ROOT / "tests" / "support" / "lerobot_peer.py"
SHORT = "--steps=4 --batch_size=2 --num_workers=0"
BOTH_IMAGES = {
    f"observation.images.{a}": f"observation.images.{b}"
    for a, b in (("main", "camera1"), ("wrist", "camera2"))
}
SMOLVLA = f"--rename_map={shlex.quote(json.dumps(BOTH_IMAGES))}"
TINY = {
    "act": "--policy.pretrained_backbone_weights=null --policy.dim_model=32 --policy.dim_feedforward=64",
    "diffusion": "--policy.pretrained_backbone_weights=null --policy.down_dims=[16,32] "
    "--policy.num_inference_steps=5 --dataset.episodes=[0]",
    "smolvla": SMOLVLA,
    "smolvla-lora": f"{SMOLVLA} --peft.method_type=LORA --peft.r=4 --output_dir=outputs/smolvla-lora",
}
"""What is added to the commands in the export's README."""


class Lab:
    """A folder with a study, its export, and the checkpoints that have been asked for."""

    def __init__(self, python, folder, study):
        self.python, self.folder, self.export = python, folder, folder / "export"
        self.study = Study.open(shutil.copytree(study.root, folder / "study"))
        export(self.study, self.export, "lerobot-v3")
        self.env = os.environ | {"PYTHONPATH": str(ROOT), "TRACKIO_DIR": str(folder / "trackio")}
        self.env |= {"EXPORT": str(self.export), "PATH": f"{Path(python).parent}:{os.environ['PATH']}"}

    def run(self, *command, status=0):
        options = {"cwd": self.folder, "env": self.env, "capture_output": True, "text": True, "timeout": 900}
        done = subprocess.run(list(map(str, command)), check=False, **options)
        assert done.returncode == status, done.stderr[-4000:]
        return done

    def checkpoint(self, name):
        folder, base = self.folder / "outputs" / name / "checkpoints" / "last", self.folder / "base"
        if not folder.exists():
            readme = (self.export / "README.md").read_text().replace("\\\n", "")
            command = re.search(
                rf"^lerobot-train .*outputs/{name.partition('-')[0]} .*", readme, re.MULTILINE
            )[0]
            if "smolvla" in name and not base.exists():
                self.run(self.python, PEER, "tiny_smolvla", base)
            self.run("sh", "-c", f"{command.replace('lerobot/smolvla_base', str(base))} {SHORT} {TINY[name]}")
        return folder

    def serve_command(self, checkpoint, *flags):
        return self.python, "-m", "robot_stack", "serve", checkpoint, "--port", 0, *flags

    @contextmanager
    def serving(self, checkpoint, *flags):
        with background(self.folder, *self.serve_command(checkpoint, *flags), env=self.env) as server:
            yield server.says(r"at (ws://\S+)")[1]

    def own_actions(self, name):
        if not (path := self.folder / f"{name}.npz").exists():
            self.run(
                self.python,
                PEER,
                "own_actions",
                self.checkpoint(name) / "pretrained_model",
                self.export,
                path,
            )
        return np.load(path)

    def gap(self, name, url):
        """The largest difference between the served actions and LeRobot's own."""
        own, gaps = self.own_actions(name), []
        with closing(RemotePolicy(url)) as policy:
            for images, states, task, expected in zip(*own.values(), strict=True):
                steps = [
                    (dict(zip(("main", "wrist"), each, strict=True)), at)
                    for each, at in zip(images, states, strict=True)
                ]
                served = policy.infer(observe(policy.manifest, steps, str(task)))
                assert served.shape == expected.shape
                gaps.append(np.abs(served - expected).max())
        assert np.ptp(own["actions"], axis=0).max() > 1e-3, "the inputs must matter"
        return max(gaps)


@pytest.fixture(scope="module")
def lab(request, tmp_path_factory):
    if not (python := os.environ.get("LEROBOT_CURRENT_PYTHON")):
        pytest.skip("set LEROBOT_CURRENT_PYTHON to the Python of an environment that has it")
    return Lab(python, tmp_path_factory.mktemp("lab"), request.getfixturevalue("_with_wrist"))


@pytest.mark.parametrize("name", TINY)
def test_the_served_actions_are_lerobots_own(lab, name):
    with lab.serving(lab.checkpoint(name)) as url:
        gap = lab.gap(name, url)
    print(f"{name}: {gap:.1e}")
    assert gap < 1e-4


def test_they_run_paired_trials_beside_a_policy_at_another_rate(lab, cli):
    study = edit(lab.study, suites=["controls", "held_out"])
    with ExitStack() as stack:
        urls = {
            name: stack.enter_context(lab.serving(lab.checkpoint(name)))
            for name in ("act", "diffusion", "smolvla")
        }
        urls["fast"] = stack.enter_context(serving(StillPolicy(study, rate_hz=30)))
        flags = [f"--policy={name}={url}" for name, url in urls.items()]
        result = cli("evaluate", study.root, "--rig", study.root / "rig.yaml", "--no-console", *flags)
    assert result.status == 0, result.err
    trials = {
        name: [each.info for each in study.store.trials() if each.info.trial.policy == name] for name in urls
    }
    for infos in trials.values():
        assert [each.scene for each in infos] == [each.scene for each in trials["fast"]]
        assert all(each.trial.delays_s for each in infos)
    seen = {name: [each.trial.label for each in infos].count("seen") for name, infos in trials.items()}
    assert (len(trials["fast"]), seen) == (4, {"act": 2, "diffusion": 1, "smolvla": 2, "fast": 2})


def test_a_checkpoint_without_its_export_is_served_with_a_draft_and_unpickles_nothing(lab, cli, tmp_path):
    copy = shutil.copytree(lab.checkpoint("act") / "pretrained_model", tmp_path / "copy")
    (copy / "train_config.json").unlink()
    config = json.loads((copy / "config.json").read_text())
    config |= {"pretrained_backbone_weights": "ResNet18_Weights.IMAGENET1K_V1", "device": "cuda"}
    (copy / "config.json").write_text(json.dumps(config))
    assert cli("manifest", lab.study.root, copy, tmp_path / "draft.json", "--seen", "demos").status == 0
    no_pickles = (
        "import torch; torch.load = torch.hub.download_url_to_file = None; import robot_stack.__main__"
    )
    command = (
        lab.python,
        "-c",
        no_pickles,
        *lab.serve_command(copy, "--manifest", tmp_path / "draft.json")[3:],
    )
    with background(tmp_path, *command, env=lab.env) as server:
        assert lab.gap("act", server.says(r"at (ws://\S+)")[1]) < 1e-4


def test_a_missing_tensor_is_refused(lab, tmp_path):
    copy = shutil.copytree(lab.checkpoint("act") / "pretrained_model", tmp_path / "copy")
    tensors = load_file(copy / "model.safetensors")
    del tensors["model.action_head.weight"]
    save_file(tensors, copy / "model.safetensors")
    assert (
        "no usable weights for model.action_head.weight" in lab.run(*lab.serve_command(copy), status=2).stderr
    )


def test_our_base_install_fits_beside_lerobots_pins(lab):
    assert "Name: robot-stack" in lab.run(lab.python, "-m", "pip", "show", "robot-stack").stdout
    lab.run(lab.python, "-m", "pip", "check")

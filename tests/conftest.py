import json
import os
import shutil
import signal
import sys
from dataclasses import dataclass

import pytest
import torch  # Before the simulator, for the reason in robot_stack.drivers.mujoco.

# isort: split
from helpers import LAB, collect_in_process, small_study
from hypothesis import settings

from robot_stack.cli.main import main
from robot_stack.datasets.study import Study
from robot_stack.drivers.mujoco import gl
from robot_stack.policies.small.train_config import TrainConfig
from robot_stack.policies.small.training import train

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _one_probe():
    """Each command would spend a second on finding the back end again."""
    os.environ["MUJOCO_GL"] = gl.find_backend()


@dataclass
class Result:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command in this process."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["robot-stack", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Result(ended.value.code, *capsys.readouterr())

    before = signal.getsignal(signal.SIGTERM)
    yield run
    signal.signal(signal.SIGTERM, before)


@pytest.fixture
def study(tmp_path):
    """The `viewpoint` template, untouched."""
    return Study.create(tmp_path / "study")


@pytest.fixture(scope="session")
def _trained(tmp_path_factory):
    study = small_study(tmp_path_factory.mktemp("trained") / "study")
    collect_in_process(study)
    train(study, "tiny", TrainConfig(steps=60), study.store.demos())
    return study


@pytest.fixture
def trained(_trained, tmp_path):
    """A study with two demos a cell and a briefly trained checkpoint, `tiny`."""
    return Study.open(shutil.copytree(_trained.root, tmp_path / "trained"))


@pytest.fixture
def links(tmp_path, monkeypatch):
    """Makes `ip` and `ethtool` show only made-up CAN interfaces, which it sets and reads."""
    store = tmp_path / "links.json"
    monkeypatch.setenv("FAKE_LINKS", str(store))
    monkeypatch.setenv("PATH", f"{LAB}:{os.environ['PATH']}")

    def links(*new):
        if new:
            store.write_text(
                json.dumps([{"up": True, "bitrate": 10**6, "port": "1-2:1.0"} | each for each in new])
            )
        return json.loads(store.read_text())

    store.write_text("[]")
    return links


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Folders with a tiny DINOv2 and a tiny CLIP, of random weights."""
    import transformers

    dino, clip = tmp_path_factory.mktemp("dino"), tmp_path_factory.mktemp("clip")
    torch.manual_seed(0)
    tiny = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    vision = tiny | {"image_size": 16, "patch_size": 8}
    letters = [letter + end for letter in "abcdefghijklmnopqrstuvwxyz" for end in ("", "</w>")]
    vocabulary = {token: code for code, token in enumerate(["<|startoftext|>", "<|endoftext|>", *letters])}
    text = tiny | {"vocab_size": len(vocabulary), "bos_token_id": 0, "eos_token_id": 1}
    sizes = {"size": {"shortest_edge": 20}, "crop_size": {"height": 16, "width": 16}}
    transformers.Dinov2Model(transformers.Dinov2Config(**vision)).save_pretrained(dino)
    transformers.BitImageProcessorPil(**sizes).save_pretrained(dino)
    config = transformers.CLIPConfig(text_config=text, vision_config=vision, projection_dim=8)
    transformers.CLIPModel(config).save_pretrained(clip)
    transformers.CLIPImageProcessorPil(**sizes).save_pretrained(clip)
    transformers.CLIPTokenizer(vocab=vocabulary, merges=[]).save_pretrained(clip)
    return str(dino), str(clip)

"""What the benchmarks share. Every other file here is a benchmark, and runs with `--tiny` alone."""

import argparse
import os
import re
import sys
from pathlib import Path

COMMAND = (sys.executable, "-m", "robot_stack")
CHECKOUT = Path(__file__).resolve().parents[1]


def parser_for(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--tiny", action="store_true", help="only check that the benchmark runs; its figures mean nothing"
    )
    return parser


def checkout(path: str) -> Path:
    """The type of `--against`. With any other folder, Python would quietly import the installed package."""
    if not (Path(path) / "robot_stack" / "__init__.py").is_file():
        raise argparse.ArgumentTypeError(f"{path} is not a checkout of robot-stack")
    return Path(path).resolve()


def environment_for(root: Path) -> dict[str, str]:
    """Makes a process, and the nodes that it starts, import robot-stack from this checkout."""
    paths = (root, root / "ros2_ws" / "src" / "robot_stack_ros", os.environ.get("PYTHONPATH"))
    return os.environ | {"PYTHONPATH": os.pathsep.join(str(path) for path in paths if path)}


def emulating_environment(root: Path, folder: Path) -> dict[str, str]:
    """`environment_for`, in which python-can finds this checkout's emulated bus, by way of `folder`."""
    entry = re.search(r'^(robot_stack_emulated = )"(.+)"$', (root / "pyproject.toml").read_text(), re.M)
    metadata = folder / "robot_stack-0.dist-info"
    metadata.mkdir(exist_ok=True)
    (metadata / "METADATA").write_text("Name: robot-stack\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text(f"[can.interface]\n{entry[1]}{entry[2]}\n")
    environment = environment_for(root)
    return environment | {"PYTHONPATH": f"{folder}{os.pathsep}{environment['PYTHONPATH']}"}


def write_emulated_rig(folder: Path, tiny: bool, **camera: int) -> Path:
    """The built-in `emulated` rig, with its CAN frames logged, in keys that every release reads.

    The tiny one has small images and a patient guard, so that it runs on a slow machine.
    """
    import yaml

    keys = {"driver": "realsense", "rate_hz": 15} | ({"width": 320, "height": 240} if tiny else {}) | camera
    patience = {"command_timeout_s": 1, "feedback_timeout_s": 1, "camera_timeout_s": 2} if tiny else {}
    places = {"left": {"position_m": [0.62, 0.42, 0.42]}, "right": {"position_m": [0.62, -0.42, 0.42]}}
    content = {
        "arm": {"driver": "piper", **patience},
        "cameras": {name: keys | {"serial": f"emulated-{name}"} for name in places},
        "teleop": {"driver": "leader"},
        "emulation": {"cameras": places, "can_log": "bus.log"},
    }
    (folder / "rig.yaml").write_text(yaml.safe_dump(content))
    return folder / "rig.yaml"


def create_tiny_study(root: Path, template: str = "viewpoint", seed: int = 0, count: int = 1):
    """The template at 5 Hz, with `count` demos and one short trial in each cell."""
    import yaml

    from robot_stack.datasets.study import Study

    path = Study.create(root, template, seed).root / "study.yaml"
    content = yaml.safe_load(path.read_text()) | {"rate_hz": 5, "trials_per_cell": 1, "trial_limit_s": 1}
    content["cells"] = [cell | {"count": count} for cell in content["cells"]]
    path.write_text(yaml.safe_dump(content, sort_keys=False))
    return Study.open(root)


def collect_in_process(study, count: int | None = None):
    """Has the scripted operator record the study's plan in the simulator."""
    from robot_stack.datasets.recorder import SessionContext
    from robot_stack.drivers.rig_file import SIM_RIG
    from robot_stack.runtime.launch.in_process import run_in_process
    from robot_stack.runtime.sessions.collection import CollectionSession

    session = CollectionSession(SessionContext(study, SIM_RIG, "simulated"), auto=True, count=count)
    run_in_process(session, SIM_RIG, study.spec.rate_hz)
    return study


def write_tiny_encoders(folder: Path) -> tuple[str, str]:
    """Gives the folders of a tiny DINOv2 and a tiny CLIP, of random weights."""
    import torch
    import transformers

    dino, clip = folder / "dino", folder / "clip"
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

"""Shuffled samples for each CPU-second, from our `dataset()` and from LeRobot's reader.

    python benchmarks/dataset.py VIDEO PYTHON_WITH_LEROBOT

Each recorder of writer.py stores the same frames of VIDEO. A sample has two 640x480 images as floats, the
state and 16 actions. LeRobot is read with each of its video decoders that works here.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import writer
from common import CHECKOUT, environment_for, parser_for

HORIZON, SAMPLES, ROUNDS = 16, 200, 3


def open_ours(folder):
    from robot_stack.api import open_study

    spec, slots = folder / "ours" / "study.yaml", 'images: {main: "{viewpoint}", side: right}\n'
    spec.write_text(spec.read_text().removesuffix(slots) + slots)
    dataset = open_study(spec.parent, rate_hz=writer.RATE_HZ).dataset(horizon=HORIZON)
    assert [each.shape for each in dataset[0]["images"].values()] == [(3, 480, 640)] * 2
    return dataset


def open_lerobot(folder, decoder):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    chunk = {"action": [step / writer.RATE_HZ for step in range(HORIZON)]}
    return LeRobotDataset("local/episodes", folder / "lerobot", delta_timestamps=chunk, video_backend=decoder)


def read(reader, folder):
    dataset = open_ours(folder) if reader == "ours" else open_lerobot(folder, reader)
    rows = np.random.default_rng(0).permutation(len(dataset))[: SAMPLES + 10].tolist()
    for row in rows[:10]:
        dataset[row]
    started_s = time.process_time()
    for row in rows[10:]:
        dataset[row]
    (folder / "rate.json").write_text(json.dumps(len(rows[10:]) / (time.process_time() - started_s)))


def run(python, script, *arguments, check=True):
    from robot_stack.runtime.launch.processes import ONE_CORE

    command = [python, CHECKOUT / "benchmarks" / script, *arguments]
    environment = environment_for(CHECKOUT) | ONE_CORE | {"HF_HUB_OFFLINE": "1"}
    return subprocess.run(command, check=check, timeout=600, env=environment).returncode == 0


def main():
    parser = parser_for(__doc__)
    parser.add_argument("video", nargs="?")
    parser.add_argument("python_with_lerobot", nargs="?")
    arguments = parser.parse_args()
    pythons = {"ours": sys.executable}
    with tempfile.TemporaryDirectory(dir=".") as name:
        folder = Path(name).resolve()
        frames = writer.footage_of(arguments.video, 6 if arguments.tiny else writer.FRAMES)
        np.save(folder / "footage.npy", frames)
        run(sys.executable, "writer.py", "--record", "ours", folder)
        if theirs := arguments.python_with_lerobot:
            run(theirs, "writer.py", "--record", "lerobot", folder)
            pythons |= {"torchcodec": theirs, "pyav": theirs}
        rates = {reader: [] for reader in pythons}
        for _ in range(1 if arguments.tiny else ROUNDS):
            for reader, python in pythons.items():
                if run(python, "dataset.py", "--read", reader, folder, check=reader == "ours"):
                    rates[reader].append(json.loads((folder / "rate.json").read_text()))
    ours = statistics.median(rates.pop("ours"))
    print(f"Ours: {ours:.0f} samples a CPU-second")
    for decoder, found in rates.items():
        theirs = found and statistics.median(found)
        print(
            f"LeRobot with {decoder}: " + (f"{theirs:.0f}; ratio {ours / theirs:.2f}" if found else "failed")
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--read"]:
        read(sys.argv[2], Path(sys.argv[3]))
    else:
        main()

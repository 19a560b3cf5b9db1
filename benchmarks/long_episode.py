"""One long episode through the nodes: two 640x480 cameras at 30 Hz, the arm at 200 Hz, and the default guard.

It counts the frames, and holds each node's memory at the end against that after a tenth of the episode.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import yaml
from common import COMMAND, parser_for

from robot_stack.datasets.study import Study
from robot_stack.drivers.rig_file import EMULATED_RIG


def write_rig(folder, tiny, **cameras):
    """The tiny rig has small images and a patient guard, so that it runs on a slow machine."""
    content = EMULATED_RIG.model_dump(mode="json", exclude={"folder", "measured"}, exclude_none=True)
    content["emulation"]["attended"] = True
    if tiny:
        content["arm"] |= {"command_timeout_s": 1, "feedback_timeout_s": 1, "camera_timeout_s": 2}
        cameras |= {"width": 320, "height": 240, "rate_hz": 10}
    for camera in content["cameras"].values():
        camera.update({"rate_hz": 30} | cameras)
    (folder / "rig.yaml").write_text(yaml.safe_dump(content))
    return folder / "rig.yaml"


def answer_until(run, words):
    while line := run.stderr.readline():
        print(line, end="", flush=True)
        if words in line:
            return
        if "stopped because" in line:
            run.terminate()
            sys.exit("The episode did not last.")
        if "Enter" in line:
            run.stdin.write("\n")


def record(folder, seconds, tiny):
    study = Study.create(folder / "study")
    arguments = ("collect", study.root, "--rig", write_rig(folder, tiny), "--count", "1")
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(["timeout", str(seconds + 180), *COMMAND, *arguments], **pipes) as run:
        answer_until(run, "Recording.")
        nodes = psutil.Process(run.pid).children()[0].children()
        psutil.cpu_percent()
        samples = []
        for _ in range(10):
            time.sleep(seconds / 10)
            samples.append({node.cmdline()[3]: node.memory_info().rss / 1e6 for node in nodes})
        print(f"The machine was {psutil.cpu_percent():.0f}% busy.")
        run.stdin.write("\n")
        asked_s = time.monotonic()
        answer_until(run, "Kept")
        print(f"The quality check took {time.monotonic() - asked_s:.2f} s.")
        answer_until(run, "demos are recorded")
    for name, early in samples[0].items():
        course = " ".join(f"{each[name]:.0f}" for each in samples)
        print(f"{name:13} {course} MB, ratio {samples[-1][name] / early:.3f}")
    return study.store.demos()[0]


def main():
    parser = parser_for(__doc__)
    parser.add_argument("minutes", nargs="?", type=float, default=10)
    arguments = parser.parse_args()
    seconds = 2 if arguments.tiny else round(60 * arguments.minutes)
    with tempfile.TemporaryDirectory(dir=".") as name:
        episode = record(Path(name), seconds, arguments.tiny)
        found = episode.info.measurements
        for stream, each in {"state": found.state, "command": found.command, **found.cameras}.items():
            share = each.samples / (found.duration_s * each.nominal_hz)
            lost = f", {each.lost} lost" if stream in found.cameras else ""
            print(f"{stream:8} {each.samples} rows, {share:.4f} of its rate, gap {each.gap_s:.3f} s{lost}")
        print(f"The file has {episode.path.stat().st_size / 1e6:.0f} MB.")


if __name__ == "__main__":
    main()

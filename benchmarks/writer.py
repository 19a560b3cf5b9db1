"""Our recorder against LeRobot's, with its streaming encoder on, or against that of another checkout.

    python benchmarks/writer.py VIDEO PYTHON_WITH_LEROBOT
    python benchmarks/writer.py VIDEO --against DIR

Each gets the same raw frames of VIDEO, as two 640x480 cameras at 30 Hz, live, for three episodes of 10 s.
Ours also encodes its JPEGs, stores the arm at 200 Hz, runs its quality check and syncs the disk.
Without VIDEO, the frames are generated. Another checkout is driven by its own copy of this file.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import CHECKOUT, checkout, environment_for, parser_for

RATE_HZ, FRAMES, EPISODES = 30, 300, 3
CAMERAS = ("left", "right")


class Ours:
    def __init__(self, folder):
        from robot_stack.datasets.recorder import SessionContext
        from robot_stack.datasets.study import Study
        from robot_stack.drivers.rig_file import EMULATED_RIG

        self._session, self._recorder = SessionContext(Study.create(folder), EMULATED_RIG, "host"), None

    def add(self, number, images, joints):
        from robot_stack.core.images import encode_jpeg
        from robot_stack.datasets.recorder import EpisodeRecorder
        from robot_stack.robot.messages import EpisodeRequest, Frame, JointSample, Readings

        before_ns, now_ns = (each * 10**9 // RATE_HZ for each in (number, number + 1))
        if self._recorder is None:
            study = self._session.study
            slot = study.plan().next_slot()
            first = Readings(0, [], [], {}, EpisodeRequest(scene=study.spec.demo_scene(slot)))
            self._recorder = EpisodeRecorder(self._session, slot, first)
        states = [JointSample(stamp, joints) for stamp in range(before_ns, now_ns, 5 * 10**6)]
        frames = {name: [Frame(now_ns, number, encode_jpeg(each))] for name, each in images.items()}
        self._recorder.add(Readings(now_ns, states, states[::2], frames))

    def save(self):
        from robot_stack.datasets.quality_check import flaws

        recorder, self._recorder = self._recorder, None
        flaws(recorder.keep("success").info, self._session.study.design.quality)

    def finish(self):
        pass


class LeRobot:
    def __init__(self, folder):
        from lerobot.datasets.lerobot_dataset import LeRobotDataset

        video = {"dtype": "video", "shape": (480, 640, 3), "names": ["height", "width", "channels"]}
        joints = {"dtype": "float32", "shape": (7,), "names": None}
        features = {f"observation.images.{name}": video for name in CAMERAS}
        features |= {"observation.state": joints, "action": joints}
        self._dataset = LeRobotDataset.create(
            "local/episodes", RATE_HZ, features, folder, streaming_encoding=True
        )
        self.save, self.finish = self._dataset.save_episode, self._dataset.finalize

    def add(self, number, frames, joints):
        images = {f"observation.images.{name}": each for name, each in frames.items()}
        joints = joints.astype(np.float32)
        self._dataset.add_frame(images | {"observation.state": joints, "action": joints, "task": "a task"})


def cpu_s():
    return sum(os.times()[:4])


def record(name, folder):
    footage, writer = np.load(folder / "footage.npy"), {"ours": Ours, "lerobot": LeRobot}[name](folder / name)
    waits_s, cpus_s = [], []
    for _ in range(EPISODES):
        cpu_before_s, start_s = cpu_s(), time.monotonic()
        for number in range(len(footage)):
            time.sleep(max(0, start_s + number / RATE_HZ - time.monotonic()))
            images = dict(zip(CAMERAS, (footage[number], footage[-1 - number]), strict=True))
            writer.add(number, images, np.full(7, number / len(footage)))
        end_s = time.monotonic()
        writer.save()
        waits_s.append(time.monotonic() - end_s)
        cpus_s.append(cpu_s() - cpu_before_s)
    writer.finish()
    size_mb = (
        sum(each.stat().st_size for each in (folder / name).rglob("*") if each.is_file()) / EPISODES / 1e6
    )
    figures = {
        "wait, s": statistics.median(waits_s),
        "CPU, s": statistics.median(cpus_s),
        "size, MB": size_mb,
    }
    (folder / f"{name}.json").write_text(json.dumps(figures))


def footage_of(video, count):
    import cv2

    if video is None:
        coarse = np.random.default_rng(0).integers(256, size=(count, 48, 64, 3), dtype=np.uint8)
        return [cv2.resize(each, (640, 480)) for each in coarse]
    capture = cv2.VideoCapture(video)
    return [cv2.resize(capture.read()[1], (640, 480))[..., ::-1] for _ in range(count)]


def measure(frames, writer, python, source, variables):
    with tempfile.TemporaryDirectory(dir=".") as name:  # The usual folder may be in memory.
        folder = Path(name).resolve()
        np.save(folder / "footage.npy", frames)
        os.sync()
        command = [python, source / "benchmarks" / "writer.py", "--record", writer, folder]
        subprocess.run(command, check=True, timeout=600, env=environment_for(source) | variables)
        return json.loads((folder / f"{writer}.json").read_text())


def main():
    from robot_stack.runtime.launch.processes import ONE_CORE

    parser = parser_for(__doc__)
    parser.add_argument("video", nargs="?")
    parser.add_argument("python_with_lerobot", nargs="?")
    parser.add_argument("--against", type=checkout, metavar="DIR", help="another checkout")
    parser.add_argument("--rounds", type=int, default=1, help="how often the recorders take turns")
    arguments = parser.parse_args()
    frames = footage_of(arguments.video, 15 if arguments.tiny else FRAMES)
    runs = {"ours": ("ours", sys.executable, CHECKOUT, ONE_CORE)}
    if arguments.python_with_lerobot:
        runs["LeRobot"] = ("lerobot", arguments.python_with_lerobot, CHECKOUT, {"HF_HUB_OFFLINE": "1"})
    if arguments.against:
        runs[arguments.against] = ("ours", sys.executable, arguments.against, ONE_CORE)
    rounds = [{name: measure(frames, *run) for name, run in runs.items()} for _ in range(arguments.rounds)]
    for what in rounds[0]["ours"]:
        medians = {name: statistics.median(each[name][what] for each in rounds) for name in runs}
        ours = medians.pop("ours")
        others = (
            f"ratio to {name} {ours / theirs:.3f} (of {theirs:.3f})" for name, theirs in medians.items()
        )
        print(f"{what:9} ours {ours:7.3f}", *others, sep="   ")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--record"]:
        record(sys.argv[2], Path(sys.argv[3]))
    else:
        main()

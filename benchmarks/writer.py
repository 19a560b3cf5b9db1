"""Our recorder against LeRobot's, with its streaming encoder on.

    python benchmarks/writer.py VIDEO PYTHON_WITH_LEROBOT

Each gets the same raw frames of VIDEO, as two 640x480 cameras at 30 Hz, live, for three episodes of 10 s.
Ours also encodes its JPEGs, stores the arm at 200 Hz, runs its quality check and syncs the disk.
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
            slot = self._session.study.plan().next_slot()
            self._recorder = EpisodeRecorder(
                self._session, slot, self._session.study.spec.demo_scene(slot), 0
            )
        states = [JointSample(stamp, joints) for stamp in range(before_ns, now_ns, 5 * 10**6)]
        frames = {name: [Frame(now_ns, number, encode_jpeg(each))] for name, each in images.items()}
        self._recorder.add(Readings(now_ns, EpisodeRequest(), states, states[::2], frames, {}))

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
        for number in range(FRAMES):
            time.sleep(max(0, start_s + number / RATE_HZ - time.monotonic()))
            images = dict(zip(CAMERAS, (footage[number], footage[-1 - number]), strict=True))
            writer.add(number, images, np.full(7, number / FRAMES))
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


def compare(video, lerobot_python):
    import cv2

    from robot_stack.runtime.launch.processes import ONE_CORE

    capture = cv2.VideoCapture(video)
    frames = [cv2.resize(capture.read()[1], (640, 480))[..., ::-1] for _ in range(FRAMES)]
    with tempfile.TemporaryDirectory(dir=".") as name:  # The usual folder may be in memory.
        folder = Path(name)
        np.save(folder / "footage.npy", frames)
        os.sync()
        runs = {"ours": (sys.executable, ONE_CORE), "lerobot": (lerobot_python, {"HF_HUB_OFFLINE": "1"})}
        for writer, (python, variables) in runs.items():
            command = [python, __file__, "--record", writer, folder]
            subprocess.run(command, check=True, timeout=600, env=os.environ | variables)
        ours, theirs = (json.loads((folder / f"{each}.json").read_text()) for each in ("ours", "lerobot"))
    for what, figure in ours.items():
        print(
            f"{what:9} ours {figure:7.3f}   LeRobot {theirs[what]:7.3f}   ratio {figure / theirs[what]:.3f}"
        )


if __name__ == "__main__":
    if sys.argv[1] == "--record":
        record(sys.argv[2], Path(sys.argv[3]))
    else:
        compare(*sys.argv[1:])

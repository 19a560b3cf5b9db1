"""How soon each fault ends in a hold, through the real nodes and SDKs, with the default timeouts.

A policy swings the emulated arm. The time runs from the fault's onset to the first frame of the unchanging
target that the bus is left with, or to the guard's trip if that is later. Its ratio is to 200 ms.
A run in which a busy machine trips the guard before the fault measures nothing. It is counted, and left out.
"""

import re
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import can
import numpy as np
import psutil
import yaml
from common import COMMAND, parser_for

from robot_stack.datasets.manifest import Manifest
from robot_stack.datasets.study import Study
from robot_stack.drivers.piper import ids
from robot_stack.drivers.rig_file import EMULATED_RIG
from robot_stack.policies.serving.server import serving
from robot_stack.robot.models import PIPER

BUDGET_S = 0.2
AFTER_S = 1.0
STAMPS_AGREE_S = 0.01
INJECTED = ("cable_pulled", "collision", "camera_stalled", "leader_appears")
SIGNALS = {"evaluator_killed": signal.SIGKILL, "evaluator_frozen": signal.SIGSTOP}
TARGETS = {"nan": np.nan, "900_degrees": np.radians(900)}


class Swing:
    manifest = Manifest(id="swing", rate_hz=10, image_size=32, replan_steps=2, cells=[])

    def __init__(self, bad):
        self._bad, self._start_s, self.onset_s = bad, None, None

    def reset(self):
        self._start_s = None

    def infer(self, observation):
        self._start_s = self._start_s or time.time()
        elapsed_s = time.time() - self._start_s
        actions = np.tile(PIPER.home, (16, 1))
        actions[:, 0] = 0.4 * (elapsed_s + np.arange(16) / 10)
        if self._bad is not None and elapsed_s > AFTER_S:
            actions[:, 0], self.onset_s = self._bad, self.onset_s or time.time()
        return actions


def write_rig(folder, fault):
    content = EMULATED_RIG.model_dump(mode="json", exclude={"folder", "measured"}, exclude_none=True)
    faults = [{"kind": fault, "camera": "left", "after_s": AFTER_S}] if fault in INJECTED else []
    content["emulation"] |= {"attended": True, "can_log": "bus.log", "faults": faults}
    (folder / "rig.yaml").write_text(yaml.safe_dump(content))
    return folder / "rig.yaml"


def provoke(fault, folder):
    """Plays the operator. Gives the onset if it is known here, and what the operator was told."""
    study, policy = Study.create(folder / "study"), Swing(TARGETS.get(fault))
    with serving(policy, "127.0.0.1", 0) as url:
        arguments = ("evaluate", study.root, "--rig", write_rig(folder, fault), "--policy", f"swing={url}")
        pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "bufsize": 1}
        with subprocess.Popen(["timeout", "90", *COMMAND, *arguments], **pipes) as run:
            while (line := run.stderr.readline()) and "Running" not in line:
                if "Enter" in line:
                    run.stdin.write("\n")
            nodes = psutil.Process(run.pid).children(recursive=True)
            evaluator = next(node for node in nodes if "evaluator" in node.cmdline())
            time.sleep(AFTER_S)
            onset_s = time.time() if fault in SIGNALS else None
            if fault in SIGNALS:
                evaluator.send_signal(SIGNALS[fault])
            time.sleep(1.0)
            if fault == "evaluator_frozen":
                evaluator.resume()
                time.sleep(0.5)
            if fault not in ("evaluator_killed", "nan"):  # These end the run by themselves.
                run.terminate()
            return onset_s or policy.onset_s, run.stderr.readline().strip()


def stamp_in(log, words):
    found = re.search(rf"^([\d.]+) {words}", log.read_text(), re.MULTILINE)
    return float(found[1]) if found else 0.0


def measure(fault):
    with tempfile.TemporaryDirectory() as name:
        folder, logs = Path(name), Path(name) / "study" / "logs" / "evaluate"
        onset_s, told = provoke(fault, folder)
        onset_s = onset_s or stamp_in(logs / "sim.log", "injected")
        tripped_s = stamp_in(logs / "arm.log", "stopped")
        if not onset_s or 0 < tripped_s < onset_s - STAMPS_AGREE_S:
            return None
        frames = [
            each
            for each in can.CanutilsLogReader(folder / "bus.log")
            if each.arbitration_id == ids.TARGETS[0]
        ]
        changed = max(index for index, frame in enumerate(frames) if frame.data != frames[-1].data)
        return max(frames[changed + 1].timestamp, tripped_s) - onset_s, told


def main():
    parser = parser_for(__doc__)
    parser.add_argument("repeats", nargs="?", type=int, default=3)
    arguments = parser.parse_args()
    faults, repeats = (
        (("collision",), 1) if arguments.tiny else ((*INJECTED, *SIGNALS, *TARGETS), arguments.repeats)
    )
    for fault in faults:
        runs = [measure(fault) for _ in range(repeats)]
        if None in runs:
            print(f"{fault:17} {runs.count(None)} of {len(runs)} runs tripped before the fault")
        if not any(runs):
            continue
        times_s, messages = zip(*filter(None, runs), strict=True)
        median_ms, worst_s = 1000 * statistics.median(times_s), max(times_s)
        print(
            f"{fault:17} median {median_ms:3.0f} ms, "
            f"worst {1000 * worst_s:3.0f} ms ({worst_s / BUDGET_S:.2f})"
        )
        print(f"{'':17} {messages[0]}", flush=True)


if __name__ == "__main__":
    main()

"""`archive` on ten times the episodes, and under `kill -9` at random moments.

    python benchmarks/archive_stress.py

An episode has 30 small frames with depth. After each kill, every file must be its original or the copy that
an undisturbed run makes, byte for byte. The next run goes on from there, until the study is finished.
"""

import os
import random
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from common import CHECKOUT, COMMAND, environment_for, parser_for

from robot_stack.core.files import hash_files
from robot_stack.core.images import encode_depth, encode_jpeg
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.study import Study
from robot_stack.datasets.writer import EpisodeWriter
from robot_stack.robot.messages import Frame, JointSample

FRAMES, TIMEOUT_S = 30, 600


def make_study(root, count):
    study = Study.create(root)
    info = EpisodeFile.open(min((CHECKOUT / "tests/fixtures/study-v1/episodes").iterdir())).info
    for number in range(count):
        scene = cv2.resize(
            np.random.default_rng(number).integers(256, size=(12, 20, 3), dtype=np.uint8), (200, 120)
        )
        with EpisodeWriter(study.paths.drafts / "draft.h5") as writer:
            for row in range(FRAMES):
                image, now_ns = scene[:, row : row + 160], row * 10**8
                writer.add_state(JointSample(now_ns, np.full(7, row / 100)), now_ns)
                writer.add_command(JointSample(now_ns, np.full(7, row / 100)), now_ns)
                depth = encode_depth(image[..., 0].astype(np.uint16) + 500)
                writer.add_frame(info.camera, Frame(now_ns, row, encode_jpeg(image), depth_png=depth), now_ns)
            changes = {"id": f"{number:08x}" * 4, "index": number, "measurements": None}
            study.store.add_recording(writer, info.model_copy(update=changes))
    return root


def start(root, jobs):
    command = [*COMMAND, "archive", root, "--json", "--jobs", str(jobs)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(command, env=environment_for(CHECKOUT), start_new_session=True, **quiet)


def timed(root, jobs):
    """The seconds that a whole run takes, and the peak memory of its largest process in MB."""
    import psutil

    started_s, peak_mb, run = time.monotonic(), 0, start(root, jobs)
    while run.poll() is None and time.monotonic() < started_s + TIMEOUT_S:
        try:
            parent = psutil.Process(run.pid)
            peak_mb = max(peak_mb, *(each.memory_info().rss / 1e6 for each in (parent, *parent.children())))
        except psutil.NoSuchProcess:
            pass
        time.sleep(0.05)
    assert run.wait(1) == 0
    return time.monotonic() - started_s, peak_mb


def digests(root):
    return {path.name: hash_files([path]).hexdigest() for path in (root / "episodes").iterdir()}


def kill_often(original, finished, root, kills, latest_s):
    """Kills the command, alone or with its workers. Gives how many files the killed runs replaced."""
    before, after, chance, replaced = digests(original), digests(finished), random.Random(0), 0
    now = after
    while kills:
        if now == after:
            shutil.rmtree(root, ignore_errors=True)
            shutil.copytree(original, root)
            now = before
        drafts, deadline_s = root / "drafts" / "archive", time.monotonic() + TIMEOUT_S
        left, run = set(drafts.glob("*")), start(root, chance.choice([1, 2]))
        while run.poll() is None and set(drafts.glob("*")) <= left and time.monotonic() < deadline_s:
            time.sleep(0.01)  # A kill before the first copy is begun would show nothing.
        time.sleep(chance.uniform(0, latest_s))
        if run.poll() is None:
            chance.choice([os.kill, os.killpg])(run.pid, signal.SIGKILL)
        assert run.wait(TIMEOUT_S) in (0, -signal.SIGKILL)
        kills -= run.returncode != 0
        earlier, now = now, digests(root)
        replaced += len(now.items() - earlier.items())
        assert now.keys() == before.keys()
        assert all(digest in (before[name], after[name]) for name, digest in now.items())
    timed(root, 1)
    assert (digests(root), list((root / "drafts").iterdir())) == (after, [])
    return replaced


def main():
    few, many, kills, latest_s = (1, 2, 1, 0) if parser_for(__doc__).parse_args().tiny else (30, 300, 50, 1)
    with tempfile.TemporaryDirectory(dir=".") as name:
        folder, figures = Path(name).resolve(), []
        for count in (few, many):
            finished = shutil.copytree(make_study(folder / f"{count}", count), folder / f"{count}-archived")
            figures.append(timed(finished, 1))
            print(f"{count} episodes: {figures[-1][0]:.1f} s, {figures[-1][1]:.0f} MB", flush=True)
        print(
            "Ratios: {:.2f} in time, {:.2f} in memory".format(*np.divide(figures[1], figures[0])), flush=True
        )
        replaced = kill_often(
            folder / f"{few}", folder / f"{few}-archived", folder / "killed", kills, latest_s
        )
        print(f"{kills} kills, while {replaced} files were replaced: none was lost or damaged")


if __name__ == "__main__":
    main()

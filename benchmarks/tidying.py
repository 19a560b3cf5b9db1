"""How `episodes rename`, `trim` and `prune` grow with the study, and what survives if they are killed.

Each episode is a real file, with the info of a simulator's demo and two seconds of joint samples. Every other
one is rejected. Times and peak memory are those of the whole command, with the index built.

A kill is a SIGKILL at a random moment of the work itself, in a process that has its modules loaded already.
`prune` then waits a millisecond after each file, as real episodes are larger, so most kills land part way.
"""

import hashlib
import multiprocessing
import random
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from pathlib import Path

import numpy as np
from common import COMMAND, collect_in_process, parser_for

from robot_stack.datasets import curation, pruning, renaming
from robot_stack.datasets.study import Study
from robot_stack.datasets.writer import EpisodeWriter
from robot_stack.robot.messages import JointSample

OLD, NEW = "tissue_bag", "tissues"
COMMANDS = {"trim": (), "prune": ("--yes",), "rename": ("object", OLD, NEW)}
WORK = {
    "prune": lambda study: pruning.prune(study, lambda _: time.sleep(0.001)),
    "rename": lambda study: renaming.rename(study, "object", OLD, NEW),
}
# A child's peak memory starts at that of its parent, so a small process stands between.
MEASURE = """import resource, subprocess, sys, time
start_s = time.monotonic()
subprocess.run(sys.argv[1:], check=True, capture_output=True, timeout=300)
print(time.monotonic() - start_s, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"""


def make_study(root, info, count):
    study = Study.create(root)
    for number in range(count):
        with EpisodeWriter(study.paths.drafts / "draft.h5") as writer:
            for step in range(20):
                sample = JointSample(step * 10**8, np.full(7, max(0, step - 10) / 100))
                writer.add_state(sample, sample.stamp_ns)
                writer.add_command(sample, sample.stamp_ns)
            copy = info.model_copy(update={"id": uuid.uuid4().hex, "index": number, "measurements": None})
            writer.commit(copy, study.paths.episodes / f"{number:06d}-{copy.id[:8]}.h5")
    curation.reject(study, study.store.kept()[1::2], "every other one")
    return study


def cost(root, command):
    """The seconds and the peak megabytes of one command."""
    words = [sys.executable, "-c", MEASURE, *COMMAND, "episodes", command, root, *COMMANDS[command]]
    return np.array(subprocess.run(words, check=True, capture_output=True, timeout=330).stdout.split(), float)


def kept_files(study):
    return {
        each.file: hashlib.sha256(each.path.read_bytes()).digest() for each in study.store.catalogue().kept
    }


def run_in_copy(original, root, name, kill_after_s=None):
    """Gives the copy, the seconds that the work took, and whether it was killed before its end."""
    shutil.rmtree(root, ignore_errors=True)
    study = Study.open(shutil.copytree(original.root, root))
    study.store.catalogue()
    process = multiprocessing.get_context("fork").Process(target=WORK[name], args=(study,))
    process.start()
    start_s = time.monotonic()
    time.sleep(kill_after_s) if kill_after_s is not None else process.join(60)
    process.kill()
    process.join(60)
    return study, time.monotonic() - start_s, process.exitcode < 0


def state_after_kill(study, name, kept):
    """Checks that nothing is lost or half done, finishes the work, and says how far it had come."""
    assert kept_files(study) == kept
    entries = study.store.catalogue().entries
    if name == "rename":
        (value,) = {each.tags["object"] for each in entries}
        state = "done" if value == NEW else "not begun"
    else:
        state = {len(kept): "done", 2 * len(kept): "not begun"}.get(len(entries), "part way")
    if state != "done":
        WORK[name](study)
    assert kept_files(study) == kept
    assert not pruning.prunable(study) if name == "prune" else study.log.renames().value("object", OLD) == NEW
    return state


def kill_often(original, root, name, kills):
    kept, draw, states = kept_files(original), random.Random(0), Counter()
    whole_s = run_in_copy(original, root, name)[1]
    for _ in range(10 * kills):
        study, _, was_killed = run_in_copy(original, root, name, draw.uniform(0, whole_s))
        state = state_after_kill(study, name, kept)
        states.update([state] * was_killed)
        if states.total() == kills:
            break
    print(f"{states.total()} kills during {name} lost none of {len(kept)} demos. It was: {dict(states)}")


if __name__ == "__main__":
    counts, kills = ((2, 4), 2) if parser_for(__doc__).parse_args().tiny else ((200, 2000), 50)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        info = collect_in_process(Study.create(folder / "recorded"), 1).store.demos()[0].info
        small, large = (make_study(folder / str(count), info, count) for count in counts)
        for work in WORK:
            kill_often(small, folder / "killed", work, kills)
        for command in COMMANDS:
            few, many = cost(small.root, command), cost(large.root, command)
            print(
                f"{command}: {few[0]:.2f} s and {few[1]:.0f} MB for {counts[0]} episodes, "
                f"{many[0]:.2f} s and {many[1]:.0f} MB for {counts[1]}: "
                f"{many[0] / few[0]:.1f} times the time, {many[1] / few[1]:.2f} times the memory"
            )

"""How `episodes list` grows with the study, as a whole command.

Each episode is a real file, with the info of a simulator's demo and one sample in each stream. A plain
copy of the study (`cp -r`) changes every file's times, so the index has to check each file again.
"""

import os
import shutil
import statistics
import subprocess
import tempfile
import uuid
from pathlib import Path

import numpy as np
from common import COMMAND, collect_in_process, parser_for

from robot_stack.datasets.study import Study
from robot_stack.datasets.writer import EpisodeWriter
from robot_stack.robot.messages import JointSample


def fill(study, info, numbers):
    for number in numbers:
        with EpisodeWriter(study.paths.drafts / "draft.h5") as writer:
            writer.add_state(JointSample(0, np.zeros(7)), 0)
            writer.add_command(JointSample(0, np.zeros(7)), 0)
            copy = info.model_copy(update={"id": uuid.uuid4().hex, "index": number})
            writer.commit(copy, study.paths.episodes / f"{number:06d}-{copy.id[:8]}.h5")


def seconds(*arguments):
    """The command's CPU time, which other work on the machine disturbs less than its duration."""
    before = os.times()
    subprocess.run([*COMMAND, *arguments], check=True, capture_output=True, timeout=300)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def seconds_after_copy(root):
    with tempfile.TemporaryDirectory() as name:
        return seconds("episodes", "list", shutil.copytree(root, f"{name}/copy", copy_function=shutil.copy))


if __name__ == "__main__":
    counts, repeats = ((2, 20), 1) if parser_for(__doc__).parse_args().tiny else ((1000, 10_000), 5)
    with tempfile.TemporaryDirectory() as name:
        study = collect_in_process(Study.create(Path(name)), 1)
        info, have, times = study.store.demos()[0].info, 1, []
        for count in counts:
            fill(study, info, range(have, count))
            (study.root / ".cache" / "episodes").unlink(missing_ok=True)
            first_s, *later_s = (seconds("episodes", "list", name) for _ in range(1 + repeats))
            times.append((first_s, statistics.median(later_s), seconds_after_copy(name)))
            have = count
            print(
                "{:6} episodes: {:.2f} s with no index, {:.2f} s with it, and {:.2f} s after a copy".format(
                    count, *times[-1]
                )
            )
        print(
            "Ten times the episodes cost {:.1f}, {:.1f} and {:.1f} times as much".format(
                *np.divide(*times[::-1])
            )
        )

"""How `episodes list` grows with the study, as a whole command.

Each episode is a real file, with the info of a simulator's demo and one sample in each stream.
"""

import statistics
import subprocess
import tempfile
import time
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
    start_s = time.monotonic()
    subprocess.run([*COMMAND, *arguments], check=True, capture_output=True, timeout=300)
    return time.monotonic() - start_s


if __name__ == "__main__":
    counts, repeats = ((2, 20), 1) if parser_for(__doc__).parse_args().tiny else ((1000, 10_000), 5)
    with tempfile.TemporaryDirectory() as name:
        study = collect_in_process(Study.create(Path(name)), 1)
        info, have, times = study.store.demos()[0].info, 1, []
        for count in counts:
            fill(study, info, range(have, count))
            (study.root / ".cache" / "episodes").unlink(missing_ok=True)
            first_s, *later_s = (seconds("episodes", "list", name) for _ in range(1 + repeats))
            times.append((first_s, statistics.median(later_s)))
            have = count
            print(f"{count:6} episodes: {first_s:.2f} s the first time, then {times[-1][1]:.2f} s")
        first, later = np.divide(times[1], times[0])
        print(f"Ten times the episodes cost {first:.1f} times as much the first time, then {later:.1f} times")

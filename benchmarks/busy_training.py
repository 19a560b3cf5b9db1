"""What a busy core costs `robot-stack train`, in CPU time and as ratios within one run.

The training is kept to two cores, and another process spins on one of them. It runs as it does by default,
and with OpenMP's own default, under which an idle thread spins for a while before it sleeps.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from common import CHECKOUT, COMMAND, collect_in_process, create_tiny_study, environment_for, parser_for

SPINNING = {"GOMP_SPINCOUNT": "300000"}
"""What libgomp does if OMP_WAIT_POLICY is not set. This variable overrides that one."""


@contextmanager
def busy(core: int) -> Iterator[None]:
    spin = f"import os\nwhile os.getppid() == {os.getpid()}: pass"  # It ends even if we are killed.
    with subprocess.Popen([sys.executable, "-c", spin]) as process:
        try:
            os.sched_setaffinity(process.pid, {core})
            yield
        finally:
            process.kill()


def children_cpu_s() -> float:
    times = os.times()
    return times.children_user + times.children_system


def train(study: Path, policy: str, steps: int, settings: dict[str, str]) -> tuple[float, float]:
    """Gives the command's CPU time and its wall time."""
    inherited = {key: value for key, value in environment_for(CHECKOUT).items() if "OMP_" not in key}
    command = [
        *COMMAND,
        "train",
        study,
        "--name",
        f"p{time.time_ns()}",
        "--policy",
        policy,
        "--steps",
        str(steps),
    ]
    command += ["--base", "tiny"] * policy.startswith("pi0")
    started, used_s = time.monotonic(), children_cpu_s()
    subprocess.run(command, env=inherited | settings, check=True, stdout=subprocess.DEVNULL, timeout=1800)
    return children_cpu_s() - used_s, time.monotonic() - started


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--policy", default="small", choices=("small", "keypose", "pi0", "pi05"))
    parser.add_argument("--steps", type=int, default=500)
    arguments = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, cores)
    variants = {"default": {}} if arguments.tiny else {"default": {}, "spinning": SPINNING}
    with tempfile.TemporaryDirectory() as folder:
        study = collect_in_process(create_tiny_study(Path(folder), count=1 if arguments.tiny else 4))
        for name, settings in variants.items():
            times = []
            for load in (nullcontext(), busy(cores[0])):
                with load:
                    times.append(
                        train(
                            study.root, arguments.policy, 10 if arguments.tiny else arguments.steps, settings
                        )
                    )
            (idle_cpu_s, idle_s), (busy_cpu_s, busy_s) = times
            print(
                f"{name}: {idle_cpu_s:.1f} CPU-seconds idle, {busy_cpu_s:.1f} beside a busy core, a ratio of "
                f"{busy_cpu_s / idle_cpu_s:.2f}; wall time {idle_s:.1f} s and {busy_s:.1f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()

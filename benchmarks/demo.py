"""Runs the whole demo for several seeds, and prints its results, wall time and peak memory."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import fmean

import psutil
from common import COMMAND, create_tiny_study, parser_for

TIMEOUT_S = 3600


def resident_bytes(process: psutil.Process) -> int:
    """Of the process and all its children. Shared pages count once for each, so this errs high."""
    total = 0
    with suppress(psutil.NoSuchProcess):
        for each in (process, *process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += each.memory_info().rss
    return total


def run_demo(out: Path, seed: int, tiny: bool) -> dict:
    if out.exists():
        sys.exit(f"{out} exists, and a resumed demo would be timed short; choose another folder.")
    started, peak = time.monotonic(), 0
    command = [*COMMAND, "demo", "--out", out, "--seed", str(seed)]
    if tiny:
        study = create_tiny_study(out, seed=seed)
        study.accept_bridge({study.spec.cell({"object": "sponge", "viewpoint": "left"}): 1})
        command += ["--steps", "10"]
    with psutil.Popen(command, stdout=sys.stderr) as process:
        while process.poll() is None:
            if time.monotonic() - started > TIMEOUT_S:
                process.terminate()
            peak = max(peak, resident_bytes(process))
            time.sleep(0.5)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    print(f"seed {seed}: {time.monotonic() - started:.0f} s, peak {peak / 1e9:.2f} GB", flush=True)
    return json.loads((out / "reports" / "report.json").read_text())["policies"]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default="demos", help="where the studies go")
    parser.add_argument("seeds", nargs="*", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    seeds = arguments.seeds[:1] if arguments.tiny else arguments.seeds
    runs = [run_demo(arguments.folder / f"seed-{seed}", seed, arguments.tiny) for seed in seeds]
    for policy in runs[0]:
        for group, key in (("in_distribution", "success"), ("ood", "success"), ("ood", "shortcut")):
            values = [run[policy][group][key] for run in runs]
            mean = "n/a" if None in values else f"{fmean(values):.2f}"
            print(f"{policy:9} {group:16} {key:9} mean {mean}  seeds {values}")


if __name__ == "__main__":
    main()

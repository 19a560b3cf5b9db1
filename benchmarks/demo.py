"""Runs the whole demo for several seeds, and prints its results, wall time and peak memory.

With --against, each seed also runs in another checkout, and the times are compared. Use a quiet machine.
"""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import fmean

import psutil
from common import CHECKOUT, COMMAND, checkout, create_tiny_study, environment_for, parser_for

TIMEOUT_S = 3600


def resident_bytes(process: psutil.Process) -> int:
    """Of the process and all its children. Shared pages count once for each, so this errs high."""
    total = 0
    with suppress(psutil.NoSuchProcess):
        for each in (process, *process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += each.memory_info().rss
    return total


def run_demo(source: Path, out: Path, seed: int, tiny: bool) -> float:
    """Runs the demo of the checkout `source`, and gives its wall time."""
    if out.exists():
        sys.exit(f"{out} exists, and a resumed demo would be timed short; choose another folder.")
    command = [*COMMAND, "demo", "--out", out, "--seed", str(seed)]
    if tiny:
        study = create_tiny_study(out, seed=seed)
        study.accept_bridge({study.spec.cell({"object": "sponge", "viewpoint": "left"}): 1})
        command += ["--steps", "10"]
    out.parent.mkdir(parents=True, exist_ok=True)
    started, peak = time.monotonic(), 0
    # `python -m` looks in the working directory first, so that must not be a checkout.
    with psutil.Popen(command, stdout=sys.stderr, cwd=out.parent, env=environment_for(source)) as process:
        while process.poll() is None:
            if time.monotonic() - started > TIMEOUT_S:
                process.terminate()
            peak = max(peak, resident_bytes(process))
            time.sleep(0.5)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    wall_s = time.monotonic() - started
    print(f"{out.name}: {wall_s:.0f} s, peak {peak / 1e9:.2f} GB", flush=True)
    return wall_s


def print_results(studies: list[Path]) -> None:
    runs = [json.loads((each / "reports" / "report.json").read_text())["policies"] for each in studies]
    for policy in runs[0]:
        for group, key in (("in_distribution", "success"), ("ood", "success"), ("ood", "shortcut")):
            values = [run[policy][group][key] for run in runs]
            mean = "n/a" if None in values else f"{fmean(values):.2f}"
            print(f"{policy:9} {group:16} {key:9} mean {mean}  seeds {values}")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default="demos", help="where the studies go")
    parser.add_argument("seeds", nargs="*", type=int, default=[0, 1, 2])
    parser.add_argument("--against", type=checkout, metavar="DIR", help="another checkout")
    arguments = parser.parse_args()
    folder, seeds = arguments.folder.resolve(), arguments.seeds[:1] if arguments.tiny else arguments.seeds
    sources = {"seed": CHECKOUT} | ({"other": arguments.against} if arguments.against else {})
    totals_s = dict.fromkeys(sources, 0.0)
    for number, seed in enumerate(seeds):
        for name in sorted(sources, reverse=number % 2 == 0):  # They take turns to go first.
            totals_s[name] += run_demo(sources[name], folder / f"{name}-{seed}", seed, arguments.tiny)
    print_results([folder / f"seed-{seed}" for seed in seeds])
    if arguments.against:
        print(f"Wall time, as a ratio to {arguments.against}: {totals_s['seed'] / totals_s['other']:.2f}")


if __name__ == "__main__":
    main()

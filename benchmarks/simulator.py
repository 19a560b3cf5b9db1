"""What rendering and ROS cost, as ratios within one run.

With --against, it compares `robot-stack collect` in this checkout with the same command in another.
"""

import statistics
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import h5py
from common import CHECKOUT, COMMAND, checkout, collect_in_process, environment_for, parser_for

from robot_stack.datasets.study import Study
from robot_stack.drivers.mujoco.camera import Renderer
from robot_stack.drivers.mujoco.physics import Physics
from robot_stack.drivers.rig_file import SIM_RIG
from robot_stack.robot.models import PIPER


def frame_ms(study: Study, width: int, height: int, frames: int, *, fine: bool = False) -> float:
    snapshot = Physics(PIPER, study.spec.demo_scene(study.plan().next_slot()), PIPER.home).snapshot()
    camera = SIM_RIG.cameras["left"].model_copy(update={"width": width, "height": height})
    with closing(Renderer(camera.calibration, fine=fine)) as renderer:
        renderer.draw(snapshot)
        started = time.perf_counter()
        for _ in range(frames):
            renderer.draw(snapshot)
        return (time.perf_counter() - started) / frames * 1000


def speed(root: Path) -> tuple[float, float]:
    """Ticks and demos a second, from the first episode's file to the last, which leaves start-up out."""
    first, *later = sorted((root / "episodes").glob("*.h5"))
    ticks = 0
    for path in later:
        with h5py.File(path) as file:
            ticks += len(file["state/stamp_ns"])
    seconds = later[-1].stat().st_mtime - first.stat().st_mtime
    return ticks / seconds, len(later) / seconds


def speed_of_command(source: Path, demos: int) -> tuple[float, float]:
    """Uses only the commands and the episode format, which every release has."""
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "env": environment_for(source), "check": True, "timeout": 900}
        for line in ("init study", f"collect study --rig sim --auto --no-console --count {demos}"):
            subprocess.run([*COMMAND, *line.split()], stdout=subprocess.DEVNULL, **options)
        return speed(Path(folder) / "study")


def measure(frames: int, demos: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        study = Study.create(Path(folder))
        plain, large = frame_ms(study, 320, 240, frames), frame_ms(study, 640, 480, frames)
        fine = frame_ms(study, 320, 240, max(1, frames // 20), fine=True)
        print(f"320x240 frame: {plain:.1f} ms; 640x480: {large:.1f} ms, {large / plain:.1f} times that")
        print(f"320x240 with shadows and anti-aliasing: {fine:.0f} ms, {fine / plain:.0f} times")
        direct, _ = speed(collect_in_process(study, demos).root)
    ros, _ = speed_of_command(CHECKOUT, demos)
    print(f"Collection: {direct:.0f} ticks/s directly, {ros:.0f} over ROS, {ros / direct:.2f} of it")


def compare(other: Path, demos: int, rounds: int) -> None:
    """The two take turns to go first, so that a change in the machine's load favours neither."""
    ratios = []
    for number in range(rounds):
        order = -1 if number % 2 else 1
        ours, theirs = [speed_of_command(each, demos) for each in (CHECKOUT, other)[::order]][::order]
        ratios.append([mine / others for mine, others in zip(ours, theirs, strict=True)])
        print(f"Round {number + 1}: {ours[0]:.0f} ticks/s here, {theirs[0]:.0f} there", flush=True)
    ticks, whole_demos = map(statistics.median, zip(*ratios, strict=True))
    print(f"Median speed, as a ratio to {other}: {ticks:.2f} in ticks, {whole_demos:.2f} in demos")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--against", type=checkout, metavar="DIR", help="another checkout")
    parser.add_argument("--rounds", type=int, default=4, help="of the comparison")
    arguments = parser.parse_args()
    frames, demos, rounds = (2, 2, 1) if arguments.tiny else (200, 12, arguments.rounds)
    if arguments.against:
        compare(arguments.against, demos, rounds)
    else:
        measure(frames, demos)


if __name__ == "__main__":
    main()

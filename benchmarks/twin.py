"""What rendering and ROS cost, as ratios within one run.

Usage: python benchmarks/twin.py
"""

import tempfile
import time
from contextlib import closing
from pathlib import Path

from robot_stack.core.progress import Progress
from robot_stack.datasets.recorder import SessionContext
from robot_stack.datasets.study import Study
from robot_stack.drivers.mujoco.camera import Renderer
from robot_stack.drivers.mujoco.physics import Physics
from robot_stack.drivers.rig_file import SIM_RIG
from robot_stack.robot.kinematics import HOME
from robot_stack.runtime.launch.in_process import run_in_process
from robot_stack.runtime.sessions.collection import CollectionSession
from robot_stack.workflows.sessions import collect

DEMOS = 12


def frame_ms(study: Study, width: int, height: int, *, fine: bool = False) -> float:
    twin = Physics()
    twin.advance(HOME, 0, twin.cue.next(study.spec.demo_scene(study.plan().next_slot()), None))
    camera = SIM_RIG.cameras["left"].model_copy(update={"width": width, "height": height})
    frames, snapshot = 10 if fine else 200, twin.snapshot()
    with closing(Renderer(camera.calibration, fine=fine)) as renderer:
        renderer.draw(snapshot)
        started = time.perf_counter()
        for _ in range(frames):
            renderer.draw(snapshot)
        return (time.perf_counter() - started) / frames * 1000


def ticks_per_s(study: Study, *, over_ros: bool) -> float:
    """From the first kept demo to the last, which leaves start-up out."""
    kept_at: dict[int, float] = {}

    def listener(progress: Progress) -> None:
        kept_at.setdefault(progress.done, time.perf_counter())

    if over_ros:
        collect(study, SIM_RIG, auto=True, count=DEMOS, listener=listener)
    else:
        sitting = SessionContext(study, SIM_RIG, "simulated")
        session = CollectionSession(sitting, auto=True, count=DEMOS, listener=listener)
        run_in_process(session, SIM_RIG, study.spec.rate_hz)
    ticks = sum(len(episode.states().values) for episode in study.store.demos()[1:])
    return ticks / (kept_at[DEMOS] - kept_at[1])


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        first, second = (Study.create(Path(folder) / name) for name in ("direct", "ros"))
        plain, large = frame_ms(first, 320, 240), frame_ms(first, 640, 480)
        fine = frame_ms(first, 320, 240, fine=True)
        print(f"320x240 frame: {plain:.1f} ms; 640x480: {large:.1f} ms, {large / plain:.1f} times that")
        print(f"320x240 with shadows and anti-aliasing: {fine:.0f} ms, {fine / plain:.0f} times")
        direct, ros = ticks_per_s(first, over_ros=False), ticks_per_s(second, over_ros=True)
        print(f"Collection: {direct:.0f} ticks/s directly, {ros:.0f} over ROS, {ros / direct:.2f} of it")


if __name__ == "__main__":
    main()

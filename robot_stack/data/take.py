"""Turns a rig's readings into episodes, for the collector and the evaluator alike."""

import time
import uuid
from dataclasses import dataclass, field
from pathlib import Path

from robot_stack.core.clock import ClockDomain
from robot_stack.core.errors import RobotStackError
from robot_stack.data.info import EpisodeInfo, Outcome, Trial
from robot_stack.data.study import Study
from robot_stack.data.writer import EpisodeWriter
from robot_stack.design.plan import Slot
from robot_stack.design.scene import Scene
from robot_stack.robot.kinematics import JOINT_NAMES
from robot_stack.robot.messages import Equipment, Readings
from robot_stack.robot.rig import RigSpec


@dataclass(frozen=True)
class Sitting:
    """What the takes of one run have in common."""

    study: Study
    rig: RigSpec
    clock: ClockDomain
    equipment: Equipment = field(default_factory=Equipment)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


class Take:
    """One recording in progress. It ends with `keep` or `discard`."""

    def __init__(self, sitting: Sitting, slot: Slot, scene: Scene, start_ns: int) -> None:
        spec = sitting.study.spec
        self.start_ns = start_ns
        self.instruction = spec.instruction_for(slot.cell)
        self.camera = slot.cell[spec.camera_factor]
        self._sitting, self._slot, self._scene = sitting, slot, scene
        self._id = uuid.uuid4().hex
        self._start_unix_ns = time.time_ns()
        self._writer = EpisodeWriter(sitting.study.drafts_dir / f"{self._id}.h5")

    def add(self, readings: Readings) -> None:
        if readings.fault:
            raise RobotStackError(f"The arm is holding, because {readings.fault}. This take was not kept.")
        for sample in readings.states:
            self._writer.add_state(sample, readings.now_ns)
        for sample in readings.commands:
            if sample.stamp_ns >= self.start_ns:  # Earlier ones belong to the take before.
                self._writer.add_command(sample, readings.now_ns)
        for camera, frames in readings.frames.items():
            for frame in frames:
                self._writer.add_frame(camera, frame, readings.now_ns)
        if readings.objects:
            self._writer.add_objects(
                readings.now_ns, [readings.objects[name] for name in self._scene.objects]
            )

    @property
    def has_all_streams(self) -> bool:
        cameras = (f"cameras/{name}" for name in self._sitting.rig.cameras)
        return all(self._writer.has(stream) for stream in ("state", "command", *cameras))

    def keep(self, outcome: Outcome, trial: Trial | None = None) -> None:
        """Commits the take as a demo, or as a trial if given one."""
        sitting = self._sitting
        outdated = sitting.study.views.outdated(sitting.rig)
        info = EpisodeInfo(
            id=self._id,
            tags=dict(self._slot.cell),
            index=self._slot.index,
            instruction=self.instruction,
            camera=self.camera,
            outcome=outcome,
            scene=self._scene,
            sitting=sitting.id,
            operator="policy" if trial else sitting.rig.operator,
            robot=sitting.rig.robot,
            columns=JOINT_NAMES,
            calibration={
                name: each for name, each in sitting.rig.calibration.items() if name not in outdated
            },
            clock=sitting.clock,
            anchor_stamp_ns=self.start_ns,
            anchor_unix_ns=self._start_unix_ns,
            trial=trial,
            firmware=sitting.equipment.firmware,
            devices=sitting.equipment.cameras,
            views=sitting.study.views.numbers(sitting.rig.cameras) if sitting.rig.is_free_running else {},
        )
        folder = sitting.study.trials_dir if trial else sitting.study.episodes_dir
        self._writer.commit(info, folder / f"{_next_number(folder):06d}-{self._id[:8]}.h5")

    def discard(self) -> None:
        self._writer.discard()


def _next_number(folder: Path) -> int:
    prefixes = (path.name.partition("-")[0] for path in folder.glob("*.h5"))
    return max((int(prefix) for prefix in prefixes if prefix.isdecimal()), default=-1) + 1

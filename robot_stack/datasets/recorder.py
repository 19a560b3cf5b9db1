"""Turns a rig's readings into episodes, for the collector and the evaluator alike."""

import time
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from robot_stack.core import files
from robot_stack.core.clock import ClockDomain, to_ns
from robot_stack.core.errors import RobotStackError
from robot_stack.datasets.catalogue import SHORT_ID
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.info import CUT_OFF, EpisodeInfo, Outcome, Trial
from robot_stack.datasets.study import Study
from robot_stack.datasets.writer import EpisodeWriter
from robot_stack.design.plan import Slot
from robot_stack.design.scene import Scene
from robot_stack.robot.config.rig import RigSpec
from robot_stack.robot.kinematics import JOINT_NAMES
from robot_stack.robot.messages import Equipment, Readings

Kind = Literal["demo", "trial"]

_FLUSH_NS = to_ns(1)
_PIPER_STATE_HZ = 200


@dataclass(frozen=True)
class SessionContext:
    """What the episodes of one run have in common."""

    study: Study
    rig: RigSpec
    clock: ClockDomain
    equipment: Equipment = field(default_factory=Equipment)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    operator: str | None = None
    """In place of the rig's."""


class EpisodeRecorder:
    """One recording in progress. It ends with `keep` or `set_aside`."""

    def __init__(
        self, sitting: SessionContext, slot: Slot, scene: Scene, start_ns: int, trial: Trial | None = None
    ) -> None:
        study, rig = sitting.study, sitting.rig
        self.id = uuid.uuid4().hex
        self.start_ns = self._flushed_ns = start_ns
        self.instruction = study.spec.instruction_for(slot.cell)
        self.camera = slot.cell[study.spec.camera_factor]
        self.trip: str | None = None
        """Why the guard stopped the arm."""
        self._sitting, self._scene = sitting, scene
        outdated = study.views.outdated(rig)
        self._info = EpisodeInfo(
            id=self.id,
            tags=dict(slot.cell),
            index=slot.index,
            instruction=self.instruction,
            camera=self.camera,
            outcome="unknown",
            scene=scene,
            session=sitting.id,
            operator="policy" if trial else sitting.operator or rig.operator,
            trial=trial,
            robot=rig.robot,
            columns=JOINT_NAMES,
            calibration={name: each for name, each in rig.calibration.items() if name not in outdated},
            clock=sitting.clock,
            anchor_stamp_ns=start_ns,
            anchor_unix_ns=time.time_ns(),
            firmware=sitting.equipment.firmware,
            devices=sitting.equipment.cameras,
            views=study.views.numbers(rig.cameras) if rig.is_free_running else {},
        )
        self._kind: Kind = "trial" if trial else "demo"
        self._writer = EpisodeWriter(study.paths.drafts / f"{self._kind}-{self.id}.h5")
        self._writer.describe(self._info.model_copy(update={"set_aside": CUT_OFF}))
        self._writer.checkpoint()

    def add(self, readings: Readings) -> None:
        if readings.fault:
            self.trip = readings.fault
            raise RobotStackError(f"The arm is holding, because {readings.fault}. This episode was not kept.")
        for sample in readings.states:
            self._writer.add_state(sample, readings.now_ns)
        for sample in readings.commands:
            if sample.stamp_ns >= self.start_ns:  # Earlier ones belong to the episode before.
                self._writer.add_command(sample, readings.now_ns)
        for camera, frames in readings.frames.items():
            for frame in frames:
                self._writer.add_frame(camera, frame, readings.now_ns)
        if readings.objects:
            self._writer.add_objects(
                readings.now_ns, [readings.objects[name] for name in self._scene.objects]
            )
        if readings.now_ns - self._flushed_ns >= _FLUSH_NS:
            self._flushed_ns = readings.now_ns
            self._writer.checkpoint()
            check_room(self._sitting.study)

    @property
    def has_all_streams(self) -> bool:
        cameras = (f"cameras/{name}" for name in self._sitting.rig.cameras)
        return all(self._writer.has(stream) for stream in ("state", "command", *cameras))

    def keep(self, outcome: Outcome, trial: Trial | None = None) -> EpisodeFile:
        """Commits the episode as a demo, or as a trial if given one."""
        try:
            return self._sitting.study.store.admit(self._writer, self._ending(outcome=outcome, trial=trial))
        finally:
            self._writer.abandon()

    def set_aside(self, reason: str, trial: Trial | None = None) -> bool:
        """Stores the episode where it counts for nothing. If it cannot, the next run finds its draft."""
        if not (self.has_all_streams or trial):
            self._writer.discard()
            return False
        try:
            info = self._ending(set_aside=reason, trial=trial)
            self._writer.commit(info, _aside(self._sitting.study, self._kind, self.id))
        except RobotStackError:
            self._writer.abandon()
            return False
        return True

    def _ending(self, **details: object) -> EpisodeInfo:
        measurements = self._writer.measure(self._nominal_hz(), self.trip) if self.has_all_streams else None
        return self._info.model_copy(update={"measurements": measurements, **details})

    def _nominal_hz(self) -> dict[str, float]:
        rig, tick_hz = self._sitting.rig, self._sitting.study.spec.rate_hz
        rates = {
            f"cameras/{name}": getattr(camera, "rate_hz", tick_hz)
            for name, camera in rig.cameras.items()
            if camera.driver != "video"
        }
        if not rig.is_free_running:
            return rates | {"state": tick_hz, "command": tick_hz}
        only_overheard = rig.teleop.driver == "shared_leader" and self._kind == "demo"
        return rates | {"state": _PIPER_STATE_HZ} | ({} if only_overheard else {"command": rig.piper.rate_hz})


def check_room(study: Study) -> None:
    """A disk that fills up altogether takes the nodes' logs and the rest of the machine down too."""
    if (free_mb := files.free_mb(study.root)) < study.design.quality.min_free_mb:
        raise RobotStackError(
            f"The disk of {study.root} is nearly full: {free_mb:.0f} MB are left, and quality.min_free_mb is "
            f"{study.design.quality.min_free_mb:g}. The saved episodes are safe; make room, and run this again."
        )


def set_aside_leftovers(study: Study, kind: Kind) -> int:
    """Moves the drafts of runs that died, and counts them. It needs the lock of such a run."""
    drafts = sorted(study.paths.drafts.glob(f"{kind}-*.h5"))
    for draft in drafts:
        files.commit(draft, _aside(study, kind, draft.stem.removeprefix(f"{kind}-")))
    return len(drafts)


def _aside(study: Study, kind: Kind, episode_id: str) -> Path:
    return (study.paths.set_aside if kind == "demo" else study.paths.voided) / f"{episode_id[:SHORT_ID]}.h5"

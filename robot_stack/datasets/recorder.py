"""Records a rig's readings as an episode, for the collector and the evaluator alike."""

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
from robot_stack.datasets.info import CUT_OFF, Correction, EpisodeInfo, Outcome, Trial
from robot_stack.datasets.study import Study
from robot_stack.datasets.writer import EpisodeWriter
from robot_stack.design.cell import Cell
from robot_stack.design.image_slots import slots_for_all
from robot_stack.design.plan import Slot
from robot_stack.robot.config.rig import RigSpec
from robot_stack.robot.joints import PIPER_JOINTS
from robot_stack.robot.messages import Equipment, Readings

Kind = Literal["demo", "trial"]

_FLUSH_NS = to_ns(1)


@dataclass(frozen=True)
class SessionContext:
    """What the episodes of one run have in common."""

    study: Study
    rig: RigSpec
    clock: ClockDomain
    equipment: Equipment = field(default_factory=Equipment)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    def image_slots(self, cell: Cell) -> dict[str, str]:
        """The camera of each of the policy's images. If the study names none, a policy sees them all."""
        return self.study.spec.cameras_for(cell) or slots_for_all(self.rig.cameras)


class EpisodeRecorder:
    """One recording in progress. It ends with `keep` or `set_aside`."""

    def __init__(
        self,
        context: SessionContext,
        slot: Slot,
        first: Readings,
        trial: Trial | None = None,
        correction: Correction | None = None,
    ) -> None:
        study, rig = context.study, context.rig
        self.id = uuid.uuid4().hex
        self.start_ns = self._flushed_ns = first.now_ns
        self.instruction = study.spec.instruction_for(slot)
        self.image_slots = context.image_slots(slot.cell)
        self.trip: str | None = None
        """Why the guard stopped the arm."""
        self._context, self._scene = context, first.request.scene
        positions = first.request.positions
        calibration, outdated = rig.calibration_at(positions), study.views.outdated(rig, positions)
        self._info = EpisodeInfo(
            id=self.id,
            tags=dict(slot.cell),
            index=slot.index,
            instruction=self.instruction,
            camera="",
            outcome="unknown",
            scene=self._scene,
            session=context.id,
            operator="policy" if trial else first.operator,
            trial=trial,
            correction=correction,
            robot=rig.robot,
            arm_model=rig.arm.model,
            columns=PIPER_JOINTS.names,
            calibration={name: each for name, each in calibration.items() if name not in outdated},
            camera_positions=positions,
            wrist_cameras=tuple(name for name, camera in rig.cameras.items() if camera.is_on_wrist),
            wrist_calibration=rig.wrist_calibration,
            clock=context.clock,
            anchor_stamp_ns=first.now_ns,
            anchor_unix_ns=time.time_ns(),
            firmware=context.equipment.firmware,
            devices=context.equipment.cameras,
            views={} if rig.arm.is_simulated else study.views.numbers(rig.cameras, positions),
        ).with_image_slots(self.image_slots)
        self._kind: Kind = "trial" if trial else "demo"
        self._writer = EpisodeWriter(study.paths.drafts / f"{self._kind}-{self.id}.h5")
        self._writer.describe(self._info.model_copy(update={"set_aside": CUT_OFF}))
        self._writer.checkpoint()

    def add(self, readings: Readings) -> None:
        for sample in readings.states:
            self._writer.add_state(sample, readings.now_ns)
        for sample in readings.commands:
            if sample.stamp_ns >= self.start_ns:  # Earlier ones belong to the episode before.
                self._writer.add_command(sample, readings.now_ns)
        for camera, frames in readings.frames.items():
            for frame in frames:
                self._writer.add_frame(camera, frame, readings.now_ns)
        if readings.objects and self._scene:
            self._writer.add_objects(
                readings.now_ns, [readings.objects[name] for name in self._scene.objects]
            )
        if readings.now_ns - self._flushed_ns >= _FLUSH_NS:
            self._flushed_ns = readings.now_ns
            self._writer.checkpoint()
            check_room(self._context.study)

    @property
    def has_all_streams(self) -> bool:
        cameras = (f"cameras/{name}" for name in self._context.rig.cameras)
        return all(self._writer.has(stream) for stream in ("state", "command", *cameras))

    def keep(self, outcome: Outcome, trial: Trial | None = None) -> EpisodeFile:
        """Commits the episode as a demo, or as a trial if given one."""
        try:
            return self._context.study.store.add_recording(
                self._writer, self._ending(outcome=outcome, trial=trial)
            )
        finally:
            self._writer.abandon()

    def set_aside(self, reason: str, trial: Trial | None = None) -> bool:
        """Stores the episode where it counts for nothing. If it cannot, the next run finds its draft."""
        if not (self.has_all_streams or trial):
            self._writer.discard()
            return False
        try:
            info = self._ending(set_aside=reason, trial=trial)
            self._writer.commit(info, _aside(self._context.study, self._kind, self.id))
        except RobotStackError:
            self._writer.abandon()
            return False
        return True

    def _ending(self, **details: object) -> EpisodeInfo:
        measurements = self._writer.measure(self._nominal_hz(), self.trip) if self.has_all_streams else None
        return self._info.model_copy(update={"measurements": measurements, **details})

    def _nominal_hz(self) -> dict[str, float]:
        """The rate that each stream should have, where that is known."""
        rig, study_hz = self._context.rig, self._context.study.spec.rate_hz
        pacing = rig.pacing(study_hz)
        only_overheard = rig.teleop.mode == "shared_bus" and self._kind == "demo"
        rates = {f"cameras/{name}": camera.nominal_hz(study_hz) for name, camera in rig.cameras.items()}
        rates["state"] = pacing.rate_hz(rig.arm.state_hz)
        rates["command"] = None if only_overheard else pacing.rate_hz(rig.arm.rate_hz)
        return {stream: rate_hz for stream, rate_hz in rates.items() if rate_hz}


def check_room(study: Study) -> None:
    """A disk that fills up altogether takes the nodes' logs and the rest of the machine down too."""
    if (free_mb := files.free_mb(study.root)) < study.design.quality.min_free_mb:
        raise RobotStackError(
            f"The disk of {study.root} is nearly full: {free_mb:.0f} MB are left, and quality.min_free_mb is "
            f"{study.design.quality.min_free_mb:g}. Saved episodes are safe; make room, and run this again."
        )


def set_aside_leftovers(study: Study, kind: Kind) -> int:
    """Moves the drafts of runs that died, and counts them. It needs the lock of such a run."""
    drafts = sorted(study.paths.drafts.glob(f"{kind}-*.h5"))
    for draft in drafts:
        files.commit(draft, _aside(study, kind, draft.stem.removeprefix(f"{kind}-")))
    return len(drafts)


def _aside(study: Study, kind: Kind, episode_id: str) -> Path:
    return (study.paths.set_aside if kind == "demo" else study.paths.voided) / f"{episode_id[:SHORT_ID]}.h5"

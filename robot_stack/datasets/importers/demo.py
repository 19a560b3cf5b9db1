"""A source episode on its way into a study, and its conversion to our episode info and streams."""

import time
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from itertools import repeat

from robot_stack.core.clock import to_ns
from robot_stack.core.images import encode_depth
from robot_stack.datasets.importers.arms import ArmTrajectory
from robot_stack.datasets.importers.images import Colour, SourceCamera
from robot_stack.datasets.importers.options import Arms, ImportOptions
from robot_stack.datasets.importers.source_episode import SourceEpisode, check_length, printable
from robot_stack.datasets.info import OTHER_ROBOT, EpisodeInfo, Origin
from robot_stack.datasets.writer import EpisodeWriter
from robot_stack.design.cell import Cell
from robot_stack.robot.messages import Frame, JointSample
from robot_stack.robot.models import ModelName


@dataclass(frozen=True)
class ImportedDemo:
    """resolution.py decides its arm, robot, rate, colour order and cameras. The pipeline adds the rest."""

    recording: SourceEpisode
    arm: ArmTrajectory
    side: Arms | None
    robot: str
    model: ModelName | None
    rate_hz: float
    colour: Colour
    cameras: Mapping[str, SourceCamera]
    tags: Cell = field(default_factory=lambda: Cell({}))
    instruction: str = ""
    image_slots: Mapping[str, str] = field(default_factory=dict)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    def info(self, index: int, session: str, options: ImportOptions) -> EpisodeInfo:
        recording, arm = self.recording, self.arm
        return EpisodeInfo(
            id=self.id,
            tags=dict(self.tags),
            index=index,
            instruction=self.instruction,
            camera="",
            outcome="unknown",
            scene=None,
            session=session,
            operator="unknown",
            robot=self.robot,
            arm_model=self.model,
            columns=arm.states.columns,
            action_columns=None if arm.actions.columns == arm.states.columns else arm.actions.columns,
            control_mode=recording.control_mode if self.robot == OTHER_ROBOT else "joint_position",
            calibration={},
            clock="nominal",
            anchor_stamp_ns=0,
            anchor_unix_ns=time.time_ns(),
            derivation=recording.exported.derivation if recording.exported else None,
            correction=recording.exported.correction if recording.exported else None,
            origin=Origin(
                layout=recording.layout.name,
                source=printable(recording.location.path.absolute()),
                name=recording.location.name,
                robot=recording.robot or None,
                fingerprint=recording.fingerprint,
                rate_hz=self.rate_hz,
                options={
                    "arm": self.side,
                    "colour": self.colour,
                    "gripper_scale": None if recording.exported else options.gripper_scale,
                    "video": options.video,
                    **{f"{what}_keys": list(keys) for what, keys in asdict(options.keys).items() if keys},
                },
            ),
        ).with_image_slots(self.image_slots)

    def write(self, writer: EpisodeWriter) -> None:
        """Writes the states, actions and frames. Raises an InputError if the source's images are bad."""
        states, actions = self.arm.states.values, self.arm.actions.values
        for row, (state, action) in enumerate(zip(states, actions, strict=True)):
            stamp_ns = self._stamp_ns(row)
            writer.add_state(JointSample(stamp_ns, state), stamp_ns)
            writer.add_command(JointSample(stamp_ns, action), stamp_ns)
        for name, camera in self.cameras.items():
            count = 0
            for frame in self._frames(camera):
                writer.add_frame(name, frame, frame.stamp_ns)
                count += 1
            check_length(f"images of {name}", count, len(self.recording))

    def _frames(self, camera: SourceCamera) -> Iterator[Frame]:
        depths = map(encode_depth, camera.depths()) if camera.depths else repeat(None)
        for row, (image, depth) in enumerate(zip(camera.images(), depths, strict=False)):
            yield Frame(self._stamp_ns(row), row, camera.jpeg(image, self.colour), depth_png=depth)

    def _stamp_ns(self, row: int) -> int:
        """A multiple of the same rounded period that `align` uses, so that it returns every row."""
        return row * to_ns(1 / self.rate_hz)

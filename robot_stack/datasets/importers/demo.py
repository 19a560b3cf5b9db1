"""Converts a resolved source episode and its tags into our episode info and streams."""

import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import repeat

from robot_stack.core.clock import to_ns
from robot_stack.core.images import encode_depth
from robot_stack.datasets.importers.images import SourceCamera
from robot_stack.datasets.importers.options import ImportOptions
from robot_stack.datasets.importers.resolution import ResolvedEpisode
from robot_stack.datasets.importers.source_episode import check_length, printable
from robot_stack.datasets.info import OTHER_ROBOT, EpisodeInfo, Origin
from robot_stack.datasets.writer import EpisodeWriter
from robot_stack.design.cell import Cell
from robot_stack.robot.messages import Frame, JointSample


@dataclass(frozen=True)
class ImportedDemo:
    episode: ResolvedEpisode
    tags: Cell
    instruction: str
    camera: str = ""
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    def info(self, index: int, session: str, options: ImportOptions) -> EpisodeInfo:
        episode, recording, arm = self.episode, self.episode.recording, self.episode.arm
        return EpisodeInfo(
            id=self.id,
            tags=dict(self.tags),
            index=index,
            instruction=self.instruction,
            camera=self.camera,
            outcome="unknown",
            scene=None,
            session=session,
            operator="unknown",
            robot=episode.robot,
            columns=arm.states.columns,
            action_columns=None if arm.actions.columns == arm.states.columns else arm.actions.columns,
            control_mode=recording.control_mode if episode.robot == OTHER_ROBOT else "joint_position",
            calibration={},
            clock="nominal",
            anchor_stamp_ns=0,
            anchor_unix_ns=time.time_ns(),
            derivation=recording.exported.derivation if recording.exported else None,
            origin=Origin(
                layout=recording.layout.name,
                source=printable(recording.location.path.absolute()),
                name=recording.location.name,
                robot=recording.robot or None,
                fingerprint=recording.fingerprint,
                rate_hz=episode.rate_hz,
                options={
                    "arm": episode.side,
                    "colour": episode.colour,
                    "gripper_scale": None if recording.exported else options.gripper_scale,
                    "video": options.video,
                },
            ),
        )

    def write(self, writer: EpisodeWriter) -> None:
        """Writes the states, actions and frames. Raises an InputError if the source's images are bad."""
        arm = self.episode.arm
        for row, (state, action) in enumerate(zip(arm.states.values, arm.actions.values, strict=True)):
            stamp_ns = self._stamp_ns(row)
            writer.add_state(JointSample(stamp_ns, state), stamp_ns)
            writer.add_command(JointSample(stamp_ns, action), stamp_ns)
        for name, camera in self.episode.cameras.items():
            count = 0
            for frame in self._frames(camera):
                writer.add_frame(name, frame, frame.stamp_ns)
                count += 1
            check_length(f"images of {name}", count, len(self.episode.recording))

    def _frames(self, camera: SourceCamera) -> Iterator[Frame]:
        depths = map(encode_depth, camera.depths()) if camera.depths else repeat(None)
        for row, (image, depth) in enumerate(zip(camera.images(), depths, strict=False)):
            yield Frame(self._stamp_ns(row), row, camera.jpeg(image, self.episode.colour), depth_png=depth)

    def _stamp_ns(self, row: int) -> int:
        """A multiple of the same rounded period that `align` uses, so that it returns every row."""
        return row * to_ns(1 / self.episode.rate_hz)

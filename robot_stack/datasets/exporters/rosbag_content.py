"""The topics and the messages of one exported bag."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from robot_stack.core.clock import to_ns
from robot_stack.core.images import encode_depth
from robot_stack.core.types import Joints
from robot_stack.datasets import bag_topics, ros_messages
from robot_stack.datasets.episode import read_jpegs, reading
from robot_stack.datasets.exporters.clip import ExportClip
from robot_stack.datasets.exporters.sidecar import Sidecar
from robot_stack.datasets.info import TWO_PIPERS
from robot_stack.datasets.steps import at_rows
from robot_stack.drivers.piper.spec import PiperArmSpec
from robot_stack.robot import frames
from robot_stack.robot.calibration import AnyCalibration
from robot_stack.robot.urdf import urdf_of

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Topic:
    name: str
    type_name: str
    messages: Iterator[Any]
    """One for each step, or just one if it is latched. They are made as they are needed."""
    is_latched: bool = False


@dataclass(frozen=True)
class BagContent:
    clip: ExportClip
    sidecar: Sidecar
    """The export's, with this episode alone, so that a bag keeps its tags when it is copied elsewhere."""

    @cached_property
    def stamps_ns(self) -> range:
        """Each step's Unix time. The first is when its image was taken."""
        episode, (slot, camera) = self.clip.view.episode, next(iter(self.clip.view.image_slots.items()))
        taken_ns = int(episode.frame_stamps_ns(camera)[self.clip.frame_rows[slot][0]])
        start_ns = max(0, taken_ns - episode.info.anchor_stamp_ns + episode.info.anchor_unix_ns)
        period_ns = to_ns(1 / self.sidecar.rate_hz)
        return range(start_ns, start_ns + len(self.clip) * period_ns, period_ns)

    def topics(self) -> list[Topic]:
        view = self.clip.view
        names = bag_topics.camera_names(view.image_slots)
        return [
            _text(bag_topics.INSTRUCTION, self.clip.instruction),
            _text(bag_topics.TAGS, json.dumps(dict(view.cell), ensure_ascii=False)),
            _text(bag_topics.SIDECAR, self.sidecar.model_dump_json()),
            # Nothing says where two arms stand.
            *(() if view.episode.info.robot == TWO_PIPERS else self._model(names)),
            self._joints(bag_topics.STATES, self.clip.states.astype(np.float64)),
            self._joints(bag_topics.COMMANDS, self.clip.actions.astype(np.float64)),
            *{each.name: each for slot in names for each in self._camera(slot, names[slot])}.values(),
        ]

    def _joints(self, topic: str, rows: Joints) -> Topic:
        names = self.clip.view.episode.info.columns
        return self._stream(
            topic, ros_messages.JOINT_STATE, lambda at, row: ros_messages.joint_state(at, names, row), rows
        )

    def _model(self, names: dict[str, str]) -> Iterator[Topic]:
        arm = PiperArmSpec(driver="piper", model=self.clip.view.episode.info.kinematics.name)
        cameras = {name: found for slot, name in names.items() if (found := self._calibration(slot))}
        joints = frames.joints_of(arm.kinematics, cameras)
        fixed = {(each.parent, each.child): each.origin for each in joints if each.kind == "fixed"}

        def moving(stamp_ns: int, state: Joints) -> Any:
            poses = {
                (each.parent, each.child): each.transform(state) for each in joints if each.kind != "fixed"
            }
            return ros_messages.transforms(stamp_ns, poses)

        yield _text(bag_topics.URDF, urdf_of(arm, cameras))
        yield _latched(bag_topics.TF_STATIC, ros_messages.transforms(self.stamps_ns[0], fixed))
        yield self._stream(
            bag_topics.TF, ros_messages.TRANSFORMS, moving, self.clip.states.astype(np.float64)
        )

    def _camera(self, slot: str, name: str) -> Iterator[Topic]:
        episode, camera = self.clip.view.episode, self.clip.view.image_slots[slot]
        frame, rows = frames.optical_frame(name), self.clip.frame_rows[slot].tolist()

        def images(topic: str, coding: str, files: Iterable[bytes]) -> Topic:
            build = partial(ros_messages.compressed_image, frame=frame, coding=coding)
            return self._stream(
                topic, ros_messages.COMPRESSED_IMAGE, lambda at, file: build(at, content=file), files
            )

        def jpegs() -> Iterator[bytes]:
            with reading(episode.path) as file:
                yield from read_jpegs(file[episode.group_name(camera)], rows)

        device = episode.info.devices.get(camera)
        if optics := self._calibration(slot) or (device.intrinsics if device else None):
            infos = (ros_messages.camera_info(stamp_ns, frame, optics) for stamp_ns in self.stamps_ns)
            yield Topic(bag_topics.camera_info(name), ros_messages.CAMERA_INFO, infos)
        yield images(bag_topics.colour(name), "rgb8; jpeg compressed bgr8", jpegs())
        if episode.has_depth(camera):
            depths = at_rows(episode.depths_mm(camera), rows)
            pngs = (bag_topics.DEPTH_HEADER + encode_depth(depth_mm) for depth_mm in depths)
            yield images(bag_topics.depth(name), "16UC1; compressedDepth png", pngs)

    def _calibration(self, slot: str) -> AnyCalibration | None:
        info, camera = self.clip.view.episode.info, self.clip.view.image_slots[slot]
        return info.wrist_calibration.get(camera) or info.calibration.get(camera)

    def _stream(
        self, topic: str, type_name: str, build: Callable[[int, _Value], Any], values: Iterable[_Value]
    ) -> Topic:
        return Topic(topic, type_name, map(build, self.stamps_ns, values))


def _text(topic: str, text: str) -> Topic:
    return _latched(topic, ros_messages.string(text))


def _latched(topic: str, message: Any) -> Topic:
    return Topic(topic, message.__msgtype__, iter([message]), is_latched=True)

"""Gathers what a free-running rig has published since the session's last turn."""

from collections import deque
from functools import partial

from robot_stack.core.clock import to_ns
from robot_stack.core.errors import RobotStackError
from robot_stack.robot.arm_messages import ArmStatus
from robot_stack.robot.messages import CameraDetails, EpisodeRequest, Equipment, Frame, Readings
from robot_stack_ros import topics
from robot_stack_ros.frames import FrameInbox
from robot_stack_ros.live.world import reach_world
from robot_stack_ros.node import START_TIMEOUT_S, RosNode
from robot_stack_ros.topics import FrameNote

_ARM_TIMEOUT_S = 3
_MOST_AWAITED = 8
"""An image that this many later notes have overtaken was lost, and shows as a gap in the numbers."""


class Senses:
    def __init__(self, link: RosNode) -> None:
        self._link, self._clock, self._world = link, link.run.make_clock(), reach_world(link)
        self._states, self._sent = link.inbox(topics.JOINT_STATES), link.inbox(topics.SENT_COMMANDS)
        self.arm, self._arm_ns = ArmStatus(), 0
        link.listen(topics.ARM_STATUS, self._hear_arm)
        self._details: dict[str, CameraDetails] = {}
        self._cameras: dict[str, tuple[FrameInbox, deque[FrameNote]]] = {}
        for name in link.run.rig.cameras:
            self._cameras[name] = FrameInbox(link, name), deque(maxlen=256)
            link.listen(topics.frame_notes(name), self._cameras[name][1].append)
            link.listen(topics.camera_details(name), partial(self._details.__setitem__, name))

    def await_equipment(self) -> Equipment:
        def missing() -> list[str]:
            cameras = [f"the camera {name}" for name in self._cameras if name not in self._details]
            return cameras if self._arm_ns else [*cameras, "the arm"]

        self._link.wait(lambda: not missing(), lambda: " and ".join(missing()), START_TIMEOUT_S)
        return Equipment(
            firmware=self.arm.firmware, cameras={name: self._details[name] for name in self._cameras}
        )

    @property
    def laid_out(self) -> int | None:
        return self._world.state().ready if self._world else None

    def read(self, now_ns: int, cue: EpisodeRequest) -> Readings:
        if now_ns - self._arm_ns > to_ns(_ARM_TIMEOUT_S):
            raise RobotStackError(
                f"The arm's node has been silent for {_ARM_TIMEOUT_S} s. The arm keeps its last target; "
                "see its log."
            )
        world, rig = self._world.state() if self._world else None, self._link.run.rig
        return Readings(
            now_ns=now_ns,
            cue=cue,
            states=self._states.take_all(),
            commands=self._sent.take_all(),
            frames={name: _complete(*camera) for name, camera in self._cameras.items()},
            objects=world.snapshot.objects if world and not rig.is_attended else {},
            playing=world is not None and not rig.is_jogged and world.played != cue.serial,
        )

    def _hear_arm(self, status: ArmStatus) -> None:
        self.arm, self._arm_ns = status, self._clock.now_ns()


def _complete(inbox: FrameInbox, notes: deque[FrameNote]) -> list[Frame]:
    frames = []
    while notes and (inbox.has(notes[0]) or any(map(inbox.has, list(notes)[_MOST_AWAITED:]))):
        note = notes.popleft()
        frames += [inbox.take(note)] if inbox.has(note) else []
    return frames

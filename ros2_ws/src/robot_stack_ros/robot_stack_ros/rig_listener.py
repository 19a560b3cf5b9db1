"""Gathers what the rig's nodes have published since the session's last turn."""

from collections import deque
from functools import partial

from robot_stack.core.clock import to_ns
from robot_stack.core.errors import RobotStackError
from robot_stack.robot.arm_messages import ArmStatus
from robot_stack.robot.messages import CameraDetails, Equipment, JointSample, Readings
from robot_stack_ros import topics
from robot_stack_ros.frames import FrameListener
from robot_stack_ros.node import START_TIMEOUT_S, RosNode

_ARM_TIMEOUT_S = 3


class RigListener:
    def __init__(self, node: RosNode) -> None:
        self._node, rig = node, node.run.rig
        self._states: deque[JointSample] = deque(maxlen=4096)
        self._sent: deque[JointSample] = deque(maxlen=4096)
        self._statuses: deque[ArmStatus] = deque(maxlen=1)
        self._details: dict[str, CameraDetails] = {}
        self._cameras = {name: FrameListener(node, name) for name in rig.cameras}
        self.arm, self._heard_ns = ArmStatus(), 0
        node.listen(topics.JOINT_STATES, self._states.append)
        node.listen(topics.SENT_COMMANDS, self._sent.append)
        node.listen(topics.ARM_STATUS, self._statuses.append)
        for name in rig.device_cameras:
            node.listen(topics.camera_details(name), partial(self._details.__setitem__, name))

    def await_equipment(self) -> Equipment:
        """Waits until the arm and the cameras have said what they are."""
        devices = self._node.run.rig.device_cameras

        def missing() -> list[str]:
            cameras = [f"the camera {name}" for name in devices if name not in self._details]
            return cameras if self._statuses else [*cameras, "the arm"]

        self._node.wait(lambda: not missing(), lambda: " and ".join(missing()), START_TIMEOUT_S)
        cameras = {name: self._details[name] for name in devices}
        return Equipment(firmware=self._statuses[0].firmware or None, cameras=cameras)

    def read(self, now_ns: int) -> Readings:
        if self._states or self._statuses:
            self._heard_ns = now_ns
        elif now_ns - self._heard_ns > to_ns(_ARM_TIMEOUT_S):
            raise RobotStackError(
                f"The arm's node has been silent for {_ARM_TIMEOUT_S} s. The arm keeps its last target; "
                "see its log."
            )
        self.arm = self._statuses.pop() if self._statuses else self.arm
        frames = {name: camera.pop_frames() for name, camera in self._cameras.items()}
        return Readings(now_ns, _pop_all(self._states), _pop_all(self._sent), frames)


def _pop_all(samples: deque[JointSample]) -> list[JointSample]:
    return [samples.popleft() for _ in range(len(samples))]

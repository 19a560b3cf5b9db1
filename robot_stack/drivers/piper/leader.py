"""A leader arm on an adapter of its own. Nothing is ever sent to it."""

import numpy as np

from robot_stack.core.clock import Clock
from robot_stack.core.errors import RobotStackError
from robot_stack.core.types import Joints
from robot_stack.drivers.piper import ids
from robot_stack.drivers.piper.can_link import CanLink
from robot_stack.drivers.piper.decoder import FrameDecoder
from robot_stack.drivers.piper.port import Port
from robot_stack.robot.config.arm import Angles


class Leader:
    def __init__(self, port: Port, clock: Clock, offset_rad: Angles) -> None:
        self._offset = np.append(offset_rad, 0)
        self.link = CanLink(port, clock)
        self._decoder = FrameDecoder(self.link)
        self._pose: Joints | None = None

    def target(self) -> Joints | None:
        """Returns the leader's latest pose, which stays valid because a leader at rest sends nothing.

        Returns None until the leader first moves, and while its adapter is failing. The gripper's width
        is NaN until the leader first reports its trigger.
        """
        _, targets = self._decoder.read()
        if ids.JOINTS[0] in self._decoder.stamps_ns:
            raise RobotStackError(
                f"A follower is sending on {self.link.name}, the leader's interface; swap the two adapters' "
                "names, or configure that arm as a leader."
            )
        if self.link.error:
            self._pose = None
        elif targets:
            self._pose = targets[-1].position + self._offset
        return self._pose

    def close(self) -> None:
        self.link.close()

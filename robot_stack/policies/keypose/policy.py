"""The keypose policy."""

from collections.abc import Sequence

import numpy as np
import torch

from robot_stack.core.types import Joints
from robot_stack.datasets.manifest import Manifest
from robot_stack.datasets.observations import Observation
from robot_stack.datasets.steps import chunks_of
from robot_stack.policies.instructions import embed_instruction
from robot_stack.policies.keypose.locator import Locator, as_input
from robot_stack.policies.keypose.motion import Trajectory, plan
from robot_stack.robot.grasp import CLOSING_M
from robot_stack.robot.kinematics import GRIPPER_OPEN_M, Chain

_SPARE_S = 1.0
"""A chunk lasts this much longer than the time until the next request."""
_DEFINITE_YAW = 0.5
"""A shorter yaw vector means that the object looks the same from every side."""


class KeyposePolicy:
    """Plans the whole motion from the first observation after a reset. It does not look again."""

    def __init__(self, locator: Locator, demos: Sequence[Trajectory], arm: Chain, manifest: Manifest) -> None:
        self.manifest = manifest
        self._locator, self._demos, self._arm = locator, demos, arm
        self._plan: Trajectory | None = None

    def reset(self) -> None:
        self._plan = None

    def infer(self, observation: Observation) -> Joints:
        """The rest of the plan, from the point that is nearest to the arm's state."""
        self._plan = self._plan or self._make_plan(observation)
        row = self._plan.row_nearest(observation.state)
        horizon = self.manifest.replan_steps + round(_SPARE_S * self.manifest.rate_hz)
        return np.asarray(chunks_of(self._plan.actions, horizon, np.array([row]))[0])

    def _make_plan(self, observation: Observation) -> Trajectory:
        """If the arm cannot reach what was found, or holds something already, it stays where it is."""
        image = torch.tensor(observation.images[self.manifest.image_slots[0]])
        text = embed_instruction(observation.instruction)
        (points_m,), ((yaw, _),) = self._locator.locate(as_input(image[None]), text[None])
        yaw_rad = float(torch.atan2(yaw[1], yaw[0])) / 2 if yaw.norm() > _DEFINITE_YAW else None
        found = plan(self._arm, self._demos, points_m.double().numpy(), yaw_rad)
        found = found and found.joined_from(observation.state, self.manifest.rate_hz)
        return found or _standing_still(observation.state)


def _standing_still(state: Joints) -> Trajectory:
    """A gripper that was sent its measured width would loosen its grip, so a closed one is sent zero."""
    action = np.append(state[:6], state[6] * (state[6] > GRIPPER_OPEN_M - CLOSING_M))
    return Trajectory(state[None], action[None], 0, 0)

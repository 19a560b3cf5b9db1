"""The moments of a demo's approach that a policy is shown."""

from dataclasses import dataclass

import numpy as np

from robot_stack.analysis.probe.swaps import Input
from robot_stack.core.types import Joints
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.manifest import Manifest
from robot_stack.datasets.steps import MAIN_IMAGE, Observation, align, build_observation
from robot_stack.datasets.trim import active_steps
from robot_stack.robot.grasp import is_closed

SHARES = (0, 1 / 6, 1 / 3, 1 / 2)
"""Of the approach. Later, the joints give the target away, and a policy needs neither words nor view."""


@dataclass(frozen=True)
class Moment:
    demo: EpisodeFile
    state: Joints
    frame_stamp_ns: int
    until_grasp_s: float

    def observation(self, shown: Input, manifest: Manifest) -> Observation:
        nearest = np.abs(self.demo.frame_stamps_ns(shown.camera) - self.frame_stamp_ns).argmin()
        (image,) = self.demo.images(shown.camera, [int(nearest)])
        return build_observation(
            {MAIN_IMAGE: image}, self.state, shown.instruction, manifest.image_size, manifest.resize
        )


def moments_of(demo: EpisodeFile, rate_hz: float) -> list[Moment]:
    """The approach runs from the first motion until the gripper first closes. With none, this is empty."""
    steps = align(demo, rate_hz, demo.info.camera)
    widths = steps.actions[:, 6]
    closed = np.flatnonzero(is_closed(widths))
    if not len(closed):
        return []
    approach = range(active_steps(steps.states, steps.actions, rate_hz).start, int(closed[0]))
    if len(approach) < len(SHARES):
        return []
    stamps_ns = demo.frame_stamps_ns(demo.info.camera)[steps.frame_rows]
    rows = (approach[round(share * len(approach))] for share in SHARES)
    return [
        Moment(demo, steps.states[row], int(stamps_ns[row]), (approach.stop - row) / rate_hz) for row in rows
    ]

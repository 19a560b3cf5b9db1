"""Chooses the moments of a demo, before its grasp, at which a policy is probed."""

from dataclasses import dataclass

import numpy as np

from robot_stack.analysis.probe.swaps import ProbeInput
from robot_stack.core.types import Joints
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.manifest import Manifest
from robot_stack.datasets.steps import MAIN_IMAGE, Observation, active_steps, align, build_observation
from robot_stack.robot.grasp import grasp_row

APPROACH_SHARES = (0, 1 / 6, 1 / 3, 1 / 2)
"""The moments, as shares of the approach. Later, the joint state alone gives the target away."""


@dataclass(frozen=True)
class Moment:
    demo: EpisodeFile
    state: Joints
    frame_stamp_ns: int
    until_grasp_s: float

    def observation(self, inputs: ProbeInput, manifest: Manifest) -> Observation:
        nearest = np.abs(self.demo.frame_stamps_ns(inputs.camera) - self.frame_stamp_ns).argmin()
        image = self.demo.image(inputs.camera, int(nearest))
        return build_observation(
            {MAIN_IMAGE: image}, self.state, inputs.instruction, manifest.image_size, manifest.resize
        )


def moments_of(demo: EpisodeFile, rate_hz: float) -> list[Moment]:
    """The approach runs from the first motion until the gripper first closes. With none, this gives []."""
    steps = align(demo, rate_hz, demo.info.camera)
    grasp = grasp_row(steps.actions[:, demo.info.joints.grippers[0]])
    if grasp is None:
        return []
    approach = range(active_steps(steps.states, steps.actions, rate_hz, demo.info.joints).start, grasp)
    if len(approach) < len(APPROACH_SHARES):
        return []
    stamps_ns = demo.frame_stamps_ns(demo.info.camera)[steps.frame_rows]
    rows = (approach[round(share * len(approach))] for share in APPROACH_SHARES)
    return [
        Moment(demo, steps.states[row], int(stamps_ns[row]), (approach.stop - row) / rate_hz) for row in rows
    ]

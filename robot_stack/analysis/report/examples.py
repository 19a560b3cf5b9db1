"""Picks one trial that took the shortcut and one that succeeded, and gets their images."""

from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from robot_stack.analysis.metrics.trials import TrialEpisode
from robot_stack.core import extras
from robot_stack.core.clock import to_ns
from robot_stack.core.errors import RobotStackError
from robot_stack.core.types import Image, Integers
from robot_stack.datasets.measurements import latest_rows
from robot_stack.robot.calibration import look_at
from robot_stack.robot.messages import Snapshot

_STRIP_FRAMES = 4
_LIFT_NS = to_ns(0.8)
"""The close-up is taken this long after the gripper closes, when it has lifted the object."""
_CLOSE_UP_CAMERA = look_at((1.15, -0.16, 0.55), (0.25, 0.0, 0.165), fov_deg=36, width=880, height=660)


@dataclass(frozen=True)
class Example:
    title: str
    source: TrialEpisode
    close_up: Image
    strip: list[Image]
    """Evenly spaced frames from the camera that the policy saw."""

    @property
    def is_shortcut(self) -> bool:
        return self.source.attempt.score == 1


def find_examples(trials: Sequence[TrialEpisode], blind: Collection[str]) -> list[Example]:
    """It prefers two trials of one scene, and the success of a policy that is not `blind`."""
    trials = [each for each in trials if not each.trial.held_out_instruction]
    shortcuts = [each for each in trials if each.trial.ood and each.attempt.score == 1]
    scenes = {each.episode.info.slot for each in shortcuts}
    success = max(
        (each for each in trials if each.succeeded and each.attempt.score in (0, None)),
        key=lambda each: (each.trial.ood, each.trial.policy not in blind, each.episode.info.slot in scenes),
        default=None,
    )
    slot = success.episode.info.slot if success else None
    shortcut = max(
        shortcuts, key=lambda each: (not each.succeeded, each.episode.info.slot == slot), default=None
    )
    examples = []
    if shortcut:
        decoy = shortcut.trial.decoy
        examples.append(
            _example(shortcut, f"goes for the {decoy}" if shortcut.scene else f"tries the task {decoy}")
        )
    if success:
        examples.append(
            _example(success, f"takes the {success.scene.target}" if success.scene else "does as told")
        )
    return examples


def _example(source: TrialEpisode, behaviour: str) -> Example:
    title = f"{source.trial.policy} {behaviour.replace('_', ' ')}"
    episode, row = source.episode, source.attempt.row
    states, camera = episode.states(), episode.info.camera
    moment_ns = states.stamps_ns[-1] if row is None else states.stamps_ns[row] + _LIFT_NS
    stamps = episode.frame_stamps_ns(camera)
    rows = np.linspace(0, len(stamps) - 1, _STRIP_FRAMES).round().astype(int)
    *strip, recorded = episode.images(camera, [*rows, int(latest_rows(stamps, moment_ns))])
    close_up = _redraw(source, moment_ns)
    return Example(title, source, recorded if close_up is None else close_up, strip)


def _redraw(source: TrialEpisode, moment_ns: int) -> Image | None:
    """Renders the recorded moment with shadows. It gives None for a real trial, or with no simulator."""
    episode = source.episode
    if not (source.scene and episode.has_objects and extras.installed("sim")):
        return None
    from robot_stack.drivers.mujoco.camera import Renderer

    try:
        with closing(Renderer(_CLOSE_UP_CAMERA, episode.info.kinematics, fine=True)) as renderer:
            return renderer.draw(*snapshots_of(source, np.array([moment_ns])))
    except RobotStackError:
        return None


def snapshots_of(source: TrialEpisode, moments_ns: Integers) -> list[Snapshot]:
    """The simulator at these moments of a simulated trial, as the trial recorded it."""
    scene, states, objects = source.scene, source.episode.states(), source.episode.objects()
    assert scene is not None
    joints = states.values[latest_rows(states.stamps_ns, moments_ns)].tolist()
    poses = objects.values[latest_rows(objects.stamps_ns, moments_ns)].tolist()
    return [
        Snapshot(joints=arm, objects=dict(zip(scene.objects, places, strict=True)), scene=scene)
        for arm, places in zip(joints, poses, strict=True)
    ]

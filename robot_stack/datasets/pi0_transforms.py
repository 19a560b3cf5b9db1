"""The transforms of π0 and π0.5: their image keys, gripper scale, delta actions and normalisation."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import Field

from robot_stack.core.errors import InputError
from robot_stack.core.records import Record, parse_record
from robot_stack.core.types import Floats, Joints
from robot_stack.datasets.steps import chunks_of
from robot_stack.robot.joints import PIPER_JOINTS, JointLayout

KIND = "pi0"
STATS_FILE = "norm_stats.json"
HORIZON = 50
IMAGE_SIZE = 224
IMAGE_KEYS = ("base_0_rgb", "left_wrist_0_rgb", "right_wrist_0_rgb")

_EPSILON = 1e-6
_STROKES_M = (0.07, 0.1)
_MAX_STATS_BYTES = 2**20
_MIN_STD = 0.01
"""A column that varies less is nearly constant. In radians, or in shares of the gripper's stroke."""
_MIN_QUANTILE_SPAN = 0.04
"""From the 1% to the 99% quantile. A bell curve with a standard deviation of `_MIN_STD` spans 0.047."""


def pi0_image_keys(slots: Iterable[str]) -> dict[str, str]:
    """π0's key for each image slot, in the order in which the model takes them. It masks the keys left over.

    The first slot is the base image. The others fill the left wrist and then the right, unless their names
    say which side they are on.
    """
    base, *wrists = slots
    if len(wrists) > 2:
        raise InputError(
            f"π0 takes three images at most, and these demos have {', '.join([base, *wrists])}; "
            "list up to three under `images` in study.yaml."
        )
    wrists.sort(key=lambda slot: ("right" in slot.lower()) - ("left" in slot.lower()))
    is_right_only = len(wrists) == 1 and "right" in wrists[0].lower()
    return dict(zip([base, *wrists], IMAGE_KEYS[::2] if is_right_only else IMAGE_KEYS, strict=False))


def stroke_of(widths_m: Floats) -> float:
    """The stroke of the PIPER gripper, 70 or 100 mm, that these widths were recorded with."""
    return _STROKES_M[int(widths_m.max() > _STROKES_M[0] + 0.005)]


def replan_steps(rate_hz: float, horizon: int) -> int:
    """The steps between two requests: half a second as in π0's paper, but at most half a chunk."""
    return max(1, min(round(rate_hz / 2), horizon // 2))


def scale_gripper(values: Joints, joints: JointLayout, stroke_m: float) -> Floats:
    """Converts gripper widths to π0's scale, which is 0 when open and 1 when closed."""
    scaled = values * 1.0
    scaled[..., joints.grippers] = 1 - values[..., joints.grippers] / stroke_m
    return scaled


def to_deltas(chunks: Joints, states: Joints, joints: JointLayout, stroke_m: float) -> Floats:
    """Makes joint angles relative to the state at the chunk's start. Grippers stay absolute."""
    deltas = scale_gripper(chunks, joints, stroke_m)
    deltas[..., joints.arm] -= states[..., None, joints.arm]
    return deltas


class ColumnStats(Record):
    mean: tuple[float, ...]
    std: tuple[float, ...]
    q01: tuple[float, ...] | None = None
    q99: tuple[float, ...] | None = None

    @classmethod
    def of(cls, values: Floats) -> "ColumnStats":
        """The quantiles are exact, whereas openpi reads them from a histogram of 5,000 bins."""
        rows = values.reshape(-1, values.shape[-1])
        q01, q99 = np.quantile(rows, (0.01, 0.99), axis=0, method="inverted_cdf").tolist()
        return cls(mean=rows.mean(axis=0).tolist(), std=rows.std(axis=0).tolist(), q01=q01, q99=q99)

    def normalise(self, values: Floats, quantiles: bool = False) -> Floats:
        """To a mean of 0 and a deviation of 1, or with `quantiles` so that 1% to 99% spans [-1, 1]."""
        origin, unit = self._scale(values.shape[-1], quantiles)
        return (values - origin) / unit - (1 if quantiles else 0)

    def unnormalise(self, values: Floats, quantiles: bool = False) -> Floats:
        origin, unit = self._scale(values.shape[-1], quantiles)
        return (values + (1 if quantiles else 0)) * unit + origin

    def _scale(self, width: int, quantiles: bool) -> tuple[Floats, Floats]:
        """Cut to `width`, because openpi may pad its statistics to the model's width."""
        if not quantiles:
            return np.array(self.mean[:width]), np.add(self.std[:width], _EPSILON)
        low, high = (np.array(each)[:width] for each in (self.q01, self.q99))
        return low, (high - low + _EPSILON) / 2


class NormStats(Record):
    """The contents of openpi's `norm_stats.json`. The file does not name its `joints`."""

    state: ColumnStats
    actions: ColumnStats
    joints: JointLayout = Field(default=PIPER_JOINTS, exclude=True)

    @classmethod
    def of(
        cls,
        episodes: Sequence[tuple[Joints, Joints]],
        horizon: int,
        stroke_m: float,
        joints: JointLayout = PIPER_JOINTS,
    ) -> "NormStats":
        """Takes each episode's states and actions. As in openpi, actions count as whole chunks of deltas."""
        states = np.concatenate([scale_gripper(states, joints, stroke_m) for states, _ in episodes])
        deltas = [to_deltas(chunks_of(actions, horizon), at, joints, stroke_m) for at, actions in episodes]
        return cls(state=ColumnStats.of(states), actions=ColumnStats.of(np.vstack(deltas)), joints=joints)

    @classmethod
    def read(cls, path: Path, joints: JointLayout = PIPER_JOINTS) -> "NormStats":
        if not path.is_file() or path.stat().st_size > _MAX_STATS_BYTES:
            raise InputError(f"{path} is missing or too large; copy the statistics that it was trained with.")
        stats, width = parse_record(_StatsFile, path.read_bytes(), path).norm_stats, len(joints)
        for name, each in (("state", stats.state), ("actions", stats.actions)):
            if min(len(each.mean), len(each.std)) < width or any(each.std[width:]) or min(each.std) < 0:
                raise InputError(f"{path}: {name!r} does not describe {width} joints; use this policy's own.")
        return stats.model_copy(update={"joints": joints})

    def to_json(self) -> bytes:
        return json.dumps({"norm_stats": self.model_dump()}, indent=2).encode() + b"\n"

    @property
    def has_quantiles(self) -> bool:
        ends = (end for each in (self.state, self.actions) for end in (each.q01, each.q99))
        return all(len(end or ()) >= len(self.joints) for end in ends)

    @property
    def nearly_constant(self) -> list[str]:
        """The columns that vary so little that normalising them would amplify their noise."""
        columns = zip(self.joints.names, self.state.std, self.actions.std, strict=False)
        return [name for name, *stds in columns if min(stds) < _MIN_STD]

    @property
    def narrow_quantiles(self) -> list[str]:
        """The columns whose rare values become huge when 1% to 99% is scaled to [-1, 1], as π0.5 does."""
        spans = [
            np.subtract(each.q99, each.q01) for each in (self.state, self.actions) if each.q01 and each.q99
        ]
        columns = zip(self.joints.names, *spans, strict=False)
        return [name for name, *each in columns if min(each, default=np.inf) < _MIN_QUANTILE_SPAN]


class _StatsFile(Record):
    norm_stats: NormStats


@dataclass(frozen=True)
class Pi0Transforms:
    """Converts between joint values and the model's normalised ones. It does not pad to the model's width."""

    stats: NormStats
    stroke_m: float
    quantiles: bool = False

    def state_in(self, states: Joints) -> Floats:
        scaled = scale_gripper(states, self.stats.joints, self.stroke_m)
        return self.stats.state.normalise(scaled, self.quantiles)

    def actions_in(self, chunks: Joints, states: Joints) -> Floats:
        deltas = to_deltas(chunks, states, self.stats.joints, self.stroke_m)
        return self.stats.actions.normalise(deltas, self.quantiles)

    def actions_out(self, chunk: Floats, state: Joints) -> Joints:
        actions, joints = self.stats.actions.unnormalise(chunk, self.quantiles), self.stats.joints
        actions[:, joints.arm] += state[joints.arm]
        actions[:, joints.grippers] = (1 - actions[:, joints.grippers]) * self.stroke_m
        return actions

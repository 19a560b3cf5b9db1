"""Between our joints and π0's numbers: its gripper scale, delta actions and normalisation."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from robot_stack.core.errors import InputError
from robot_stack.core.records import Record, parse_record
from robot_stack.core.types import Floats, Joints
from robot_stack.robot.kinematics import JOINT_NAMES

KIND = "pi0"
STATS_FILE = "norm_stats.json"
HORIZON = 50
IMAGE_SIZE = 224

_EPSILON = 1e-6
_STROKES_M = (0.07, 0.1)
_MAX_STATS_BYTES = 2**20
_STILL = 0.01
"""A standard deviation, in radians or in shares of the gripper's stroke."""


def stroke_of(widths_m: Floats) -> float:
    """Which of the PIPER's two grippers gave these widths."""
    return _STROKES_M[int(widths_m.max() > _STROKES_M[0] + 0.005)]


def replan_steps(rate_hz: float, horizon: int) -> int:
    """Half a second, as in π0's paper, and at most half of a chunk."""
    return max(1, min(round(rate_hz / 2), horizon // 2))


def scale_gripper(joints: Joints, stroke_m: float) -> Floats:
    """π0's gripper is 0 when open and 1 when closed."""
    return np.concatenate([joints[..., :6], 1 - joints[..., 6:] / stroke_m], axis=-1)


def chunks_of(actions: Joints, horizon: int) -> Joints:
    """(n, horizon, 7): what follows each step of one episode. Past its end, the last action repeats."""
    ahead = np.arange(len(actions))[:, None] + np.arange(horizon)
    return np.asarray(actions[np.minimum(ahead, len(actions) - 1)])


def to_deltas(chunks: Joints, states: Joints, stroke_m: float) -> Floats:
    """Joints count from the state at the chunk's start. The gripper stays absolute."""
    deltas = scale_gripper(chunks, stroke_m)
    deltas[..., :6] -= states[..., None, :6]
    return deltas


class ColumnStats(Record):
    mean: tuple[float, ...]
    std: tuple[float, ...]
    q01: tuple[float, ...] | None = None
    q99: tuple[float, ...] | None = None

    @classmethod
    def of(cls, values: Floats) -> "ColumnStats":
        """openpi reads its quantiles off a histogram of 5,000 bins. These are exact."""
        rows = values.reshape(-1, values.shape[-1])
        q01, q99 = np.quantile(rows, (0.01, 0.99), axis=0, method="inverted_cdf").tolist()
        return cls(mean=rows.mean(axis=0).tolist(), std=rows.std(axis=0).tolist(), q01=q01, q99=q99)

    def normalise(self, values: Floats) -> Floats:
        return np.asarray((values - self.mean[:7]) / np.add(self.std[:7], _EPSILON))

    def restore(self, values: Floats) -> Floats:
        return np.asarray(values * np.add(self.std[:7], _EPSILON) + self.mean[:7])


class NormStats(Record):
    state: ColumnStats
    actions: ColumnStats

    @classmethod
    def of(cls, episodes: Sequence[tuple[Joints, Joints]], horizon: int, stroke_m: float) -> "NormStats":
        """From each episode's states and actions. As in openpi: after the delta step, over whole chunks."""
        states = np.concatenate([scale_gripper(states, stroke_m) for states, _ in episodes])
        deltas = [to_deltas(chunks_of(actions, horizon), states, stroke_m) for states, actions in episodes]
        return cls(state=ColumnStats.of(states), actions=ColumnStats.of(np.concatenate(deltas)))

    @classmethod
    def read(cls, path: Path) -> "NormStats":
        if not path.is_file() or path.stat().st_size > _MAX_STATS_BYTES:
            raise InputError(f"{path} is missing or too large; copy the statistics that it was trained with.")
        stats = parse_record(_StatsFile, path.read_bytes(), path).norm_stats
        for name, spread in stats:
            if min(len(spread.mean), len(spread.std)) < 7 or any(spread.std[7:]) or min(spread.std) < 0:
                raise InputError(
                    f"{path}: {name!r} is not of six joints and a gripper; use this policy's own."
                )
        return stats

    def to_json(self) -> bytes:
        return json.dumps({"norm_stats": self.model_dump()}, indent=2).encode() + b"\n"

    @property
    def nearly_constant(self) -> list[str]:
        """The columns whose noise normalising would blow up."""
        smallest = np.minimum(self.state.std[:7], self.actions.std[:7])
        return [name for name, std in zip(JOINT_NAMES, smallest, strict=True) if std < _STILL]


class _StatsFile(Record):
    norm_stats: NormStats


@dataclass(frozen=True)
class Pi0Transforms:
    """All arrays here have seven columns. Padding to the model's 32 is the model's business."""

    stats: NormStats
    stroke_m: float

    def state_in(self, states: Joints) -> Floats:
        return self.stats.state.normalise(scale_gripper(states, self.stroke_m))

    def actions_in(self, chunks: Joints, states: Joints) -> Floats:
        return self.stats.actions.normalise(to_deltas(chunks, states, self.stroke_m))

    def actions_out(self, chunk: Floats, state: Joints) -> Joints:
        deltas = self.stats.actions.restore(chunk)
        return np.column_stack([deltas[:, :6] + state[:6], (1 - deltas[:, 6]) * self.stroke_m])

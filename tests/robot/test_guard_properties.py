"""Random commands and faults on each model, through the controller, the driver and the SDK to the bus."""

import math

import numpy as np
import pytest
from bench import PERIOD_S, Bench, emulated

from robot_stack.drivers.piper import ids
from robot_stack.robot.firmware import zero_offset
from robot_stack.robot.models import MODELS

pytestmark = pytest.mark.heavy

COUNT_RAD = math.radians(0.001)
FIRMWARE = "S-V1.5-8"
"""Its joint zeros are not ours, so the limits have to hold across that conversion too."""
FAULTS = ("cable_pulled", "collision", "motor_hot", "arm_blocked", "leader_appears", "motors_off")
WILD = (np.nan, np.inf, -np.inf, 1e300, -20, 20, 0)


def narrow_limits(model):
    """Close around home, so that random targets run into each of them. The park pose is inside too."""
    x, _, z = model.tool_pose(model.home)[:3, 3]
    return {
        "model": model.name,
        "home_rad": model.home_rad,
        "park_rad": model.park_rad,
        "lower_rad": np.maximum(np.minimum(model.home[:6] - 0.5, model.park_rad), model.lower_rad).tolist(),
        "upper_rad": np.minimum(np.maximum(model.home[:6] + 0.5, model.park_rad), model.upper_rad).tolist(),
        "workspace_min_m": [0, -0.15, -0.5],
        "workspace_max_m": [x + 0.08, 0.15, z + 0.15],
        "table_height_m": 0.08,
        "max_opening_m": 0.06,
    }


def random_target(rng, model):
    """Mostly near home or past a limit. Otherwise nothing, nonsense, or a wrong number of joints."""
    near = np.append(
        model.home[:6] + rng.uniform(-0.8, 0.8, 6) * (rng.random(6) < 0.5), rng.uniform(-0.04, 0.11)
    )
    wild = np.where(rng.random(7) < 0.3, rng.choice(WILD, 7), near)
    return [near, wild, near[:6], None][rng.choice(4, p=(0.85, 0.05, 0.05, 0.05))]


def resume(bench):
    """Does what an operator would, to go on after a fault."""
    bench.until(lambda: not bench.world.state().faults and bench.execute("clear") is None)
    if bench.status.phase != "holding":
        bench.do("enable")
    assert bench.execute("follow", source="policy") is None
    bench.step(bench.joints.clip(bench.arm.limits.lower, bench.arm.limits.upper))


def outside_m(model, limits, targets):
    """How far the fingertips are outside, worked out without the guard's own workspace."""
    tips = (model.tool_pose(targets)[:, :3] @ [[0, 0], [0.03, -0.03], [0.01, 0.01], [1, 1]]).swapaxes(1, 2)
    lowest = np.maximum(limits["workspace_min_m"], (-1, -1, limits["table_height_m"]))
    return np.maximum(lowest - tips, tips - limits["workspace_max_m"]).max(axis=(1, 2)).clip(0)


class LoggingBench(Bench):
    """Keeps each setpoint from the bus, and whether it is a hold, which may be abrupt and may be anywhere."""

    def __init__(self, rig):
        super().__init__(rig)
        self.sent, self.is_hold = [], []

    def step(self, target=None, source="policy"):
        since, was_enabling = len(self.frames), self.status.phase == "enabling"
        super().step(target, source)
        is_driven = target is not None and not (self.status.fault or was_enabling)
        measured = [self.arm.limits.clamp(cycle.feedback.latest.position) for cycle in self.cycles[-2:]]
        for sent in self.targets(since) + zero_offset(FIRMWARE):
            stays = any(
                np.abs(sent - pose)[:6].max() < 2 * COUNT_RAD for pose in (*measured, *self.sent[-1:])
            )
            self.is_hold.append(stays and not is_driven)
            self.sent.append(sent)


@pytest.mark.parametrize("seed", [0])
@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_no_commands_or_faults_get_a_frame_outside_the_limits_onto_the_bus(model, seed):
    rng, limits, trips = np.random.default_rng([seed, *model.name.encode()]), narrow_limits(model), set()
    with LoggingBench(emulated(arm=limits | {"gentle_speed_rad_s": 1.0}, firmware=FIRMWARE)) as bench:
        bench.following()
        for fault in rng.permutation(FAULTS):
            for turn in range(3):
                if turn == 2:
                    bench.inject(fault, for_s=rng.uniform(0.05, 0.4))
                target = random_target(rng, model)
                for _ in range(rng.integers(10, 70)):
                    bench.step(target)
                    if bench.status.fault:
                        trips.add(bench.status.fault.blame)
                        resume(bench)
                        break

    sent, is_hold = np.array(bench.sent), np.array(bench.is_hold)
    assert len(sent) == len(bench.targets())
    assert {frame.arbitration_id for frame in bench.frames} <= ids.SENT
    assert (sent >= np.append(limits["lower_rad"], 0) - 1e-9).all()
    assert (sent <= np.append(limits["upper_rad"], limits["max_opening_m"]) + 1e-9).all()

    steps = np.diff(sent[:, :6], axis=0) * ~is_hold[1:, None]
    assert np.abs(steps).max() <= 1.5 * PERIOD_S + COUNT_RAD
    assert np.abs(np.diff(steps, axis=0))[~is_hold[2:]].max() <= 5 * PERIOD_S**2 + 2 * COUNT_RAD

    # An arm that has fallen is held where it lies. From there it may only go further in.
    outside = outside_m(model, limits, sent)
    last_hold = np.maximum.accumulate(np.where(is_hold, np.arange(len(sent)), 0))
    assert (outside <= outside[last_hold] + 1e-3).all()

    # The run was no idle one.
    assert np.count_nonzero(~is_hold) > 200
    assert trips >= {"command", "rig"}

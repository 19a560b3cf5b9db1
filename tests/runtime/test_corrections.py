"""Taking over from a policy on the emulated rig, with the real driver and SDK. Time is simulated."""

import json
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from unittest.mock import Mock, patch

import numpy as np
import pytest
from bench import PERIOD_S, AtOnce, SessionBench, emulated
from helpers import StillPolicy, collect_in_process, edit, evaluate_in_process, small_study
from standard_arm import HOME, tool_pose

from robot_stack.analysis.audit import unplanned_factors
from robot_stack.analysis.metrics.attempts import demo_paths
from robot_stack.analysis.probe.plan import plan_probe
from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.datasets.recorder import SessionContext
from robot_stack.datasets.study import Study
from robot_stack.design.cell import Cell
from robot_stack.design.suite import trial_slots
from robot_stack.drivers.rig_file import SIM_RIG
from robot_stack.robot.operator_input import OperatorInput
from robot_stack.runtime.launch.planning import plan_corrections
from robot_stack.runtime.sessions.correction import CorrectionSession
from robot_stack.runtime.sessions.correction_queue import CorrectionQueue

pytestmark = pytest.mark.heavy

LEADER = emulated(attended=True)
KEYS = emulated(attended=True, teleop={"driver": "keyboard"})
ROUNDING_RAD = np.radians(0.001)
"""The step of an angle on the bus."""


@pytest.fixture
def study(tmp_path):
    return small_study(tmp_path / "study", count=1)


class Swinging(StillPolicy):
    """Turns the base as fast as the guard allows, with a closed gripper, and reverses at each reset."""

    def __init__(self, study):
        super().__init__(study)
        self.calls, self.goal = [], np.array([-1.2, *HOME[1:6], 0])

    def reset(self):
        self.calls.append("reset")
        self.goal[0] *= -1

    def infer(self, observation):
        self.calls.append(observation.state)
        return np.tile(self.goal, (16, 1))


class Hand:
    """A leader that is wherever the test holds it."""

    def __init__(self, pose):
        self.pose = pose

    def target(self):
        return self.pose


@contextmanager
def correcting(study, rig, policy, worker=AtOnce, rollouts=1):
    """Yields a bench on which the policy has just begun to drive."""

    def begin(listener):
        context, queue = SessionContext(study, rig, "host"), CorrectionQueue(study, policy.manifest.id)
        with patch("robot_stack.runtime.sessions.correction.ThreadPoolExecutor", lambda count: worker()):
            return CorrectionSession(context, "it", policy, queue, rollouts, listener)

    with SessionBench(rig, begin) as bench:
        for question in ("enable", "move_to_start", "start"):
            bench.press("go", asked=question)
        bench.reaches("policy_driving")
        yield bench


def take_over(bench, after_s=0.5):
    bench.play(after_s)
    bench.press("take_over")
    bench.reaches("running")


def drive(bench, seconds=1.0):
    """Lowers the tool by keys. An emulated leader is moved by the script meanwhile."""
    for _ in range(round(seconds / 0.02)):
        bench.turn(OperatorInput(twist_m=np.array([0, 0, -0.001, 0, 0, 0])))


@pytest.mark.parametrize("rig", [LEADER, KEYS], ids=["leader", "keys"])
def test_takeovers_and_hand_backs_at_full_speed_keep_within_the_guards_limits(study, rig):
    policy = Swinging(study)
    with correcting(study, rig, policy) as bench:
        since, poses = len(bench.frames), []
        for key in ("take_over", "switch"):
            bench.play(0.5)
            pressed = len(bench.frames)
            bench.press(key)
            bench.reaches("running")
            switch = bench.targets(pressed)
            drive(bench, 1.6)
            bench.press("hand_back" if key == "take_over" else key)
            bench.reaches("policy_driving")
            poses.append(bench.joints)
        bench.play(0.5)
        bench.press("go")
        bench.asked("park")
        assert bench.status.fault is None
        angles = bench.targets(since)[:, :6]
    speed = np.abs(np.diff(angles, axis=0)).max() / PERIOD_S
    assert 1.4 < speed <= rig.arm.max_speed_rad_s + ROUNDING_RAD / PERIOD_S
    for frames in (1, 5):  # From one frame to the next, the bus's rounding alone can add 0.35 rad/s².
        span_s = frames * PERIOD_S
        change = angles[2 * frames :] - 2 * angles[frames:-frames] + angles[: -2 * frames]
        assert np.abs(change).max() <= rig.arm.max_acceleration_rad_s2 * span_s**2 + 2 * ROUNDING_RAD
        print(f"{np.abs(change).max() / span_s**2:.2f} rad/s² over {span_s} s")
    braking = np.ptp(switch[:, :6], axis=0).max()
    print(f"{speed:.3f} rad/s, and {braking:.3f} rad from the key to the hold")
    assert braking <= rig.arm.max_speed_rad_s**2 / (2 * rig.arm.max_acceleration_rad_s2) + 0.04
    assert np.ptp(switch[:, 6]) == 0

    firsts = [policy.calls[n + 1] for n, call in enumerate(policy.calls) if isinstance(call, str)]
    assert np.array(firsts[1:]) == pytest.approx(np.array(poses), abs=0.05)
    corrections = [each.info.correction for each in study.store.demos()]
    assert [(each.policy, each.checkpoint) for each in corrections] == [("it", "made-up")] * 2
    assert (len({each.rollout for each in corrections}), study.plan().done) == (1, 2)
    assert (study.store.trials(), list(study.paths.drafts.iterdir())) == ([], [])


def test_a_leader_elsewhere_moves_nothing_and_a_near_one_keeps_its_offset(study):
    with correcting(study, LEADER, Swinging(study)) as bench:
        bench.leader = hand = Hand(None)
        bench.play(0.5)
        bench.press("take_over")
        bench.expect("Move the leader")
        since, held = len(bench.frames), bench.targets()[-1]
        hand.pose = held + np.array([-1, 0, 0, 0, 0, 0, 0.05])
        bench.expect("joint1 +57°, close the trigger by 50 mm")
        for turn in np.arange(-1, 1, 0.02):  # It swings through the arm's pose.
            hand.pose = held + np.array([turn, 0, 0, 0, 0, 0, 0])
            bench.turn()
        hand.pose = held + np.array([0, 0, 0, 0, 0, 0, 0.05])  # This would drop what the gripper holds.
        bench.play(1)
        assert bench.sequencer.prompt().stage == "taking_over"
        hand.pose = held + np.array([0.2, 0.2, -0.2, 0, 0, 0, 0])
        bench.reaches("running")
        bench.play(1)
        assert np.ptp(bench.targets(since), axis=0).max() <= ROUNDING_RAD
        hand.pose = hand.pose + np.array([0.03, 0, 0, 0, 0, 0, 0])
        bench.play(0.5)
        assert bench.targets()[-1] - held == pytest.approx([0.03, 0, 0, 0, 0, 0, 0], abs=1e-3)
        bench.press("keep")
        bench.expect("Kept")
    (entry,) = study.store.kept()
    assert entry.recorded.duration_s < 0.9  # The second of hesitation is not in it.
    assert [flaw for flaw in entry.recorded.flaws if "frozen" not in flaw] == []


def test_a_chunk_that_was_asked_for_before_a_takeover_is_never_executed(study):
    waiting = []

    class Late(Executor):
        def submit(self, function):
            waiting.append(Future())
            return waiting[-1]

    with correcting(study, KEYS, StillPolicy(study), Late) as bench:
        since = len(bench.frames)
        take_over(bench)
        assert "stays yours" in bench.sequencer.press("switch")
        bench.play(1)
        bench.press("hand_back")
        bench.expect("no correction to save")
        bench.reaches("policy_driving")
        waiting[0].set_result(np.tile(HOME + np.array([0.5, 0, 0, 0, 0, 0, 0]), (100, 1)))
        bench.play(1)
        assert (len(waiting), np.ptp(bench.targets(since), axis=0).max() <= ROUNDING_RAD) == (2, True)
    assert (study.store.kept(), list(study.paths.root.rglob("*.h5"))) == ([], [])


def test_a_policy_that_trips_the_guard_loses_no_correction_and_a_stop_sets_one_aside(study):
    policy = Swinging(study)
    with correcting(study, KEYS, policy, rollouts=2) as bench:
        take_over(bench)
        drive(bench)
        policy.goal[1] = 9
        bench.press("hand_back")
        bench.expect("past its limit")
        policy.goal[1] = HOME[1]
        for question in ("clear_fault", "move_to_start", "start"):
            bench.press("go", asked=question)
        bench.reaches("policy_driving")
        take_over(bench)
        drive(bench, 0.5)
        bench.press("stop")
        bench.asked("park")
    (kept,), (aside,) = study.store.demos(), study.store.catalogue(study.paths.set_aside).entries
    assert (kept.info.measurements.trip, "operator stopped" in aside.reason) == (None, True)
    assert not study.paths.voided.exists()


def test_a_server_that_fails_at_a_hand_back_loses_no_correction(study):
    policy = Swinging(study)
    with correcting(study, KEYS, policy) as bench:
        take_over(bench)
        drive(bench, 1.2)
        policy.infer = Mock(side_effect=RobotStackError("The server is gone."))
        bench.press("hand_back")
        with pytest.raises(RobotStackError, match="is gone"):
            bench.play(3)
    assert len(study.store.kept()) == 1


def test_a_correction_is_exported_and_trained_on_without_the_policys_actions_or_an_idle_end(
    study, cli, tmp_path
):
    from robot_stack.policies.small.train_config import TrainConfig
    from robot_stack.policies.small.training import Examples

    with correcting(study, KEYS, Swinging(study)) as bench:
        take_over(bench)
        drive(bench)
        bench.play(2)
        bench.press("hand_back")
        bench.play(1)
    (demo,) = study.store.demos()
    path = np.array([tool_pose(each)[:3, 3] for each in demo.commands().values])
    assert np.ptp(path, axis=0) == pytest.approx([0, 0, 0.05], abs=0.003)
    assert 10 <= len(Examples.of([demo], 10, TrainConfig()).chunks) <= 19
    cli("export", study.root, tmp_path / "out", "--format", "aloha")
    (exported,) = json.loads((tmp_path / "out/export.json").read_text())["episodes"]
    assert (exported["source"], exported["tags"]) == (demo.info.id, demo.info.tags)
    assert 10 <= np.diff(exported["trim"]) <= 19
    assert cli("import", tmp_path / "out", tmp_path / "back").status == 0
    assert Study.open(tmp_path / "back").store.demos()[0].info.correction == demo.info.correction

    assert demo_paths(study) == {}
    with pytest.raises(InputError, match="no demos to probe"):
        plan_probe(study.store)
    factors = unplanned_factors.of_entries([each.recorded for each in study.store.kept()], 2)
    assert unplanned_factors.START not in [each.name for each in factors]


def test_cells_with_failed_trials_come_first_and_held_out_ones_never(tmp_path):
    study = small_study(tmp_path / "study", count=1, trial_limit_s=0.2)
    collect_in_process(study, 1)
    (first, second), (swapped, held_out) = study.spec.base_cells, study.spec.held_out_cells
    study = edit(study, suites=["swapped"], held_out=[dict(held_out)], trials_per_cell=2)
    evaluate_in_process(study, it=StillPolicy(study))
    queue = CorrectionQueue(study, "made-up")
    slots = [queue.next_slot() for _ in range(6)]
    assert [slot.cell for slot in slots] == [swapped, swapped, first, second, first, second]
    assert slots[2].index == 1
    failing, protected, caution = queue.notes("it")
    assert (f"2 at {swapped}" in failing, str(held_out) in protected, "OOD" in caution) == (True,) * 3
    trial_scenes = list(map(study.spec.trial_scene, trial_slots(study.spec)))
    assert not any(study.spec.demo_scene(slot) in trial_scenes for slot in slots)
    assert CorrectionQueue(study, "another").next_slot().cell == first
    with pytest.raises(InputError, match="held-out cells are protected"):
        CorrectionQueue(study, "made-up", [held_out])
    with pytest.raises(InputError, match="sponge"):
        CorrectionQueue(study, "made-up", [Cell({"object": "spunge"})])


def test_a_leader_on_the_shared_bus_is_refused_with_the_reason(study):
    rig = emulated(teleop={"driver": "shared_leader", "firmware": "S-V1.5-8"})
    with pytest.raises(InputError, match="drives it directly"):
        plan_corrections(study, rig, "it=ws://127.0.0.1:1", rollouts=1)
    with pytest.raises(InputError, match="no checkpoint 'it'"):
        plan_corrections(study, SIM_RIG, "it", rollouts=1)

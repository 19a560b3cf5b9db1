"""Sessions on the emulated rig, as an operator at a physical one would run them. Time is simulated."""

import threading
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from unittest.mock import patch

import numpy as np
import pytest
from bench import Stage, emulated
from helpers import FIXTURE, StillPolicy, edit, obedient_and_contrary, small_study

from robot_stack.analysis.report.writer import write_report
from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.datasets.recorder import SessionContext
from robot_stack.datasets.study import Study
from robot_stack.drivers.piper import ids
from robot_stack.robot.config.arm import PARK
from robot_stack.robot.config.measured import HandEye, Measured
from robot_stack.robot.kinematics import HOME, tool_pose
from robot_stack.robot.operator_input import OperatorInput
from robot_stack.runtime.sessions.collection import CollectionSession
from robot_stack.runtime.sessions.evaluation import EvaluationSession
from robot_stack.runtime.sessions.replay import ReplaySession, check_replayable

ATTENDED = emulated(attended=True)


@pytest.fixture
def study(tmp_path):
    return small_study(tmp_path / "study", count=1)


def collecting(study, rig=ATTENDED, *, auto=False, count=None):
    def begin(listener):
        return CollectionSession(
            SessionContext(study, rig, "host"), auto=auto, count=count, listener=listener
        )

    return Stage(rig, begin, views=study.views, auto=auto)


class AtOnce(Executor):
    """A thread would race with the simulated clock."""

    def submit(self, function, *arguments):
        future = Future()
        future.set_result(function(*arguments))
        return future


def evaluating(study, policy, rig=ATTENDED, worker=AtOnce):
    policies = policy if isinstance(policy, dict) else {"it": policy}

    def begin(listener):
        with patch("robot_stack.runtime.sessions.evaluation.ThreadPoolExecutor", lambda count: worker()):
            return EvaluationSession(SessionContext(study, rig, "host"), policies, listener)

    return Stage(rig, begin, auto=not rig.is_attended, source="policy")


def start_take(stage):
    stage.press("go", after="Enter to start")
    stage.expect("Recording.")


def start_trial(stage):
    stage.press("go", after="moves the arm to its start")
    stage.press("go", after="Enter to start")
    stage.expect("Running.")


def test_nothing_moves_unasked_and_a_kept_take_is_the_operators_success(study):
    with collecting(study, count=1) as stage:
        stage.play(1)
        assert not {frame.arbitration_id for frame in stage.frames} & (ids.COMMANDS | {ids.ENABLE})
        stage.press("go", after="enable the arm")
        stage.press("go")  # Typed ahead, it answers nothing.
        briefing = stage.expect("Enter to start")
        stage.play(1)
        assert stage.joints[:6] == pytest.approx(PARK, abs=0.01)
        stage.press("go")
        stage.expect("Recording.")
        assert stage.joints == pytest.approx(HOME, abs=0.06)
        stage.press("go", after="script has ended")
        stage.expect("camera left was frozen")  # These cameras draw only when asked to.
        stage.press("go", after="keep it all the same")
        stage.press("park", after="p parks it")
        stage.finish()
        assert stage.joints[:6] == pytest.approx(PARK, abs=0.01)
    assert "put the tissue bag on the plate" in briefing
    assert "tissue_bag at (29, 12)" in briefing
    (episode,) = study.store.demos()
    assert (episode.info.outcome, episode.has_objects, episode.info.calibration) == ("success", False, {})
    assert episode.info.views == {"left": 1, "right": 1}


@pytest.mark.parametrize(
    ("fault", "cause"), [("camera_stalled", "the camera left sent no image"), ("collision", "a collision")]
)
def test_a_fault_sets_the_episode_aside_and_waits_for_the_operator(study, fault, cause):
    with collecting(study) as stage:
        stage.press("go", after="enable the arm")
        start_take(stage)
        stage.play(0.5)
        stage.inject(fault, for_s=1, camera="left")
        due_s = 1 / 15 if fault == "camera_stalled" else 0  # Until the next frame is due, nothing is amiss.
        assert stage.play_until(lambda: stage.status.fault) <= due_s + 0.2
        stage.expect(cause)
        stage.expect("clear the fault")
        stage.play(1.3)
        where = stage.joints
        stage.play(2)
        assert stage.joints == pytest.approx(where, abs=1e-3)
        stage.press("go")
        assert "Take 1 of 2" in stage.expect("Enter to start")
    assert (study.store.demos(), list(study.paths.drafts.iterdir())) == ([], [])
    (aside,) = study.store.catalogue(study.paths.set_aside).entries
    assert (cause in aside.reason, cause in aside.recorded.flaws[0]) == (True, True)


def test_an_episode_that_was_kept_survives_a_stop_in_the_same_instant(study):
    with collecting(study) as stage:
        stage.press("go", after="enable the arm")
        start_take(stage)
        stage.play(1)
        stage.press("keep")
    assert len(study.store.demos()) == 1


@pytest.mark.parametrize("change", ["swapped", "bumped"])
def test_a_changed_view_holds_up_the_episode_and_moved_objects_do_not(study, change):
    with collecting(study) as stage:
        stage.press("go", after="enable the arm")
        for _ in range(2):
            stage.expect("Enter to start")
            stage.play(0.1)
            stage.look()  # Each attempt has the objects and the arm somewhere else.
            stage.press("go")
            stage.expect("Recording.")
            stage.press("redo")
        left, right = stage.places.values()
        bumped = left.model_copy(update={"aim_m": (0.34, 0.02, 0.05)})
        stage.places = (
            {"left": right, "right": left} if change == "swapped" else {"left": bumped, "right": right}
        )
        stage.look()
        stage.press("go", after="Enter to start")
        message = stage.expect("press v")
        assert ("swap" in message) == (change == "swapped")
        assert str(study.views.path("left", 1)) in message
        stage.press("accept_view", after="Enter to start")
        stage.expect("swap them back" if change == "swapped" else "Took a new reference for left.")
    assert study.views.numbers(["left", "right"]) == {"left": 1 if change == "swapped" else 2, "right": 1}


def test_a_camera_that_was_moved_loses_its_calibration_and_is_a_caution(study):
    calibration = emulated().calibration["left"]
    fit = HandEye(
        device="",
        emulated=True,
        width=640,
        height=480,
        residual_px=0,
        residual_m=0,
        views=9,
        calibration=calibration,
    )
    rig = ATTENDED.model_copy(update={"measured": {"left": Measured(hand_eye=fit)}})
    with collecting(study, rig, count=1) as stage:
        stage.press("go", after="enable the arm")
        start_take(stage)
        stage.play(0.6)
        stage.press("keep")
    study.views.add("left", study.views.path("left", 1).read_bytes())
    with evaluating(study, StillPolicy(study), rig) as stage:
        stage.press("go", after="enable the arm")
        start_trial(stage)
        stage.play(0.2)
        stage.press("failure")
        stage.play_until(study.store.trials)
    assert [list(each.info.calibration) for each in (*study.store.demos(), *study.store.trials())] == [
        ["left"],
        [],
    ]
    assert any("camera left was moved" in each for each in write_report(study).assessment.caveats)


def test_a_leader_on_the_shared_bus_is_recorded_and_nothing_is_transmitted(study):
    rig = emulated(teleop={"driver": "shared_leader", "firmware": "S-V1.5-8"}, firmware="S-V1.5-8")
    with collecting(study, rig, auto=True, count=1) as stage:
        stage.finish()
        assert "Only the leader" in stage.order("home")
    assert (stage.frames, "cannot stop it" in "".join(stage.said)) == ([], True)
    (episode,) = study.store.demos()
    commands = episode.commands()
    assert episode.info.outcome == "success"
    assert commands.values[0] == pytest.approx(HOME, abs=0.02)
    assert set(np.diff(commands.stamps_ns)) == {10**7}  # Also while it rests on the object, and is silent.


def test_keys_move_the_tool_along_the_bases_axes_and_stop_at_the_table(study):
    with collecting(study, emulated(attended=True, teleop={"driver": "keyboard"})) as stage:
        stage.press("go", after="enable the arm")
        stage.press("go", after="moves the arm to its start")
        start_take(stage)
        before = tool_pose(stage.joints)
        for step in range(30):
            stage.turn(OperatorInput(twist_m=np.array([0.002, -0.001, 0, 0, 0, 0]), grip=step == 0))
        stage.play(0.5)
        after = tool_pose(stage.joints)
        assert after[:3, 3] - before[:3, 3] == pytest.approx([0.06, -0.03, 0], abs=0.002)
        assert (after[:3, :3], stage.joints[6]) == (
            pytest.approx(before[:3, :3], abs=0.01),
            pytest.approx(0, abs=1e-3),
        )
        for _ in range(150):
            stage.turn(OperatorInput(twist_m=np.array([0, 0, -0.003, 0, 0, 0])))
        assert (stage.status.fault, 0.005 < tool_pose(stage.joints)[2, 3] < 0.02) == (None, True)
        stage.press("keep")
        stage.expect("Kept")
    assert study.store.demos()[0].info.operator == "keyboard"


def test_the_operator_starts_and_judges_each_trial(study):
    with evaluating(study, StillPolicy(study)) as stage:
        stage.press("go", after="enable the arm")
        start_trial(stage)
        stage.press("redo", after="Did it succeed?")  # The time limit has ended it.
        start_trial(stage)
        stage.play(0.3)
        stage.press("go")
        stage.press("success", after="Did it succeed?")
        start_trial(stage)
        stage.play(0.3)
        stage.press("stop")
        stage.press("failure", after="Did it succeed?")
        stage.expect("clear the fault")
    trials = [(each.info.outcome, each.info.trial.fault) for each in study.store.trials()]
    assert trials == [("success", None), ("failure", "the operator stopped it")]
    assert study.store.trials()[0].info.trial.conditions.inference_delay_s is None
    assert "The operator judged success" in write_report(study).page.read_text()


def test_a_trip_by_the_policy_is_its_failure_and_one_by_the_rig_is_not_counted(study):
    class Wild(StillPolicy):
        def infer(self, observation):
            return super().infer(observation) + (np.radians(900) if len(self.shown) > 2 else 0)

    rig = emulated(faults=[{"kind": "collision", "after_s": 0.1, "for_s": 0.5}])
    with evaluating(study, Wild(study), rig) as stage:
        stage.expect("Not counted")
        stage.play_until(study.store.trials)
    trial = study.store.trials()[0].info
    assert (trial.index, trial.outcome, "past its limit" in trial.trial.fault) == (0, "failure", True)


def test_a_slow_policy_leaves_the_arm_holding_and_the_stop_key_working(study):
    answer = threading.Event()

    class Slow(StillPolicy):
        def infer(self, observation):
            answer.wait(60)
            return super().infer(observation)

    with evaluating(study, Slow(study), worker=ThreadPoolExecutor) as stage:
        stage.press("go", after="enable the arm")
        start_trial(stage)
        stage.play(study.spec.trial_limit_s + 0.5)  # The trial's clock stands still meanwhile.
        assert (stage.status.phase, stage.status.fault) == ("following", None)
        stage.press("stop")
        assert stage.status.fault.blame == "operator"
        answer.set()


def test_a_fault_that_stays_ends_an_automatic_run_with_its_cause(study):
    with (
        collecting(study, emulated(faults=[{"kind": "cable_pulled", "after_s": 1}]), auto=True) as stage,
        pytest.raises(RobotStackError, match="CAN cable"),
    ):
        stage.finish()


def test_a_policy_puts_the_object_on_the_plate_through_the_driver(study):
    study = edit(study, trial_limit_s=8)
    with evaluating(study, obedient_and_contrary(study)[0], emulated()) as stage:
        stage.play_until(study.store.trials)
    assert (study.store.trials()[0].info.outcome, study.store.trials()[0].info.trial.shortcut) == (
        "success",
        0,
    )


def test_a_replay_waits_for_the_operator_and_follows_the_episode():
    episode = Study.open(FIXTURE).store.demos()[0]
    with Stage(emulated(), lambda hear: ReplaySession(episode, 0.5, hear), source="replay") as stage:
        stage.press("go", after="enable the arm")
        stage.press("go", after="moves the arm to its start")
        stage.press("go", after="from the simulator")
        started_ns = stage.now_ns
        assert "tissue_bag is on the plate" in stage.expect("Played.")
        assert (stage.now_ns - started_ns) / 1e9 == pytest.approx(11, abs=1)


def test_an_episode_that_does_not_fit_the_rig_is_refused_before_it_plays():
    episode = Study.open(FIXTURE).store.demos()[0]
    with pytest.raises(InputError, match=r"at 1\.\d s the episode sent the arm \d+ mm below the table"):
        check_replayable(episode, emulated(arm={"table_height_m": 0.1}))

"""Sessions on the emulated rig, as an operator at a physical one would run them. Time is simulated."""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import numpy as np
import pytest
from bench import AtOnce, SessionBench, emulated
from helpers import FIXTURE, StillPolicy, edit, evaluate_in_process, obedient_and_contrary, small_study
from standard_arm import HOME, PARK, solve_ik, tool_path, tool_pose

from robot_stack.analysis.report.writer import write_report
from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.datasets.recorder import SessionContext
from robot_stack.datasets.study import Study
from robot_stack.drivers.piper import ids
from robot_stack.robot.config.measured import HandEye, Measured
from robot_stack.robot.operator_input import OperatorInput
from robot_stack.runtime.sessions.collection import CollectionSession
from robot_stack.runtime.sessions.evaluation import EvaluationSession
from robot_stack.runtime.sessions.replay import ReplaySession, check_replayable

pytestmark = pytest.mark.heavy

ATTENDED = emulated(attended=True)


@pytest.fixture
def study(tmp_path):
    return small_study(tmp_path / "study", count=1)


def collecting(study, rig=ATTENDED, *, auto=False, count=None):
    def begin(listener):
        return CollectionSession(
            SessionContext(study, rig, "host"), auto=auto, count=count, listener=listener
        )

    return SessionBench(rig, begin, views=study.views, auto=auto)


def evaluating(study, policy, rig=ATTENDED, worker=AtOnce):
    policies = policy if isinstance(policy, dict) else {"it": policy}

    def begin(listener):
        with patch("robot_stack.runtime.sessions.evaluation.ThreadPoolExecutor", lambda count: worker()):
            return EvaluationSession.resume(SessionContext(study, rig, "host"), policies, listener)

    return SessionBench(rig, begin, auto=not rig.is_attended, source="policy")


def start_demo(bench):
    bench.press("go", asked="start")
    bench.reaches("running")


def start_trial(bench):
    bench.press("go", asked="move_to_start")
    bench.press("go", asked="start")
    bench.reaches("running")


def test_nothing_moves_unasked_and_a_kept_episode_is_the_operators_success(study):
    with collecting(study, count=1) as bench:
        bench.play(1)
        assert not {frame.arbitration_id for frame in bench.frames} & (ids.COMMANDS | {ids.ENABLE})
        bench.press("go", asked="enable")
        bench.press("go")  # Typed ahead, it answers nothing.
        briefing = bench.asked("start")
        bench.play(1)
        assert bench.joints[:6] == pytest.approx(PARK, abs=0.01)
        bench.press("go")
        bench.reaches("running")
        assert bench.joints == pytest.approx(HOME, abs=0.06)
        bench.expect("script has ended")
        bench.press("go")
        bench.expect("camera left was frozen")  # These cameras draw only when asked to.
        bench.press("go", stage="deciding")
        bench.press("park", asked="park")
        bench.finish()
        assert bench.joints[:6] == pytest.approx(PARK, abs=0.01)
    assert "put the tissue bag on the plate" in briefing
    assert "tissue_bag at (29, 12)" in briefing
    (episode,) = study.store.demos()
    assert (episode.info.outcome, episode.has_objects, episode.info.calibration) == ("success", False, {})
    assert episode.info.views == {"left": 1, "right": 1}


@pytest.mark.parametrize(
    ("fault", "cause"), [("camera_stalled", "the camera left sent no image"), ("collision", "a collision")]
)
def test_a_fault_sets_the_episode_aside_and_waits_for_the_operator(study, fault, cause):
    with collecting(study) as bench:
        bench.press("go", asked="enable")
        start_demo(bench)
        bench.play(0.5)
        bench.inject(fault, for_s=1, camera="left")
        due_s = 1 / 15 if fault == "camera_stalled" else 0  # Until the next frame is due, nothing is amiss.
        assert bench.play_until(lambda: bench.status.fault) <= due_s + 0.2
        bench.expect(cause)
        bench.asked("clear_fault")
        bench.play(1.3)
        where = bench.joints
        bench.play(2)
        assert bench.joints == pytest.approx(where, abs=1e-3)
        bench.press("go")
        if fault == "collision":
            bench.asked("power_cycle")
        else:
            assert "Demo 1 of 2" in bench.asked("start")
    assert (study.store.demos(), list(study.paths.drafts.iterdir())) == ([], [])
    (aside,) = study.store.catalogue(study.paths.set_aside).entries
    assert (cause in aside.reason, cause in aside.recorded.flaws[0]) == (True, True)


def test_an_episode_that_was_kept_survives_a_stop_in_the_same_instant(study):
    with collecting(study) as bench:
        bench.press("go", asked="enable")
        start_demo(bench)
        bench.play(1)
        bench.press("keep")
    assert len(study.store.demos()) == 1


@pytest.mark.parametrize("change", ["swapped", "bumped"])
def test_a_changed_view_holds_up_the_episode_and_moved_objects_do_not(study, change):
    with collecting(study) as bench:
        bench.press("go", asked="enable")
        for _ in range(2):
            bench.asked("start")
            bench.play(0.1)
            bench.look()  # Each attempt has the objects and the arm somewhere else.
            bench.press("go")
            bench.reaches("running")
            bench.press("redo")
        left, right = bench.places.values()
        bumped = left.model_copy(update={"aim_m": (0.34, 0.02, 0.05)})
        bench.places = (
            {"left": right, "right": left} if change == "swapped" else {"left": bumped, "right": right}
        )
        bench.look()
        bench.press("go", asked="start")
        message = bench.expect("press v")
        assert ("swap" in message) == (change == "swapped")
        assert str(study.views.path("left", 1)) in message
        bench.press("accept_view", asked="start")
        bench.expect("swap them back" if change == "swapped" else "Took a new reference for left.")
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
    with collecting(study, rig, count=1) as bench:
        bench.press("go", asked="enable")
        start_demo(bench)
        bench.play(0.6)
        bench.press("keep")
    study.views.add("left", study.views.path("left", 1).read_bytes())
    with evaluating(study, StillPolicy(study), rig) as bench:
        bench.press("go", asked="enable")
        start_trial(bench)
        bench.play(0.2)
        bench.press("failure")
        bench.play_until(study.store.trials)
    assert [list(each.info.calibration) for each in (*study.store.demos(), *study.store.trials())] == [
        ["left"],
        [],
    ]
    assert any("camera left was moved" in each for each in write_report(study).assessment.caveats)


def test_a_leader_on_the_shared_bus_is_recorded_and_nothing_is_transmitted(study):
    rig = emulated(teleop={"driver": "shared_leader", "firmware": "S-V1.5-8"}, firmware="S-V1.5-8")
    with collecting(study, rig, auto=True, count=1) as bench:
        bench.finish()
        assert "Only the leader" in bench.execute("home")
    assert (bench.frames, "cannot stop it" in "".join(bench.said)) == ([], True)
    (episode,) = study.store.demos()
    commands = episode.commands()
    assert episode.info.outcome == "success"
    assert commands.values[0] == pytest.approx(HOME, abs=0.02)
    assert set(np.diff(commands.stamps_ns)) == {10**7}  # Also while it rests on the object, and is silent.


def test_keys_move_the_tool_along_the_bases_axes_and_stop_at_the_table(study):
    with collecting(study, emulated(attended=True, teleop={"driver": "keyboard"})) as bench:
        bench.press("go", asked="enable")
        bench.press("go", asked="move_to_start")
        start_demo(bench)
        before = tool_pose(bench.joints)
        for step in range(30):
            bench.turn(OperatorInput(twist_m=np.array([0.002, -0.001, 0, 0, 0, 0]), grip=step == 0))
        bench.play(0.5)
        after = tool_pose(bench.joints)
        assert after[:3, 3] - before[:3, 3] == pytest.approx([0.06, -0.03, 0], abs=0.002)
        assert (after[:3, :3], bench.joints[6]) == (
            pytest.approx(before[:3, :3], abs=0.01),
            pytest.approx(0, abs=1e-3),
        )
        for _ in range(150):
            bench.turn(OperatorInput(twist_m=np.array([0, 0, -0.003, 0, 0, 0])))
        assert (bench.status.fault, 0.005 < tool_pose(bench.joints)[2, 3] < 0.02) == (None, True)
        bench.press("keep")
        bench.expect("Kept")
    assert study.store.demos()[0].info.operator == "keyboard"


def test_the_operator_starts_and_judges_each_trial(study):
    with evaluating(study, StillPolicy(study)) as bench:
        bench.press("go", asked="enable")
        start_trial(bench)
        bench.press("redo", stage="deciding")  # The time limit has ended it.
        start_trial(bench)
        bench.play(0.3)
        bench.press("go")
        bench.press("success", stage="deciding")
        start_trial(bench)
        bench.play(0.3)
        bench.press("stop")
        bench.press("failure", stage="deciding")
        bench.asked("clear_fault")
    trials = [(each.info.outcome, each.info.trial.fault) for each in study.store.trials()]
    assert trials == [("success", None), ("failure", "the operator stopped it")]
    assert study.store.trials()[0].info.trial.conditions.inference_delay_s is None
    assert "The operator judged success" in write_report(study).page.read_text()


def test_a_trip_by_the_policy_is_its_failure_and_one_by_the_rig_is_not_counted(study):
    class Wild(StillPolicy):
        def infer(self, observation):
            return super().infer(observation) + (np.radians(900) if len(self.shown) > 2 else 0)

    rig = emulated(faults=[{"kind": "collision", "after_s": 0.1, "for_s": 0.5}])
    with evaluating(study, Wild(study), rig) as bench:
        bench.expect("Not counted")
        bench.play_until(study.store.trials)
    trial = study.store.trials()[0].info
    assert (trial.index, trial.outcome, "past its limit" in trial.trial.fault) == (0, "failure", True)


def lowered(depth_m):
    """The home pose, with the tool point moved to this far below the table."""
    goal = tool_pose(HOME)
    goal[:3, 3] = (0.3, 0, -depth_m)
    return solve_ik(goal, HOME)


def trial_on_both_rigs(tmp_path, pose):
    """The first trial of a policy that asks for `pose`, in the simulator and on the emulated rig."""
    studies = [
        small_study(tmp_path / name, trial_limit_s=3, suites=["held_out"]) for name in ("sim", "emulated")
    ]
    policy = StillPolicy(studies[0])
    policy.infer = lambda observation: np.tile(pose, (16, 1))
    evaluate_in_process(studies[0], it=policy)
    with evaluating(studies[1], policy, emulated()) as bench:
        bench.play_until(studies[1].store.trials)
    return [study.store.trials()[0] for study in studies]


def test_a_policy_that_drives_into_the_table_trips_the_same_guard_on_sim_and_emulated(tmp_path):
    in_sim, emulated_trial = (each.info for each in trial_on_both_rigs(tmp_path, lowered(0.08)))
    assert (in_sim.outcome, "below the table" in in_sim.trial.fault) == ("failure", True)
    assert (emulated_trial.outcome, emulated_trial.trial.fault) == (in_sim.outcome, in_sim.trial.fault)


def test_both_rigs_stop_a_target_just_under_the_table_above_it_and_limit_the_acceleration(tmp_path):
    for trial in trial_on_both_rigs(tmp_path, lowered(0.02)):
        commands = trial.commands()
        step_s = np.diff(commands.stamps_ns[:2]) / 1e9
        assert (trial.info.trial.fault, 0 < tool_path(commands.values)[:, 2].min() < 0.025) == (None, True)
        assert np.abs(np.diff(commands.values[:, :6], 2, axis=0)).max() / step_s**2 < 5.4  # 5, and rounding.


def test_a_slow_policy_leaves_the_arm_holding_and_the_stop_key_working(study):
    answer = threading.Event()

    class Slow(StillPolicy):
        def infer(self, observation):
            answer.wait(60)
            return super().infer(observation)

    with evaluating(study, Slow(study), worker=ThreadPoolExecutor) as bench:
        bench.press("go", asked="enable")
        start_trial(bench)
        bench.play(study.spec.trial_limit_s + 0.5)  # The trial's clock stands still meanwhile.
        assert (bench.status.phase, bench.status.fault) == ("following", None)
        bench.press("stop")
        assert bench.status.fault.blame == "operator"
        answer.set()


def test_a_late_evaluator_pauses_the_trial_and_its_clock(study):
    study = edit(study, trial_limit_s=8)
    with evaluating(study, obedient_and_contrary(study)[0], emulated()) as bench:
        bench.reaches("running")
        for _ in range(3):
            bench.play(0.8)
            bench.run(0.5)  # The arm goes on, and the evaluator takes no turn.
        bench.play_until(study.store.trials)
    info = study.store.trials()[0].info
    assert (info.outcome, info.trial.fault, info.trial.waited_s) == ("success", None, pytest.approx(1.56))
    assert not [each for each in bench.ever_said if "stopped" in each]


def test_a_fault_that_stays_ends_an_automatic_run_with_its_cause(study):
    with (
        collecting(study, emulated(faults=[{"kind": "cable_pulled", "after_s": 1}]), auto=True) as bench,
        pytest.raises(RobotStackError, match="CAN cable"),
    ):
        bench.finish()


def test_a_policy_puts_the_object_on_the_plate_through_the_driver(study):
    study = edit(study, trial_limit_s=8)
    with evaluating(study, obedient_and_contrary(study)[0], emulated()) as bench:
        bench.play_until(study.store.trials)
    assert (study.store.trials()[0].info.outcome, study.store.trials()[0].info.trial.shortcut) == (
        "success",
        0,
    )


def test_a_replay_waits_for_the_operator_and_follows_the_episode():
    episode = Study.open(FIXTURE).store.demos()[0]
    with SessionBench(emulated(), lambda hear: ReplaySession(episode, 0.5, hear), source="replay") as bench:
        bench.press("go", asked="enable")
        bench.press("go", asked="move_to_start")
        bench.press("go", asked="start")
        started_ns = bench.now_ns
        assert "tissue_bag is on the plate" in bench.expect("Played.")
        assert (bench.now_ns - started_ns) / 1e9 == pytest.approx(11, abs=1)


def test_an_episode_that_does_not_fit_the_rig_is_refused_before_it_plays():
    episode = Study.open(FIXTURE).store.demos()[0]
    with pytest.raises(InputError, match=r"at 1\.\d s the episode sent the arm \d+ mm below the table"):
        check_replayable(episode, emulated(arm={"table_height_m": 0.1}))

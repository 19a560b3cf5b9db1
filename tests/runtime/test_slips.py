"""A joint that slips on the emulated rig, and what becomes of the arm and the episodes. Time is simulated."""

import json
from contextlib import closing

import pytest
from bench import SessionBench, emulated
from helpers import StillPolicy, collect_in_process, evaluate_in_process, small_study, write_piper_rig

from robot_stack.analysis.metrics.assessment import Assessment
from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.datasets.arm_history import ArmHistory
from robot_stack.datasets.recorder import SessionContext
from robot_stack.datasets.study import Study
from robot_stack.drivers.rig_file import load_rig
from robot_stack.runtime.sequencer import EpisodeSequencer
from robot_stack.runtime.sessions.collection import CollectionSession

pytestmark = pytest.mark.heavy

COLLISION = {"kind": "collision", "after_s": 0.3, "for_s": 0.2}
SLIP = {"kind": "joint_slipped", "joint": 2, "by_deg": 5, "after_s": 0.3}


@pytest.fixture
def study(tmp_path):
    return small_study(tmp_path / "study", count=1)


@pytest.fixture
def remembered(tmp_path, monkeypatch):
    """The emulated arm is remembered between runs, as a real one is."""
    monkeypatch.setattr(ArmHistory, "of", classmethod(lambda cls, rig: cls(tmp_path / "arm")))


def collector(study, rig, auto=False):
    context = SessionContext(study, rig, "host")
    return lambda listener: CollectionSession(context, auto=auto, listener=listener)


def collecting(study, *faults, auto=False, attended=False):
    rig = emulated(faults=faults, attended=attended)
    return SessionBench(rig, collector(study, rig, auto), views=study.views, auto=auto)


def start_again(bench, study):
    """A new run of the command, on the same arm."""
    bench.arm.close()
    bench.connect()
    bench.session = bench.enter_context(closing(collector(study, bench.rig)(bench.hear)))
    bench.sequencer = EpisodeSequencer(bench.session, bench.rig, study.views, bench.hear, auto=False)


def show_home_and_start(bench):
    bench.press("go", asked="enable")
    assert "Press h once" in bench.asked("start")
    bench.press("home")
    bench.play(0.1)
    assert "Press h once" not in bench.asked("start")
    bench.press("go")
    bench.reaches("running")


def switch_off_and_on(bench):
    bench.inject("power_off", for_s=0.7)
    bench.play(1)
    bench.press("go", asked="clear_fault")
    bench.press("go", asked="enable")


def doubts(study):
    return list(study.log.decisions().doubts.values())


def test_a_slip_of_5_degrees_in_a_collision_ends_an_automatic_run_before_the_next_episode(study):
    with collecting(study, COLLISION, SLIP, auto=True) as bench:
        with pytest.raises(RobotStackError, match="a joint has slipped"):
            bench.finish()
        assert bench.world.state().episode == 1
    (aside,) = study.store.catalogue(study.paths.set_aside).entries
    assert aside.doubt == "the camera left saw the gripper out of its place"


def test_an_automatic_run_goes_on_after_a_collision_without_a_slip(study):
    with collecting(study, COLLISION, auto=True) as bench:
        bench.play_until(lambda: bench.world.state().episode == 2)
    assert doubts(study) == [None]


def test_a_slip_with_no_fault_is_seen_at_home_and_a_power_cycle_cures_it(study, cli, tmp_path, remembered):
    with collecting(study, SLIP) as bench:
        show_home_and_start(bench)
        bench.play(1.5)
        bench.press("keep")
        bench.press("keep", stage="deciding")  # These cameras are frozen.
        bench.asked("start")
        start_again(bench, study)
        bench.press("go", asked="enable")
        bench.press("home", asked="start")
        bench.expect("a joint has slipped")
        bench.asked("check_angles")
        switch_off_and_on(bench)
        assert "Demo 2 of 2" in bench.asked("start")

    (demo,) = study.store.demos()
    currents = demo.currents()
    assert (currents.values.shape, currents.values[:, 1].any()) == ((len(demo.states().values), 6), True)
    other = small_study(tmp_path / "other", count=1)
    assert cli("episodes", "merge", other.root, study.root).status == 0
    for each in (study, other):
        (listed,) = json.loads(cli("episodes", "list", each.root, "--flawed", "--json").out)["episodes"]
        assert "angles are in doubt" in listed["flaws"][-1]
    assert "angles are in doubt" in cli("episodes", "show", study.root, "0").out
    assert "angles are in doubt" in cli("verify", study.root).out
    exported = cli("export", study.root, tmp_path / "out", "--format", "aloha", "--jobs", 1)
    assert "angles may be false in 1 demo" in exported.err


def test_a_slip_stays_marked_in_every_study_after_a_power_cycle_between_runs(study, tmp_path, remembered):
    other = small_study(tmp_path / "other", count=1)
    with collecting(study, SLIP) as bench:
        show_home_and_start(bench)
        bench.play(1.5)
        bench.press("keep")
        bench.press("keep", stage="deciding")
        bench.asked("start")
        start_again(bench, other)
        bench.press("go", asked="enable")
        bench.press("home", asked="start")
        bench.expect("a joint has slipped")
        bench.inject("power_off", for_s=0.7)
        bench.run(1.2)  # No session sees it.
        start_again(bench, other)
        bench.press("go", asked="enable")
        bench.press("go", asked="check_angles")
        bench.asked("start")
        start_again(bench, study)
    assert doubts(study) == ["the camera left saw the gripper out of its place"]


def test_cameras_that_see_only_some_joints_end_a_doubt_that_they_raised(study):
    places = {"left": {"position_m": (0.9, 0.6, 0.6)}, "right": {"position_m": (0.9, -0.6, 0.6)}}
    rig = emulated()
    rig = type(rig).model_validate(rig.model_dump() | {"emulation": {"cameras": places}})
    with SessionBench(rig, collector(study, rig), views=study.views) as bench:
        show_home_and_start(bench)
        bench.play(1)
        bench.press("keep")
        bench.press("keep", stage="deciding")
        bench.press("home", asked="start")
        bench.play(0.1)
        bench.asked("start")
        bench.sequencer._slips._contradict("left")  # As a hand in front of the gripper would.
        assert doubts(study) == []
        bench.press("home")
        bench.play(0.1)
        bench.asked("start")
        assert bench.sequencer._slips.doubt is None


def test_a_bumped_camera_is_not_taken_for_a_slip(study):
    with collecting(study, COLLISION) as bench:
        show_home_and_start(bench)
        places = bench.places
        bench.places = {
            name: each.model_copy(update={"aim_m": (0.34, 0.02, 0.05)}) for name, each in places.items()
        }
        bench.asked("clear_fault")
        bench.play(0.3)
        bench.press("go")
        bench.press("go", asked="check_angles")
        bench.expect("The camera left has moved, so it cannot tell")
        assert doubts(study) == ["a joint was forced"]
        bench.places = places
        bench.look()
        bench.press("go", asked="check_angles")
        bench.asked("start")
    assert doubts(study) == [None]


def test_with_no_calibrated_camera_the_doubt_outlasts_the_run_until_a_power_cycle(study, remembered):
    with collecting(study, {"kind": "arm_blocked", "for_s": 3}, attended=True) as bench:
        bench.press("go", asked="enable")
        bench.press("go", asked="start")
        bench.asked("clear_fault")
        start_again(bench, study)
        bench.press("go", asked="enable")
        assert "none has a hand-eye calibration" in bench.asked("power_cycle")
        bench.press("go")
        bench.expect("angles.json")
        bench.inject("cable_pulled", for_s=0.7)
        bench.play(1)
        bench.press("go", asked="clear_fault")
        bench.press("go", asked="enable")
        bench.asked("power_cycle")
        switch_off_and_on(bench)
        bench.asked("start")
    assert (ArmHistory.of(bench.rig).angles.doubt, doubts(study)) == (None, ["a joint was forced"])


def test_the_report_cautions_about_trials_in_doubt_and_the_simulator_records_no_currents(tmp_path):
    study = small_study(tmp_path / "study", count=1, trial_limit_s=0.3, suites=["held_out"])
    collect_in_process(study, count=1)
    evaluate_in_process(study, it=StillPolicy(study))
    last = study.store.trials()[-1].info
    study.store.set_doubt("a joint was forced", last.robot, last.anchor_unix_ns)
    caveats = Assessment.of_study(Study.open(study.root)).caveats
    (caution,) = [each for each in caveats if "angles" in each]
    assert "false in 1 of the 2 trials of it" in caution
    assert study.store.demos()[0].currents() is None


def test_a_real_arm_is_remembered_by_its_interface_and_a_damaged_file_says_how_to_go_on(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    rig = load_rig(str(write_piper_rig(tmp_path / "rig.yaml", emulation=False)))
    history = ArmHistory.of(rig)
    history.set_angles(history.angles.model_copy(update={"doubt": "a joint was forced"}))
    assert (ArmHistory.of(rig).angles, ArmHistory.of(emulated()).folder) == (history.angles, None)
    (tmp_path / "robot-stack" / "made_up0" / "angles.json").write_text("{")
    with pytest.raises(InputError, match="switch it off and on, and delete that file"):
        ArmHistory.of(rig)

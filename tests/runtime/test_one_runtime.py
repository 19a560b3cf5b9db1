"""Where the simulated arm and a real one, which share the sequencer and the guard, must differ or agree."""

import itertools
import shutil

import numpy as np
import pytest
from bench import Bench, SessionBench, emulated
from helpers import FIXTURE, StillPolicy, evaluate_in_process, small_study
from standard_arm import HOME

from robot_stack.analysis.metrics.comparability import caveats
from robot_stack.analysis.metrics.trials import by_policy
from robot_stack.core.errors import RobotStackError
from robot_stack.datasets.recorder import SessionContext
from robot_stack.datasets.study import Study
from robot_stack.drivers.rig_file import SIM_RIG
from robot_stack.robot.arm_messages import ArmCommand
from robot_stack.robot.operator_input import OperatorInput
from robot_stack.runtime.launch.in_process import run_in_process
from robot_stack.runtime.sequencer import EpisodeSequencer
from robot_stack.runtime.sessions.collection import CollectionSession

pytestmark = pytest.mark.heavy


def test_a_real_arm_refuses_a_reset_and_keeps_its_fault():
    with Bench() as bench:
        bench.do("enable").execute("stop")
        before, sent = bench.joints, len(bench.frames)
        assert "Only a simulated arm" in bench.execute("reset", pose=HOME.tolist(), source="policy")
        bench.run(0.5, HOME)
        assert (bench.status.phase, bench.status.fault.blame) == ("holding", "operator")
        assert np.abs(bench.targets(sent) - before).max() < 0.01


def test_the_report_cautions_when_trials_of_the_older_simulator_meet_new_ones(tmp_path):
    study = Study.open(shutil.copytree(FIXTURE, tmp_path / "study"))

    def cautions():
        return [each for each in caveats(study, by_policy(study.store.trials())) if "older simulator" in each]

    assert cautions() == []
    recorded = study.store.trials()[0].info.calibration
    cameras = {
        name: camera.model_copy(update={"width": recorded[name].width, "height": recorded[name].height})
        for name, camera in SIM_RIG.cameras.items()
    }
    rig = SIM_RIG.model_copy(update={"cameras": cameras})
    evaluate_in_process(study, rig, still=StillPolicy(study, rate_hz=study.spec.rate_hz))
    assert [each.startswith("4 of the 8 trials") for each in cautions()] == [True]


@pytest.mark.parametrize(
    ("teleop", "offered"), [({"driver": "keyboard"}, True), ({"driver": "gamepad", "path": "pad"}, False)]
)
def test_the_console_drives_the_arm_only_where_the_keyboard_does(study, teleop, offered):
    rig = emulated(attended=True, teleop=teleop)
    with SessionBench(
        rig, lambda hear: CollectionSession(SessionContext(study, rig, "host"), auto=False)
    ) as bench:
        bench.asked("enable")
        assert bench.sequencer.prompt().by_hand == offered


@pytest.mark.parametrize("tick", [0, 5])
def test_a_stop_ends_an_automatic_simulation_even_in_the_tick_of_a_reset(tmp_path, monkeypatch, tick):
    study, ticks, step = small_study(tmp_path / "study", count=1), itertools.count(), EpisodeSequencer.step

    def step_with_stop(sequencer, readings, arm, sim, operator):
        return step(sequencer, readings, arm, sim, OperatorInput(["stop"] * (next(ticks) == tick)))

    monkeypatch.setattr(EpisodeSequencer, "step", step_with_stop)
    with pytest.raises(RobotStackError, match="the operator stopped it"):
        run_in_process(CollectionSession(SessionContext(study, SIM_RIG, "simulated"), auto=True), SIM_RIG, 10)
    assert study.store.demos() == []


def test_a_simulated_demo_starts_at_home_although_a_service_moved_the_arm(tmp_path):
    study, ticks = small_study(tmp_path / "study", count=1), itertools.count()

    def operator(sequencer):
        tick = next(ticks)
        assert tick < 200
        if tick == 5:
            sequencer._arm.send(ArmCommand(action="park"))
        return OperatorInput({60: ["start"], 120: ["keep"], 125: ["keep"]}.get(tick, []))

    session = CollectionSession(SessionContext(study, SIM_RIG, "simulated"), auto=False, count=1)
    run_in_process(session, SIM_RIG, 10, operator=operator)
    (demo,) = study.store.demos()
    assert demo.states().values[0] == pytest.approx(HOME, abs=0.02)

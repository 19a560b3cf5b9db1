import itertools
import os

import pytest
from helpers import collect_in_process, edit, small_study, streams_of

from robot_stack.core.errors import RobotStackError
from robot_stack.datasets.recorder import SessionContext
from robot_stack.drivers.inputs.keyboard import Keyboard
from robot_stack.drivers.rig_file import SIM_RIG
from robot_stack.robot.operator_input import OperatorInput
from robot_stack.runtime.launch.in_process import run_in_process
from robot_stack.runtime.sessions.collection import CollectionSession

pytestmark = pytest.mark.heavy


class Watched:
    """Calls `act(step)` before each step of a session."""

    def __init__(self, session, act):
        self._session, self._act, self._steps = session, act, itertools.count()

    def __getattr__(self, name):
        return getattr(self._session, name)

    def step(self, readings):
        self._act(next(self._steps))
        return self._session.step(readings)


def operate(session, act, listener=lambda progress: None):
    """Runs the session with an operator. `act(step, sequencer)` may give keys."""
    steps = itertools.count()

    def operator(sequencer):
        step = next(steps)
        assert step < 500
        return act(step, sequencer) or OperatorInput()

    run_in_process(session, SIM_RIG, 10, listener, operator)


def session_of(study, **options):
    return CollectionSession(SessionContext(study, SIM_RIG, "simulated"), **options)


def test_demos_alternate_between_cells_and_hold_every_stream(trained):
    episodes = trained.store.demos()
    assert [each.info.camera for each in episodes] == ["left", "right"] * 2
    for each in episodes:
        stamps = each.states().stamps_ns.tolist()
        assert each.info.outcome == "success"
        assert each.frame_stamps_ns("left").tolist() == each.frame_stamps_ns("right").tolist() == stamps
        assert each.commands().stamps_ns.tolist() == stamps[:-1]


def test_a_resumed_collection_equals_an_unbroken_one(trained, tmp_path):
    study = small_study(tmp_path / "resumed")
    collect_in_process(study, count=1)
    assert len(study.store.demos()) == 1
    collect_in_process(study)
    assert streams_of(study.paths.episodes) == streams_of(trained.paths.episodes)


def test_an_interrupted_take_is_set_aside_and_its_slot_is_next(study):
    def interrupt(step):
        if step == 70:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_in_process(Watched(session_of(study, auto=True), interrupt), SIM_RIG, 10)
    assert (len(study.store.demos()), list(study.paths.drafts.iterdir())) == (1, [])
    (aside,) = study.store.catalogue(study.paths.set_aside).entries
    assert (aside.reason, aside.open().info.slot) == ("the run ended during it", study.plan().next_slot())


@pytest.mark.parametrize(("answer", "statuses"), [("keep", ["kept"]), ("redo", ["rejected", "kept"])])
def test_a_flawed_episode_is_saved_and_then_offered_for_redo(study, answer, statuses):
    study, messages = edit(study, quality={"min_brightness": 0.99}), []
    keys = {2: "start", 20: "keep", 30: answer, 35: "start", 55: "keep", 60: "keep"}

    def act(step, sequencer):
        if step == 25:
            assert "Flawed: camera left was dark" in messages[-2].message
            assert (sequencer.prompt().stage, study.plan().done) == ("deciding", 1)
        assert step not in keys or sequencer.press(keys[step]) is None

    operate(session_of(study, auto=False, count=1, listener=messages.append), act)
    assert [each.status for each in study.store.catalogue().entries] == statuses


def test_in_the_simulator_a_start_accepts_a_flawed_episode_and_begins_the_next(study):
    study, keys = (
        edit(study, quality={"min_brightness": 0.99}),
        {0: "start", 15: "keep", 20: "start", 40: "keep", 45: "keep"},
    )

    def act(step, sequencer):
        assert step not in keys or sequencer.press(keys[step]) is None

    operate(session_of(study, auto=False, count=2), act)
    assert [each.status for each in study.store.catalogue().entries] == ["kept", "kept"]


def test_keys_out_of_turn_are_refused(study):
    replies = []

    def act(step, sequencer):
        for key in {3: ["keep", "start"], 6: ["keep", "start", "success"], 20: ["keep"]}.get(step, ()):
            replies.append(sequencer.press(key))

    operate(session_of(study, auto=False, count=1), act)
    assert [reply is None for reply in replies] == [False, True, False, False, False, True]
    assert ("only just begun" in replies[2], "keep or redo" in replies[4]) == (True, True)
    assert "--auto" in session_of(study, auto=True).handle("keep")


def test_typed_lines_start_redo_and_keep(study):
    reader, writer = os.pipe()
    messages, keyboard = [], Keyboard(reader)
    typed = {5: b"\n", 10: b"what\n", 15: b"R\n\n", 80: b"\n"}

    def act(step, sequencer):
        os.write(writer, typed.get(step, b""))
        return keyboard.read(step * 10**8)

    operate(session_of(study, auto=False, count=1, listener=messages.append), act, messages.append)
    (episode,) = study.store.demos()
    assert (episode.info.outcome, len(episode.states().values)) == ("success", 62)
    assert [each.reason for each in study.store.catalogue(study.paths.set_aside).entries] == [
        "the operator redid it"
    ]
    assert sum("Enter keeps" in each.message for each in messages) == 3
    assert sum("ended in success" in each.message for each in messages) == 1
    os.close(writer)
    with pytest.raises(RobotStackError, match="--auto"):
        keyboard.read(0)
    os.close(reader)


def test_a_failing_operator_keeps_nothing_and_gives_up(study):
    rig = SIM_RIG.model_copy(update={"arm": SIM_RIG.arm.model_copy(update={"max_speed_rad_s": 0.01})})
    with pytest.raises(RobotStackError, match="missed 5 times"):
        collect_in_process(edit(study, rate_hz=5), rig=rig)
    assert study.store.demos() == []


def test_the_collector_bridges_by_itself_and_plans_again_after_a_retag(cli, tmp_path):
    study = small_study(tmp_path / "study", count=1, rate_hz=5, auto_bridge={"target_nmi": 0.5, "budget": 2})
    messages, retagged = [], []

    def retag_the_first(step):
        if not retagged and study.store.kept():
            retagged.append(cli("episodes", "retag", study.root, 0, "--tag", "object=sponge").status)

    run_in_process(
        Watched(session_of(study, auto=True, listener=messages.append), retag_the_first), SIM_RIG, 5
    )
    assert "Planned 2 bridge demos, for NMI 0.400 from 1.000" in messages[0].message
    assert (retagged, list(study.plan().recorded.values())) == ([0], [1] * 4)

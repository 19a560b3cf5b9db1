import os

import pytest
from helpers import collect_directly, edit, small_study, streams_of

from robot_stack.core.errors import RobotStackError
from robot_stack.datasets.recorder import SessionContext
from robot_stack.drivers.inputs.keyboard import Keyboard
from robot_stack.robot.config.rig import SIM_RIG
from robot_stack.runtime.launch.direct import run_directly
from robot_stack.runtime.operator.keys import Keys
from robot_stack.runtime.sessions.collection import CollectionSession


class Watched:
    """Calls `act(step)` before each step of a session."""

    def __init__(self, session, act):
        self._session, self._act, self._steps = session, act, 0
        self.close = session.close

    def step(self, readings):
        self._act(self._steps)
        self._steps += 1
        return self._session.step(readings)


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
    collect_directly(study, count=1)
    assert len(study.store.demos()) == 1
    collect_directly(study)
    assert streams_of(study.paths.episodes) == streams_of(trained.paths.episodes)


def test_an_interrupted_take_is_set_aside_and_its_slot_is_next(study):
    def interrupt(step):
        if step == 70:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_directly(Watched(session_of(study, auto=True), interrupt), SIM_RIG, 10)
    assert (len(study.store.demos()), list(study.paths.drafts.iterdir())) == (1, [])
    (aside,) = study.store.catalogue(study.paths.set_aside).entries
    assert (aside.reason, aside.open().info.slot) == ("the run ended during it", study.plan().next_slot())


@pytest.mark.parametrize(("answer", "statuses"), [("keep", ["kept"]), ("redo", ["rejected", "kept"])])
def test_a_flawed_episode_is_saved_and_then_offered_for_redo(study, answer, statuses):
    study, messages = edit(study, takes={"min_brightness": 0.99}), []
    session = session_of(study, auto=False, count=1, listener=messages.append)
    requests = {2: "start", 20: "keep", 30: answer, 35: "start", 55: "keep", 60: "keep"}

    def operate(step):
        if step == 25:
            assert "Flawed: camera left was dark" in messages[-2].message
            assert ("r to redo" in messages[-1].message, study.plan().done) == (True, 1)
        assert step not in requests or session.request(requests[step]) is None

    run_directly(Watched(session, operate), SIM_RIG, 10)
    assert [each.status for each in study.store.catalogue().entries] == statuses


def test_requests_out_of_turn_are_refused(study):
    session = session_of(study, auto=False)
    assert "start one" in session.request("keep")
    assert session.request("start") is None
    assert "only just begun" in session.request("keep")
    assert "keep or redo" in session.request("start")
    assert "--auto" in session_of(study, auto=True).request("start")


def test_typed_lines_start_redo_and_keep(study):
    reader, writer = os.pipe()
    messages = []
    session = session_of(study, auto=False, count=1, listener=messages.append)
    keys = Keys(session, messages.append, Keyboard(reader))
    typed = {5: b"\n", 10: b"what\n", 15: b"R\n\n", 80: b"\n"}

    def operate(step):
        os.write(writer, typed.get(step, b""))
        keys.poll()

    run_directly(Watched(session, operate), SIM_RIG, 10)
    (episode,) = study.store.demos()
    assert (episode.info.outcome, len(episode.states().values)) == ("success", 63)
    assert [each.reason for each in study.store.catalogue(study.paths.set_aside).entries] == [
        "the operator redid it"
    ]
    assert sum("Press Enter" in each.message for each in messages) == 2
    assert sum("ended in success" in each.message for each in messages) == 1
    os.close(writer)
    with pytest.raises(RobotStackError, match="--auto"):
        keys.poll()
    os.close(reader)


def test_a_failing_operator_keeps_nothing_and_gives_up(study):
    rig = SIM_RIG.model_copy(update={"arm": SIM_RIG.arm.model_copy(update={"max_speed_rad_s": 0.01})})
    with pytest.raises(RobotStackError, match="missed 5 times"):
        collect_directly(edit(study, rate_hz=5), rig=rig)
    assert study.store.demos() == []


def test_the_collector_bridges_by_itself_and_plans_again_after_a_retag(cli, tmp_path):
    study = small_study(tmp_path / "study", count=1, rate_hz=5, auto_bridge={"target_nmi": 0.5, "budget": 2})
    messages, retagged = [], []

    def retag_the_first(step):
        if not retagged and study.store.kept():
            retagged.append(cli("episodes", "retag", study.root, 0, "--tag", "object=sponge").status)

    run_directly(Watched(session_of(study, auto=True, listener=messages.append), retag_the_first), SIM_RIG, 5)
    assert "Planned 2 bridge demos, for NMI 0.400 from 1.000" in messages[0].message
    assert (retagged, list(study.plan().recorded.values())) == ([0], [1] * 4)

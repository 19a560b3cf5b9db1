"""What a session accepts from its console, over the real socket and on a simulated clock."""

import json
import socket
import uuid
from contextlib import closing

import msgpack
import numpy as np
import pytest
from bench import SessionBench, emulated
from browser import console
from helpers import small_study
from running import wait_for
from standard_arm import tool_pose
from websockets.sync.client import connect

from robot_stack.core.clock import SimulatedClock, to_ns
from robot_stack.core.errors import RobotStackError
from robot_stack.datasets.recorder import SessionContext
from robot_stack.drivers.inputs.keyboard import Keyboard
from robot_stack.drivers.rig_file import SIM_RIG
from robot_stack.robot.arm_messages import ArmStatus
from robot_stack.robot.messages import Frame, Readings
from robot_stack.runtime.operator.console_bridge import ConsoleBridge, OptionalKeyboard
from robot_stack.runtime.operator.console_socket import ConsoleSocket, address_of
from robot_stack.runtime.operator.monitors import TimeLeft
from robot_stack.runtime.operator.status import Prompt, SessionStatus
from robot_stack.runtime.sessions.collection import CollectionSession

pytestmark = pytest.mark.heavy

STATUS = SessionStatus(activity="collect", study="s", done=0, total=2, stage="running")
READY = Prompt(stage="ready", keys=("start",))
DRIVING = Prompt(stage="running", keys=("keep",), by_hand=True)
AHEAD = [0.02, 0, 0, 0, 0, 0]


class Harness:
    """A ConsoleBridge, and the console's end of its socket."""

    def __init__(self, rig=SIM_RIG, clock=None, connected=True):
        self.run_id, self.clock, self.messages = uuid.uuid4().hex, clock or SimulatedClock(), []
        self.bridge = ConsoleBridge(
            ConsoleSocket(self.run_id), rig, self.clock, self.messages.append, auto=False
        )
        self.peer, self._unpacker = socket.socket(socket.AF_UNIX), msgpack.Unpacker()
        if connected:
            self.peer.connect(address_of(self.run_id))
            self.peer.settimeout(10)
            self.bridge.read(0)

    def show(self, prompt, status=STATUS, jpeg=b"image"):
        self.wait(0.07)
        frames = {"left": [Frame(0, 0, jpeg)]}
        self.bridge.show(status, prompt, Readings(self.clock.now_ns(), [], [], frames), ArmStatus())

    def receive(self):
        while (update := next(self._unpacker, None)) is None:
            self._unpacker.feed(self.peer.recv(1 << 20))
        self.status = json.loads(update["status"])
        return update

    def send(self, **command):
        self.peer.send(
            msgpack.packb({name: self.status[name] for name in ("stamp_ns", "prompt_id")} | command)
        )

    def wait(self, seconds):
        self.clock.sleep_until(self.clock.now_ns() + to_ns(seconds))

    def read(self, **command):
        if command:
            self.send(**command)
        self.wait(0.02)
        return self.bridge.read(0)

    def close(self):
        self.peer.close()
        self.bridge.close()


@pytest.fixture
def harness():
    with closing(Harness()) as each:
        yield each


def test_a_key_counts_only_for_the_question_that_was_on_the_screen(harness):
    harness.show(READY)
    harness.receive()
    assert [harness.read(key=key).keys for key in ("start", "park")] == [["start"], []]
    harness.show(Prompt(stage="preparing", keys=("start",), question="Enter moves the arm."))
    assert harness.read(key="start").keys == []
    harness.receive()
    harness.wait(1.1)
    assert [harness.read(key=key).keys for key in ("start", "stop")] == [[], ["stop"]]


def test_pushes_move_only_a_driven_arm_and_never_faster_than_its_speed(harness):
    harness.show(Prompt(stage="running"))
    harness.receive()
    pushed = harness.read(push_s=AHEAD, grip=True)
    assert (pushed.twist_m.any(), pushed.grip) == (False, False)
    harness.show(DRIVING)
    harness.receive()
    harness.read()
    for _ in range(50):
        harness.send(push_s=[1] * 6)
    steps = np.array([harness.read().twist_m[0] for _ in range(20)])
    assert (steps.max(), steps.sum()) == pytest.approx((0.1 * 0.02, 0.1 * 0.15))


@pytest.mark.parametrize("ending", ["blur", "crash", "silence", "nonsense"])
def test_every_way_of_losing_the_page_ends_in_a_hold(harness, ending):
    harness.show(DRIVING)
    harness.receive()
    harness.read()
    assert harness.read(push_s=[0.15] * 6).twist_m.all()
    {
        "blur": lambda: harness.send(release=True),
        "crash": harness.peer.close,
        "silence": lambda: harness.wait(0.5),
        "nonsense": lambda: harness.send(push_s=[float("nan")] * 6),
    }[ending]()
    pushed = harness.read()
    assert (pushed.halt, pushed.twist_m.any(), harness.read().halt) == (True, False, False)
    assert "The arm holds" in harness.messages[-1].message


def test_a_console_that_reads_nothing_holds_nothing_up_and_later_gets_the_newest(harness):
    harness.peer.send(msgpack.packb({"wants_images": True}))
    harness.read()
    for number in range(200):  # A blocking send would hang here.
        harness.show(READY, jpeg=bytes([number]) * 100_000)
    harness.peer.setblocking(False)
    numbers = []
    while len(numbers) < 6:
        harness.show(READY, jpeg=b"\xff")
        with pytest.raises(BlockingIOError):  # noqa: PT012
            while True:
                numbers.append(harness.receive()["images"]["left"][0])
    assert (numbers[:2], numbers[-1]) == ([0, 1], 255)


def test_one_tab_commands_any_tab_stops_and_a_stalled_one_is_sent_nothing(study):
    with closing(Harness(connected=False)) as harness, console(study, harness.run_id) as url:
        keys = []

        def step():
            keys.extend(harness.bridge.read(0).keys)
            harness.show(READY)
            harness.clock = SimulatedClock()  # The bridge's clock stops, so no command is late.

        def say(tab_socket, **message):
            tab_socket.send(json.dumps({"ready": True, **message}))
            return json.loads(tab_socket.recv(10))

        def press(tab_socket, key):
            status = wait_for(lambda: step() or say(tab_socket).get("status"), 10)
            say(
                tab_socket,
                command={"key": key, "stamp_ns": status["stamp_ns"], "prompt_id": status["prompt_id"]},
            )

        with connect(f"ws{url[4:]}/_api/live") as first, connect(f"ws{url[4:]}/_api/live") as second:
            assert [say(first, tab="a")["inControl"], say(second, tab="b")["inControl"]] == [True, False]
            press(second, "start")
            press(second, "stop")
            assert say(second, claim=True)["inControl"]
            press(first, "start")
            press(second, "start")
            wait_for(lambda: step() or len(keys) == 2, 10)
            assert keys == ["stop", "start"]
            with pytest.raises(TimeoutError):
                first.recv(0.6)


def test_a_session_that_is_killed_is_shown_as_ended(study):
    with (
        closing(Harness(connected=False)) as harness,
        console(study, harness.run_id) as url,
        connect(f"ws{url[4:]}/_api/live") as page,
    ):

        def state():
            page.send(json.dumps({"ready": True}))
            return json.loads(page.recv(10))

        wait_for(lambda: (harness.read(), harness.show(READY)) and state().get("status"), 10)
        harness.bridge.close()
        status = wait_for(lambda: (last := state())["isOver"] and last["status"], 10)
    assert (status["ending"]["kind"], status["prompt"]["keys"]) == ("failed", [])


def test_the_page_drives_a_piper_through_the_guard_and_losing_it_keeps_the_episode(tmp_path):
    study, rig = small_study(tmp_path / "s"), emulated(teleop={"driver": "keyboard"}, attended=True)
    with SessionBench(
        rig, lambda listener: CollectionSession(SessionContext(study, rig, "host"), auto=False)
    ) as bench:
        harness = bench.enter_context(closing(Harness(rig)))

        def step(**command):
            status = bench.session.status
            harness.show(prompt := bench.sequencer.prompt(), status)
            harness.receive()
            bench.turn(harness.read(**command))
            return prompt

        for question in ("enable", "move_to_start", "start"):
            bench.asked(question)
            assert step(key="start").stage == ("ready" if question == "start" else "preparing")
        bench.reaches("running")
        start_m = tool_pose(bench.joints)[0, 3]
        for _ in range(25):
            step(push_s=AHEAD)
        harness.peer.close()
        bench.turn(harness.read())
        bench.play(0.4)
        held = bench.joints
        bench.play(0.4)
        assert tool_pose(held)[0, 3] - start_m == pytest.approx(0.05, abs=0.01)
        assert bench.joints == pytest.approx(held, abs=0.002)
        assert (bench.status.fault, bench.session.status.stage) == (None, "running")


@pytest.mark.parametrize("ending", ["never opened", "tab closed", "console died"])
def test_a_closed_input_ends_the_run_unless_a_page_is_open(tmp_path, ending):
    (tmp_path / "empty").touch()
    with closing(Harness()) as harness, (tmp_path / "empty").open() as closed:
        keyboard = OptionalKeyboard(Keyboard(closed.fileno()), harness.bridge)
        harness.peer.send(msgpack.packb({"wants_images": False, "has_tabs": ending != "never opened"}))
        harness.read()
        harness.wait(26 if ending == "never opened" else 600)
        if ending == "console died":
            harness.peer.close()
        else:
            harness.peer.send(msgpack.packb({"has_tabs": False}))
        harness.read()
        harness.wait(3)
        assert keyboard.read(0).keys == ()
        harness.wait(3)
        with pytest.raises(RobotStackError, match="input was closed"):
            keyboard.read(0)


def test_a_break_hardly_changes_the_time_that_is_left():
    pace = TimeLeft()
    assert pace.seconds_for(10) is None
    for done, at_s in enumerate([0, 500, 530, 560, 590, 4000, 4030]):
        pace.update(done, to_ns(at_s))
    assert pace.seconds_for(10) == pytest.approx(10 * (4 * 30 + 90) / 5)

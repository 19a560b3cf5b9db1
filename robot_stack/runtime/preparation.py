"""Brings the rig to the start of an episode. On hardware the operator asks for each motion."""

from collections.abc import Generator
from contextlib import suppress

import numpy as np

from robot_stack.core.clock import to_ns
from robot_stack.core.errors import RobotStackError
from robot_stack.core.types import Joints
from robot_stack.robot.arm_messages import ArmCommand
from robot_stack.robot.config.rig import RigSpec
from robot_stack.robot.messages import EpisodeRequest
from robot_stack.robot.operator_input import Key
from robot_stack.robot.sim_state import SimState
from robot_stack.runtime.arm_client import ArmClient
from robot_stack.runtime.camera_monitor import CameraMonitor
from robot_stack.runtime.coroutines import InterruptionError, Steps, Timer
from robot_stack.runtime.operator.prompt import OperatorPrompt
from robot_stack.runtime.operator.status import Question
from robot_stack.runtime.sessions.protocol import Session
from robot_stack.runtime.slip_monitor import SlipMonitor

_AT_START = 0.02
"""In radians and metres alike."""
_SETTLE_S = 0.3
_CAMERA_LATENCY_S = 0.4
"""Allowed for, as it may not have been measured."""
_IMAGE_TIMEOUT_S = 3
_AUTO_PATIENCE_S = 5
_DOUBTED_PARK = "The arm's angles may be false, as {}, so watch it if you park it. "
_SHOW_HOME = "Press h once to home the arm, so that the cameras can check its joints after a collision."


class RigState:
    """What the sequencer and its preparation share. The sequencer refreshes it at every turn."""

    def __init__(self, rig: RigSpec, prompt: OperatorPrompt, cameras: CameraMonitor, *, auto: bool) -> None:
        self.rig, self.prompt, self.cameras, self.auto = rig, prompt, cameras, auto
        self.timer = Timer()
        self.arm = ArmClient(self.timer)
        self.sim: SimState | None = None
        self.setpoint: Joints = rig.arm.home
        """What the guard sent last."""
        self.request = EpisodeRequest()
        """For the simulator. It has a source only while an episode runs."""
        self.target: Joints | None = None
        """What we command, as the run's source. None while a leader arm commands, or nobody does."""
        self.by_hand = False
        """Whether keys and sticks move the arm in a demo."""
        self.shares_bus = False
        """Whether a leader drives the arm directly, over their shared bus."""
        self.advice = ""
        """What the operator should do while no question is open."""
        self.leader: Joints | None = None
        """The leader arm's pose, while it is being heard."""
        self.guidance = ""
        """How the operator should move the leader, to take over with it."""


class SimReset:
    """The simulator lays the scene out, and puts the arm at its start, in one tick."""

    def __init__(self, state: RigState) -> None:
        self._state = state

    def prepare(self, request: EpisodeRequest, session: Session) -> Steps:
        state = self._state
        state.setpoint = np.array(request.start or state.rig.arm.home)
        reset = ArmCommand(action="reset", pose=state.setpoint.tolist())
        if not state.auto:
            state.request = request.at_rest()
            yield from state.arm.call(reset)
            yield from self._wait_for_start(request, session)
        state.arm.send(reset.model_copy(update={"source": request.source}))
        state.target = state.setpoint

    def _wait_for_start(self, request: EpisodeRequest, session: Session) -> Steps:
        """Meanwhile the operator may take the scripted operator's place, or hand it back."""
        state = self._state
        while True:
            switch: Key = "by_script" if state.by_hand else "by_hand"
            key = yield from state.prompt.ask(
                "start",
                *[switch] * (request.handovers is None),
                cancel=lambda: state.arm.status.fault,
                preface=f"{session.title}\n",
                text="Press Enter to start.",
            )
            if key == "start":
                return
            state.by_hand = not state.by_hand


class ArmPreparation:
    """Clears faults, enables the arm, checks its angles and the cameras, and engages the source."""

    def __init__(self, state: RigState, slips: SlipMonitor) -> None:
        self._state, self._arm, self._prompt, self._timer = state, state.arm, state.prompt, state.timer
        self._slips = slips

    def prepare(self, request: EpisodeRequest, session: Session) -> Steps:
        state = self._state
        state.cameras.expect(request.positions)
        state.request = state.request.with_positions(request.positions)  # Moves an emulated tripod.
        self._slips.review()
        yield from self._power_up()
        is_home = yield from self._end_doubt(request)
        yield from self._wait_for_start(request, session, is_home=is_home)
        yield from self._engage(request)

    def offer_to_park(self) -> Steps:
        self._slips.review()
        while not (self._state.auto or self._state.shares_bus):
            with suppress(InterruptionError):
                preface = _DOUBTED_PARK.format(self._slips.doubt) if self._slips.doubt else ""
                if (yield from self._prompt.ask("park", "park", preface=preface)) == "park":
                    yield from self._power_up()
                    yield from self._execute(ArmCommand(action="park"))
                return

    def _power_up(self) -> Steps:
        arm = self._arm
        deadline_ns = self._timer.now_ns + to_ns(_AUTO_PATIENCE_S)
        while arm.status.fault:
            yield from self._prompt.ask("clear_fault", cancel=lambda: not arm.status.fault)
            if refusal := (yield from arm.call(ArmCommand(action="clear"))):
                if not self._state.auto or self._timer.now_ns > deadline_ns:
                    self._prompt.report_problem(refusal)
                yield from self._timer.pause(0.2)
        yield from arm.settle()
        if arm.status.phase == "off":
            yield from self._prompt.ask(
                "enable", cancel=lambda: arm.status.fault or arm.status.phase != "off"
            )
            yield from self._execute(ArmCommand(action="enable"))

    def _end_doubt(self, request: EpisodeRequest) -> Generator[None, None, bool]:
        """Waits until the angles can be trusted. Gives whether the arm went home for that."""
        state, slips, is_home = self._state, self._slips, False
        slips.review()
        while doubt := slips.doubt:
            preface = f"The arm's angles may be false, as {doubt}. "
            stays = state.shares_bus or request.from_here or request.calibration  # Homing drops a board.
            blind = "this run cannot move the arm home" if stays else slips.why_no_camera_can_tell()
            preface += f"No camera can check them, as {blind}. " if blind else ""
            if blind and state.auto:
                raise RobotStackError(preface + "Switch the arm off and on.")
            moves: tuple[Key, ...] = () if state.shares_bus else ("park",)
            question: Question = "power_cycle" if blind else "check_angles"
            key = yield from self._prompt.ask(question, *moves, cancel=self._has_fault, preface=preface)
            is_home = key == "start" and not blind
            if is_home:
                yield from self._go_home()
            elif key == "park":
                yield from self._execute(ArmCommand(action="park"))
            else:
                self._prompt.report_problem(f"The arm has not been switched off. {slips.last_resort}")
        return is_home

    def _go_home(self) -> Steps:
        """Moves the arm home, and has the calibrated cameras check its angles there."""
        cameras, timer = self._state.cameras, self._timer
        for _ in self._execute(ArmCommand(action="home")):
            self._slips.watch_homing()
            yield
        yield from timer.pause(_SETTLE_S)
        if not cameras.calibrated():
            return
        still_ns = timer.now_ns + to_ns(_CAMERA_LATENCY_S)
        if (yield from timer.wait(lambda: cameras.have_images_from(still_ns), _IMAGE_TIMEOUT_S)):
            problem = self._slips.check_at_home()
        else:
            problem = self._slips.doubt and "The angles cannot be checked, as a camera sends no image."
        if problem:
            self._prompt.report_problem(problem + " Switch the arm off and on." * self._state.auto)

    def _go_to_start(self, request: EpisodeRequest) -> Steps:
        if request.start or request.calibration:  # A board would hide the gripper from the cameras.
            yield from self._execute(
                ArmCommand(action="move" if request.start else "home", pose=request.start)
            )
            yield from self._timer.pause(_SETTLE_S)
        else:
            yield from self._go_home()
        if self._slips.doubt:
            raise InterruptionError

    def _wait_for_start(self, request: EpisodeRequest, session: Session, *, is_home: bool) -> Steps:
        state, prompt = self._state, self._prompt
        # A leader's start is wherever the leader is, and homing would drop a calibration board.
        anywhere = request.from_here or (
            request.source == "teleop" and not state.auto and (request.calibration or not state.by_hand)
        )
        start = state.setpoint if is_home and not request.start else None
        moves: tuple[Key, ...] = () if state.shares_bus or request.from_here else ("home", "park")

        def is_placed() -> bool:
            there = start is not None and np.abs(state.setpoint - start).max() < _AT_START
            return bool(anywhere or state.shares_bus or there)

        while True:
            if is_placed():
                state.request = request.at_rest()
                hints = state.cameras.guidance()
                if moves and start is None and not request.calibration and self._slips.lacks_references():
                    hints.append(_SHOW_HOME)
                preface = "\n".join([session.title, session.set_up, *hints, ""])
                key = yield from prompt.ask(
                    "start", *moves, "accept_view", cancel=self._has_fault, preface=preface
                )
            else:
                key = yield from prompt.ask("move_to_start", *moves, cancel=self._has_fault)
                key = "home" if key == "start" else key
            if key == "home":
                yield from self._go_to_start(request)
                start = state.setpoint
            elif key == "park":
                yield from self._execute(ArmCommand(action="park"))
            elif key == "accept_view":
                prompt.report_problem(state.cameras.accept_views())
            elif problems := (yield from self._check_cameras(request)):
                prompt.report_problem("\n".join(problems))
            elif is_placed():  # A service may have moved it meanwhile.
                return

    def _check_cameras(self, request: EpisodeRequest) -> Generator[None, None, list[str]]:
        state, timer = self._state, self._timer
        if state.sim:
            laid_out = timer.wait(
                lambda: state.sim and state.sim.ready == request.serial, 2 * _AUTO_PATIENCE_S
            )
            if not (yield from laid_out):
                raise RobotStackError("The simulator does not lay out the scene; see its log.")
            yield from timer.pause(_SETTLE_S)
        yield from timer.wait(
            lambda: not state.cameras.stall(), _IMAGE_TIMEOUT_S + state.auto * _AUTO_PATIENCE_S
        )
        if stall := state.cameras.stall():
            return [f"Nothing can start, as {stall}."]
        problems = state.cameras.check_views()
        advice = (
            "Fix that and press Enter. If it was moved on purpose, press v to make this view its reference."
        )
        return [*problems, advice] if problems and not state.auto else problems

    def _engage(self, request: EpisodeRequest) -> Steps:
        state = self._state
        by_leader = request.source == "teleop" and not state.by_hand
        if not by_leader:
            state.target = state.setpoint
        elif not state.auto:
            approach = " The arm will move slowly to the leader's pose." * (not state.shares_bus)
            state.advice = f"Move the leader and its trigger a little.{approach}"
            self._prompt.say(state.advice)
        holds_board = bool(request.calibration) and by_leader and not state.auto
        yield from self._execute(ArmCommand(action="follow", source=request.source, keep_grip=holds_board))

    def _execute(self, command: ArmCommand) -> Steps:
        """Waits until the arm has carried the command out, and raises `InterruptionError` if it has not."""
        yield from self._arm.settle()
        if (refusal := (yield from self._arm.call(command))) and not self._has_fault():
            self._prompt.report_problem(refusal)
        yield from self._arm.settle()
        if refusal or self._has_fault():
            raise InterruptionError

    def _has_fault(self) -> bool:
        return self._arm.status.fault is not None

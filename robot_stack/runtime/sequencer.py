"""Runs a session on a free-running rig, where a request cannot simply reset the world."""

from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from robot_stack.core.clock import to_ns
from robot_stack.core.errors import RobotStackError
from robot_stack.core.progress import Listener
from robot_stack.core.types import Joints
from robot_stack.datasets.reference_images import ReferenceImages
from robot_stack.drivers.inputs.keyboard import JOG_HELP
from robot_stack.robot.arm_messages import ArmCommand, ArmStatus, Fault
from robot_stack.robot.config.rig import RigSpec
from robot_stack.robot.jog import Jog
from robot_stack.robot.messages import EpisodeRequest, Readings
from robot_stack.robot.operator_input import Key, OperatorInput
from robot_stack.robot.safety.bus_monitor import UNGUARDED
from robot_stack.runtime.camera_monitor import CameraMonitor
from robot_stack.runtime.operator.prompt import Crew, InterruptionError, Steps
from robot_stack.runtime.operator.status import Prompt, SessionStatus
from robot_stack.runtime.sessions.protocol import StagedSession

_THERE = 0.02
"""In radians and metres alike."""
_SETTLE_S = 0.3
_IMAGE_TIMEOUT_S = 3
_AUTO_PATIENCE_S = 5
_MAX_AUTO_FAULTS = 3
_START = "Stand clear, then press Enter to start."


@dataclass(frozen=True)
class Directions:
    orders: list[ArmCommand]
    cue: EpisodeRequest
    """For the simulator of an emulated rig. It has a source only while the episode runs."""
    target: Joints | None
    """The command of the run's source, unless that is a leader arm."""


class EpisodeSequencer:
    """Before it puts a session's request in force, it has the arm cleared, enabled and at its start, the scene
    laid out, the cameras' views checked, and the source engaged. The operator asks for each motion.
    """

    def __init__(
        self,
        session: StagedSession,
        rig: RigSpec,
        views: ReferenceImages | None,
        listener: Listener,
        *,
        auto: bool,
    ) -> None:
        self._session, self._rig = session, rig
        self._crew, self._lookout = Crew(listener, auto=auto), CameraMonitor(rig, views)
        self._wanted: EpisodeRequest | None = None
        self._in_force = self._shown = EpisodeRequest()
        self._laid_out: int | None = None
        self._setpoint: Joints = np.zeros(7)
        self._target: Joints | None = None
        self._jog: Jog | None = None
        self.is_done = self._rolling = self._teleoperated = False
        self._faults_in_a_row = 0
        self._told: Fault | None = None
        self._advice = ""
        self._script = self._run()

    def prompt(self, brief: SessionStatus) -> Prompt:
        crew, by_hand = self._crew, self._teleoperated and self._rig.teleop.driver == "keyboard"
        if self._rolling:
            return Prompt(stage=brief.stage, keys=brief.keys, by_hand=by_hand)
        is_ready = crew.question is not None and crew.question.endswith(_START)
        return Prompt(
            stage="done" if self.is_done else "ready" if is_ready else "preparing",
            keys=crew.choices if crew.question else (),
            question=_START if is_ready else crew.question or self._advice,
            complaint=crew.complaint,
            by_hand=by_hand,
        )

    def press(self, key: Key) -> str | None:
        """Acts on a key, or says why not."""
        crew = self._crew
        if key == "stop":
            crew.send(ArmCommand(action="stop"))
        elif crew.answer("start" if key == "go" else key):
            pass
        elif self._rolling and (key == "go" or key == "keep"):
            return self._session.request("keep")
        elif self._rolling and (key == "redo" or key == "success" or key == "failure"):
            return self._session.request(key)
        else:
            return crew.question or (self._hint if self._rolling else "Wait for the arm. Space stops it.")
        return None

    def step(
        self, readings: Readings, arm: ArmStatus, laid_out: int | None, gesture: OperatorInput
    ) -> Directions | None:
        """`laid_out` is the serial of the request that the simulator is ready for. None ends the run."""
        crew = self._crew
        crew.now_ns, crew.arm, self._laid_out = readings.now_ns, arm, laid_out
        self._lookout.update(readings)
        self._setpoint = readings.commands[-1].position if readings.commands else self._setpoint
        for key in gesture.keys:
            if refusal := self.press(key):
                crew.say(refusal, is_record=self._rolling)
        if arm.fault and arm.fault != self._told:
            self._report(arm.fault)
        self._told = arm.fault

        orders = self._session.step(replace(readings, cue=self._in_force))
        self._wanted = orders.cue if orders else None
        if self._jog is not None:
            self._jog.obey(gesture, self._setpoint)
            self._target = self._jog.target
        elif self._target is not None and orders and orders.target is not None:
            self._target = orders.target  # Without one, the last is repeated, and the arm holds.
        try:
            next(self._script)
        except StopIteration:
            return None
        return Directions(crew.take_orders(), self._shown, self._target)

    @property
    def _shares_bus(self) -> bool:
        return self._rig.teleop.driver == "shared_leader" and self._teleoperated

    @property
    def _hint(self) -> str:
        by_keys = self._teleoperated and self._rig.teleop.driver == "keyboard"
        hint = (
            self._session.hint.replace("stops the arm", "ends it") if self._shares_bus else self._session.hint
        )
        return f"{hint}\n{JOG_HELP}" if by_keys else hint

    def _report(self, fault: Fault) -> None:
        self._crew.say(
            f"{'The take ended' if self._shares_bus else 'The arm stopped'} because {fault.cause}."
        )
        if self._rolling:
            self._session.interrupt(fault)
        if self._crew.auto and not (
            fault.blame in ("command", "obstacle") and self._in_force.source == "policy"
        ):
            self._faults_in_a_row += 1
            if fault.blame == "operator" or self._faults_in_a_row == _MAX_AUTO_FAULTS:
                raise RobotStackError(f"The arm stopped because {fault.cause}.")

    def _run(self) -> Steps:
        self._teleoperated = self._wanted is not None and self._wanted.source == "teleop"
        if self._shares_bus:
            self._crew.say(UNGUARDED)
        while (cue := self._wanted) is not None:
            with suppress(InterruptionError):
                yield from self._prepare(cue)
                yield from self._engage(cue)
                yield from self._roll(cue)
            self._target, self._jog, self._advice = None, None, ""
            yield
        self.is_done = True
        while not (self._crew.auto or self._shares_bus):
            with suppress(InterruptionError):
                question = (
                    "Done. The arm falls when it is switched off, so p parks it. Enter leaves it as it is."
                )
                if (yield from self._crew.ask(question, "park", despite_fault=True)) == "park":
                    yield from self._power_up()
                    yield from self._crew.carry_out(ArmCommand(action="park"))
                return

    def _power_up(self) -> Steps:
        crew = self._crew
        deadline_ns = crew.now_ns + to_ns(_AUTO_PATIENCE_S)
        while crew.arm.fault:
            yield from crew.ask(
                "Fix the cause, then press Enter to clear the fault.",
                despite_fault=True,
                moot=lambda: not crew.arm.fault,
            )
            if refusal := (yield from crew.request(ArmCommand(action="clear"))):
                if not crew.auto or crew.now_ns > deadline_ns:
                    crew.complain(refusal)
                yield from crew.pause(0.2)
        yield from crew.settle()
        if crew.arm.phase == "off":
            yield from crew.ask(
                "Press Enter to enable the arm. It will hold the pose that it is in.",
                moot=lambda: crew.arm.phase != "off",
            )
            yield from crew.carry_out(ArmCommand(action="enable"))

    def _prepare(self, cue: EpisodeRequest) -> Steps:
        crew = self._crew
        yield from self._power_up()
        to_start = ArmCommand(action="move", pose=cue.start) if cue.start else ArmCommand(action="home")
        # A leader's start is wherever the leader is, and homing would drop a calibration board.
        anywhere = self._teleoperated and not crew.auto and (cue.showing or not self._rig.is_jogged)
        start: Joints | None = None
        moves: tuple[Key, ...] = () if self._shares_bus else ("home", "park")

        def is_placed() -> bool:
            there = start is not None and np.abs(self._setpoint - start).max() < _THERE
            return bool(anywhere or self._shares_bus or there)

        while True:
            if is_placed():
                self._shown = cue.at_rest()
                question = f"{self._session.briefing}\n{_START}"
                key = yield from crew.ask(question, *moves, "accept_view")
            else:
                key = yield from crew.ask(
                    "Stand clear. Enter opens the gripper and moves the arm to its start.", *moves
                )
                key = "home" if key == "start" else key
            if key == "home":
                yield from crew.carry_out(to_start)
                yield from crew.pause(_SETTLE_S)
                start = self._setpoint
            elif key == "park":
                yield from crew.carry_out(ArmCommand(action="park"))
            elif key == "accept_view":
                crew.complain(self._lookout.accept())
            elif problems := (yield from self._inspect(cue)):
                crew.complain("\n".join(problems))
            elif is_placed():  # A service may have moved it meanwhile.
                return

    def _inspect(self, cue: EpisodeRequest) -> Generator[None, None, list[str]]:
        crew = self._crew
        if self._rig.needs_simulator:
            if not (yield from crew.wait(lambda: self._laid_out == cue.serial, 2 * _AUTO_PATIENCE_S)):
                raise RobotStackError("The simulator does not lay out the scene; see its log.")
            yield from crew.pause(_SETTLE_S)
        yield from crew.wait(
            lambda: not self._lookout.stall(), _IMAGE_TIMEOUT_S + crew.auto * _AUTO_PATIENCE_S
        )
        if stall := self._lookout.stall():
            return [f"Nothing can start, as {stall}."]
        doubts = self._lookout.doubts()
        advice = (
            "Fix that and press Enter. If it was moved on purpose, press v to keep the tag for its new view."
        )
        return [*doubts, advice] if doubts and not crew.auto else doubts

    def _engage(self, cue: EpisodeRequest) -> Steps:
        crew = self._crew
        if not self._teleoperated or self._rig.is_jogged:
            self._target = self._setpoint
        elif not crew.auto:
            closing_in = " The arm closes in on it slowly." * (not self._shares_bus)
            self._advice = f"Move the leader and its trigger a little.{closing_in}"
            crew.say(self._advice)
        holds_board = bool(cue.showing) and not (crew.auto or self._rig.is_jogged)
        yield from crew.carry_out(ArmCommand(action="follow", source=cue.source, keep_grip=holds_board))
        if self._teleoperated and self._rig.is_jogged:
            self._jog = Jog(self._rig.piper, self._setpoint)

    def _roll(self, cue: EpisodeRequest) -> Steps:
        crew = self._crew
        self._in_force = self._shown = cue
        self._rolling, stopping = True, False
        if not crew.auto:
            crew.say(self._hint)
        while self._wanted == cue:
            unseen = None if crew.arm.phase == "following" else "it was held and cleared within one turn"
            if not (stopping or crew.arm.fault) and (cause := self._lookout.stall() or unseen):
                stopping = True
                crew.send(ArmCommand(action="stop", fault=Fault(cause=cause)))
            yield
        crew.send(ArmCommand(action="rest"))
        self._shown, self._target, self._jog = cue.at_rest(), None, None
        if not crew.arm.fault:
            self._faults_in_a_row = 0
        while self._wanted is not None and self._wanted.serial == cue.serial:  # For a verdict, or to save.
            yield
        self._rolling = False
        yield from crew.wait(lambda: crew.arm.phase != "following", _AUTO_PATIENCE_S)

"""Carries out the console's keys on the simulator in lock-step, as the sequencer does on a free-running rig."""

from collections.abc import Callable

from robot_stack.core.errors import RobotStackError
from robot_stack.core.progress import Progress
from robot_stack.robot.arm_messages import STOPPED
from robot_stack.robot.config.arm import PiperArmSpec
from robot_stack.robot.jog import Jog
from robot_stack.robot.kinematics import HOME
from robot_stack.robot.messages import Readings, SessionOutput
from robot_stack.robot.operator_input import Key
from robot_stack.runtime.operator.console_bridge import ConsoleBridge
from robot_stack.runtime.operator.status import Prompt
from robot_stack.runtime.sessions.protocol import BriefedSession

OPERATOR = "console"


class Twinhand:
    """Between episodes, the operator may take the scripted operator's place."""

    def __init__(
        self,
        session: BriefedSession,
        desk: ConsoleBridge,
        hand_over: Callable[[str | None], None] | None = None,
    ) -> None:
        """`hand_over` tells the session who drives. An automatic run has none."""
        self._session, self._desk, self._hand_over = session, desk, hand_over
        self._by_hand = False
        self._jog: Jog | None = None
        self._serial: int | None = None

    @property
    def target(self) -> tuple[float, ...]:
        """Where the operator wants the arm at the next tick. Empty while the script has it."""
        return tuple(self._jog.target.tolist()) if self._jog else ()

    def step(self, readings: Readings) -> SessionOutput | None:
        gesture = self._desk.read(readings.now_ns)
        for key in gesture.keys:
            self._press(key)
        orders = self._session.step(readings)
        if orders is not None and orders.cue.serial != self._serial:
            self._serial, is_driven = orders.cue.serial, self._by_hand and orders.cue.source
            self._jog = Jog(PiperArmSpec(driver="piper"), HOME) if is_driven else None
        elif self._jog is not None and readings.commands:
            self._jog.obey(gesture, readings.commands[-1].position)
        brief = self._session.brief
        switch: tuple[Key, ...] = ("by_script" if self._by_hand else "by_hand",)
        keys = brief.keys + switch * (brief.stage == "ready" and self._hand_over is not None)
        self._desk.show(brief, Prompt(stage=brief.stage, keys=keys, by_hand=self._by_hand), readings)
        return orders

    def _press(self, key: Key) -> None:
        stage = self._session.brief.stage
        if self._hand_over is None:  # Then no other key is on offer.
            raise RobotStackError(f"The arm stopped because {STOPPED.cause}. Run this again to go on.")
        if key == "stop" and stage == "running":
            self._session.interrupt(STOPPED)
        elif key in ("by_hand", "by_script") and stage == "ready":
            self._by_hand = key == "by_hand"
            self._hand_over(OPERATOR if self._by_hand else None)
        elif (key == "start" or key == "keep" or key == "redo") and (refusal := self._session.request(key)):
            self._desk.tell(Progress(0, 0, refusal, needs_operator=True, is_record=True))

"""Runs a session's episodes on any rig: prepare, wait for the operator, run, stop, and again."""

import time
from contextlib import closing, suppress
from dataclasses import dataclass, replace

import numpy as np

from robot_stack.core.clock import to_ns
from robot_stack.core.errors import RobotStackError, StoppedError
from robot_stack.core.progress import Listener
from robot_stack.core.types import Joints
from robot_stack.datasets.arm_history import ArmHistory
from robot_stack.datasets.reference_images import ReferenceImages
from robot_stack.drivers.inputs.keyboard import JOG_HELP
from robot_stack.robot.arm_messages import STOPPED, ArmCommand, ArmStatus, Fault
from robot_stack.robot.config.rig import RigSpec
from robot_stack.robot.jog import Jog
from robot_stack.robot.messages import EpisodeRequest, Readings, Source
from robot_stack.robot.operator_input import Key, OperatorInput
from robot_stack.robot.safety.bus_monitor import UNGUARDED
from robot_stack.robot.sim_state import SimState
from robot_stack.runtime.camera_monitor import CameraMonitor
from robot_stack.runtime.coroutines import InterruptionError, Steps
from robot_stack.runtime.handover import hand_over
from robot_stack.runtime.operator.prompt import OperatorPrompt
from robot_stack.runtime.operator.status import Prompt, Question
from robot_stack.runtime.preparation import ArmPreparation, RigState, SimReset
from robot_stack.runtime.sessions.protocol import Session
from robot_stack.runtime.slip_monitor import SlipMonitor

_MAX_AUTO_FAULTS = 3
_STOP_TIMEOUT_S = 5
_HALTED = Fault(cause="the check told it to")


@dataclass(frozen=True)
class SequencerOutput:
    commands: list[ArmCommand]
    request: EpisodeRequest
    """For the simulator, if the rig has one."""
    target: Joints | None
    """The joint target from the policy, the replay, the script or the keys. A leader arm sends its own."""
    source: Source | None
    """Whose target it is."""
    plan: Joints | None
    """The policy's running chunk, if the operator may see it."""


class EpisodeSequencer:
    """Steps the session, and puts each of its requests into effect once the rig and the operator are ready.

    Every key comes through `press`: from the terminal, a pedal, a gamepad, the console or a ROS service.
    """

    def __init__(
        self, session: Session, rig: RigSpec, views: ReferenceImages | None, listener: Listener, *, auto: bool
    ) -> None:
        self._session, self._rig = session, rig
        self._prompt = OperatorPrompt(listener, auto=auto)
        self._state = RigState(rig, self._prompt, CameraMonitor(rig, views), auto=auto)
        self._arm = self._state.arm
        self._slips = SlipMonitor(rig, self._state.cameras, ArmHistory.of(rig), session.store)
        self._wanted: EpisodeRequest | None = None
        """What the session asked for in its last step. None once it, or the operator, ends the run."""
        self._active = EpisodeRequest()
        """The latest request that was put into effect. The session records once it sees its own here."""
        self._source: Source | None = None
        """The source that commands the arm, or is about to."""
        self._jog: Jog | None = None
        self.is_done = self._in_episode = self._is_ended_early = False
        self._episode_unix_ns = 0
        self._early_key: Key | None = None
        self._faults_in_a_row = 0
        self._steps = self._run()

    @property
    def question(self) -> Question | None:
        """What the operator is being asked."""
        return self._prompt.question

    @property
    def accepts_keys(self) -> bool:
        """In the simulator, keys wait while an episode is saved. Piped input may thus end at its last key."""
        return not (self._rig.arm.is_simulated and self.prompt().stage == "saving")

    def prompt(self) -> Prompt:
        """What the console shows, and which keys it offers."""
        prompt = self._prompt
        # The console may move the arm only on a rig that is driven by keys.
        by_hand = self._state.by_hand and self._rig.teleop.key_step_m > 0
        if self._in_episode and (status := self._session.status):
            return Prompt(
                stage=status.stage, keys=status.keys, guidance=self._state.guidance, by_hand=by_hand
            )
        return Prompt(
            stage="done" if self.is_done else "ready" if prompt.question == "start" else "preparing",
            keys=(*prompt.choices, "end_run") if self._may_end_run else prompt.choices,
            question=prompt.text or self._state.advice,
            problem=prompt.problem,
            cameras_to_align=self._state.cameras.to_align,
            by_hand=by_hand,
        )

    def press(self, key: Key) -> str | None:
        """Acts on a key, or says why not."""
        offered = self.prompt().keys if key in ("take_over", "hand_back", "switch") else ()
        if key == "switch":
            key = "hand_back" if "hand_back" in offered else "take_over"
        if key == "stop":
            self._arm.send(ArmCommand(action="stop"))
            if (
                self._state.auto and self._rig.arm.is_simulated
            ):  # A reset in this very tick would clear the stop.
                self._report(STOPPED)
        elif key == "end_run" and self._may_end_run:
            self._is_ended_early = True
        elif not (self._prompt.answer("start" if key == "go" else key) or self._buffer(key)):
            if self._in_episode and key in ("go", "keep", "redo", "success", "failure", *offered):
                return self._session.handle("keep" if key == "go" else key)
            return (
                self._hint if self._in_episode else self._prompt.text or "Wait for the arm. Space stops it."
            )
        return None

    def step(
        self, readings: Readings, arm: ArmStatus, sim: SimState | None, operator: OperatorInput
    ) -> SequencerOutput | None:
        """One turn of the session's loop. None ends the run."""
        state, known_fault = self._state, self._arm.status.fault
        state.timer.now_ns, self._arm.status, state.sim = readings.now_ns, arm, sim
        state.cameras.update(readings)
        self._slips.update(readings, arm, self._episode_unix_ns if self._in_episode else None)
        state.setpoint = readings.commands[-1].position if readings.commands else state.setpoint
        leader, timeout_ns = readings.leader, to_ns(self._rig.arm.command_timeout_s)
        state.leader = leader.position if leader and readings.now_ns - leader.stamp_ns <= timeout_ns else None
        early, self._early_key = self._early_key, None
        for key in [early, *operator.keys] if early else operator.keys:
            if refusal := self.press(key):
                self._prompt.say(refusal, is_record=self._in_episode)
        if arm.fault and not (known_fault and known_fault.cause == arm.fault.cause):
            self._report(arm.fault)

        output = self._session.step(self._for_session(readings))
        self._wanted = output.request if output and not self._is_ended_early else None
        if output and output.halt:
            self._arm.send(ArmCommand(action=output.halt, fault=_HALTED))
        if self._jog is not None:
            self._jog.apply(operator, state.setpoint)
            state.target = self._jog.target
        elif (
            state.target is not None
            and sim
            and self._active.source == "teleop"
            and not state.by_hand
            and self._rig.arm.is_simulated
        ):
            state.target = np.array(sim.hand)  # The scripted operator needs no leader arm here.
        elif state.target is not None and output and output.target is not None:
            state.target = output.target  # Without one, the last is repeated, and the arm holds.
        try:
            next(self._steps)
        except StopIteration:
            return None
        plan = output.plan if output else None
        return SequencerOutput(self._arm.pop_commands(), state.request, state.target, self._source, plan)

    def _for_session(self, readings: Readings) -> Readings:
        """Adds what only the sequencer and the simulator know."""
        state, sim = self._state, self._state.sim
        is_scripted = self._rig.has_scripted_operator and not state.by_hand
        script_plays = bool(is_scripted and sim and sim.played != state.request.serial)
        if sim and self._rig.arm.is_simulated:  # In lock-step the arm reports only after the session's turn.
            readings = replace(readings, states=[sim.joints])
        return replace(
            readings,
            request=self._active,
            objects=sim.snapshot.objects if sim and not self._rig.is_attended else {},
            playing=script_plays or state.cameras.video_plays,
            operator="console" if state.by_hand and not self._rig.is_jogged else self._rig.operator,
            awaits_operator=self._prompt.is_waiting,
        )

    def _buffer(self, key: Key) -> bool:
        """In the simulator, remembers a start that comes before its prompt. On hardware it never does."""
        if key not in ("go", "start") or self._state.auto or not self._rig.arm.is_simulated:
            return False
        stage = self.prompt().stage
        if stage == "deciding" and key == "start":
            self._session.handle("keep")
        elif stage not in ("saving", "preparing"):
            return False
        self._early_key = key
        return True

    @property
    def _may_end_run(self) -> bool:
        """Only between episodes, when that loses nothing."""
        return self._prompt.is_waiting and not self.is_done

    @property
    def _hint(self) -> str:
        stop = "Space ends the episode." if self._state.shares_bus else "Space stops the arm."
        by_keys = self._state.by_hand and self._rig.is_jogged and self._rig.teleop.key_step_m
        by_keys = by_keys and self._source == "teleop"
        return f"{self._session.hint} {stop}" + f"\n{JOG_HELP}" * bool(by_keys)

    def _report(self, fault: Fault) -> None:
        what = "The episode ended" if self._state.shares_bus else "The arm stopped"
        self._prompt.say(f"{what} because {fault.cause}.")
        if self._in_episode:
            self._session.interrupt(fault)
        caused_by_policy = fault.blame in ("command", "obstacle") and self._active.source == "policy"
        if self._state.auto and not caused_by_policy:
            self._faults_in_a_row += 1
            if fault.blame == "operator" or self._faults_in_a_row == _MAX_AUTO_FAULTS:
                kind = StoppedError if fault.blame == "operator" else RobotStackError
                raise kind(f"The arm stopped because {fault.cause}.")

    def _run(self) -> Steps:
        state, rig = self._state, self._rig
        if self._wanted is not None and self._wanted.source == "teleop":
            state.by_hand, state.shares_bus = rig.is_jogged, rig.teleop.mode == "shared_bus"
        elif self._wanted is not None and self._wanted.handovers is not None:
            state.by_hand = rig.teleop.mode == "jog"
        if state.shares_bus:
            self._prompt.say(UNGUARDED)
        preparation = SimReset(state) if rig.arm.is_simulated else ArmPreparation(state, self._slips)
        while (request := self._wanted) is not None:
            self._source = request.source
            with suppress(InterruptionError):
                yield from self._prepare(preparation, request)
                yield from self._run_episode(request)
                continue
            state.target, state.advice = None, ""
            yield
        self.is_done = True
        if isinstance(preparation, ArmPreparation):
            yield from preparation.offer_to_park()

    def _prepare(self, preparation: SimReset | ArmPreparation, request: EpisodeRequest) -> Steps:
        """Withdraws an open question, and raises `InterruptionError`, if its episode is no longer wanted."""
        with closing(preparation.prepare(request, self._session)) as steps:
            for _ in steps:
                yield
                if self._prompt.is_waiting and self._wanted != request:
                    raise InterruptionError

    def _run_episode(self, request: EpisodeRequest) -> Steps:
        self._in_episode, self._episode_unix_ns, self._state.advice = True, time.time_ns(), ""
        yield from self._run_source(request)
        while (wanted := self._wanted) is not None and wanted.serial == request.serial:
            if wanted.source is not None and wanted.handovers != request.handovers:
                request = wanted
                yield from self._hand_over(request)
            else:
                yield  # To judge it, or to save.
        self._in_episode = False
        yield from self._state.timer.wait(lambda: self._arm.status.phase != "following", _STOP_TIMEOUT_S)

    def _hand_over(self, request: EpisodeRequest) -> Steps:
        """The session may change its mind at any turn, and then the arm just goes on holding."""
        self._source = request.source
        for _ in hand_over(self._state, request):
            yield
            if self._wanted != request:
                break
        self._state.guidance = ""
        if self._wanted == request:
            yield from self._run_source(request)
        else:
            self._rest(request)

    def _run_source(self, request: EpisodeRequest) -> Steps:
        """Lets the request's source, which is engaged, command the arm while the session wants it to."""
        state, arm, stopping = self._state, self._arm, False
        self._active = state.request = request
        is_jogged = state.by_hand and request.source == "teleop"
        self._jog = Jog(self._rig.arm, state.setpoint) if is_jogged else None
        if not state.auto:
            self._prompt.say(self._hint)
        yield
        while self._wanted == request:
            missed = None if arm.status.phase == "following" else "a fault was cleared before it was seen"
            if not (stopping or arm.status.fault) and (cause := state.cameras.stall() or missed):
                stopping = True
                arm.send(ArmCommand(action="stop", fault=Fault(cause=cause)))
            yield
        self._rest(request)
        if not arm.status.fault:
            self._faults_in_a_row = 0

    def _rest(self, request: EpisodeRequest) -> None:
        self._arm.send(ArmCommand(action="rest"))
        self._state.request, self._state.target, self._jog = request.at_rest(), None, None

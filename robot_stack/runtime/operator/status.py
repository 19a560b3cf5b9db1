"""The status that a running session reports. The console displays it, and makes no decisions."""

from typing import Literal

from pydantic import Field

from robot_stack.analysis.metrics.stopping_rule import StopAdvice
from robot_stack.core.records import Record
from robot_stack.datasets.recorder import SessionContext
from robot_stack.design.plan import Slot
from robot_stack.design.scene import Scene
from robot_stack.robot.calibration import Calibration
from robot_stack.robot.operator_input import Key

Stage = Literal["running", "deciding", "saving", "done", "policy_driving", "taking_over", "handing_back"]
"""The last three are of corrections, where `running` means that the operator drives."""
Question = Literal["clear_fault", "enable", "check_angles", "power_cycle", "move_to_start", "start", "park"]
"""What the sequencer may be waiting for the operator to allow."""


class EpisodeResult(Record):
    """What became of the latest episode."""

    grade: Literal["good", "flawed", "not_kept", "success", "failure", "void"]
    """The first three are of a demo and its quality check, and the others are of a trial."""
    text: str
    figures: str = ""


class SessionStatus(Record):
    """A session's progress, and the episode that is next or under way."""

    activity: Literal["collect", "evaluate", "correct"]
    study: str
    """The study's folder."""
    done: int
    total: int
    stage: Stage
    keys: tuple[Key, ...] = ()
    """The keys that the session would accept."""
    tags: dict[str, str] = Field(default_factory=dict)
    instruction: str = ""
    set_up: str = ""
    success: str = ""
    """The task's own sentence on what counts as a success."""
    cameras: tuple[str, ...] = ()
    """Those that the policy sees."""
    camera_positions: dict[str, str] = Field(default_factory=dict)
    first_trial: str | None = None
    """The id of the trial whose first frames show how to restore this scene."""
    scene: Scene | None = None
    changes: tuple[str, ...] = ()
    """The factors whose values differ from the previous episode's."""
    code: str = ""
    """The label that stands for the policy in a blind comparison."""
    is_repeat: bool = False
    length_s: float = 0.0
    script: str = ""
    """Says that the scripted operator is driving, or how it has ended."""
    result: EpisodeResult | None = None
    stopping: StopAdvice | None = None

    def with_episode(self, context: SessionContext, slot: Slot, **details: object) -> "SessionStatus":
        spec, task = context.study.spec, context.study.spec.task_for(slot.cell)
        episode = {
            "tags": dict(slot.cell),
            "instruction": spec.instruction_for(slot),
            "set_up": task.set_up,
            "success": task.success,
            "camera_positions": spec.positions_for(slot.cell),
            "cameras": tuple(context.image_slots(slot.cell).values()),
        }
        return self.model_copy(update=episode | details)


class Prompt(Record):
    """The rig's stage, and the question and keys that it is waiting for."""

    stage: Stage | Literal["preparing", "ready"]
    keys: tuple[Key, ...] = ()
    question: str = ""
    guidance: str = ""
    """How to move the leader for a takeover. Unlike the question, it changes all the time."""
    problem: str = ""
    """Why the last answer had no effect."""
    cameras_to_align: tuple[str, ...] = ()
    """Those that the operator has to line up with their reference images."""
    by_hand: bool = False
    """Whether keys and sticks drive the arm in an episode."""


class NextStep(Record):
    purpose: str
    command: str


class Ending(Record):
    """How a run ended, and what the operator can do next."""

    kind: Literal["complete", "stopped", "failed"]
    count: str
    """Such as "11 of 16 are saved"."""
    text: str
    next_steps: tuple[NextStep, ...]


class RigSummary(Record):
    """The facts about the rig. Only the calibration changes in a run, when a tripod is moved."""

    robot: str
    cameras: tuple[str, ...]
    wrist_cameras: tuple[str, ...]
    calibration: dict[str, Calibration]
    table_height_m: float
    is_automatic: bool
    warning: str


class DeviceHealth(Record):
    part: str
    text: str
    ok: bool


class ConsoleStatus(Record):
    stamp_ns: int
    """On the host's monotonic clock. Commands repeat it, so that late ones can be ignored."""
    prompt_id: int
    """Increases with each prompt. Commands repeat it, so that a key cannot answer a later question."""
    session: SessionStatus
    prompt: Prompt
    health: tuple[DeviceHealth, ...]
    fault: str | None
    last_stop: str
    """Why the arm was stopped and what that did. It outlasts the fault, until the next episode begins."""
    ending: Ending | None
    remaining_s: float | None
    messages: tuple[str, ...]

"""What a running session shows of itself. The console draws it, and decides nothing."""

from typing import Literal

from pydantic import Field

from robot_stack.analysis.metrics.stopping_rule import StopAdvice
from robot_stack.core.records import Record
from robot_stack.design.scene import Scene
from robot_stack.robot.calibration import Calibration
from robot_stack.robot.operator_input import Key

Stage = Literal["running", "deciding", "saving", "done"]
Question = Literal["clear_fault", "enable", "move_to_start", "start", "park"]
"""What the sequencer may be waiting for the operator to allow."""


class EpisodeResult(Record):
    """What became of the latest episode."""

    grade: Literal["good", "flawed", "not_kept"]
    text: str
    figures: str = ""


class SessionStatus(Record):
    """The episode that is due or under way."""

    activity: Literal["collect", "evaluate"]
    done: int
    total: int
    stage: Stage
    keys: tuple[Key, ...] = ()
    """The keys that the session would accept."""
    tags: dict[str, str] = Field(default_factory=dict)
    instruction: str = ""
    camera: str = ""
    scene: Scene | None = None
    changes: tuple[str, ...] = ()
    """The factors to set up anew."""
    code: str = ""
    """What the operator may know of a trial's policy."""
    is_repeat: bool = False
    length_s: float = 0.0
    result: EpisodeResult | None = None
    stopping: StopAdvice | None = None


class Prompt(Record):
    """What the rig waits for."""

    stage: Stage | Literal["preparing", "ready"]
    keys: tuple[Key, ...] = ()
    question: str = ""
    problem: str = ""
    """Why the last answer came to nothing."""
    by_hand: bool = False
    """Whether keys and sticks drive the arm in an episode."""


class RigSummary(Record):
    """What stays the same throughout a run."""

    robot: str
    cameras: tuple[str, ...]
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
    """On the host's monotonic clock. A command quotes it, which shows how old the command may be."""
    turn: int
    """Counts the prompts. A key quotes it, and so cannot answer a question that came later."""
    session: SessionStatus
    prompt: Prompt
    health: tuple[DeviceHealth, ...]
    fault: str | None
    remaining_s: float | None
    messages: tuple[str, ...]

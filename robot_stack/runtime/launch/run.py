"""One run of the nodes, as plain data. Every node is handed the same `Run`."""

import secrets
from pathlib import Path

from pydantic import Field

from robot_stack.core.clock import Clock, ClockDomain, HostClock, Pacing, SimulatedClock
from robot_stack.core.records import Record
from robot_stack.drivers.rig_file import Rig
from robot_stack.robot.messages import BoardRequest, Source

SIM = "sim"
CAMERA_PREFIX = "camera_"
STATE_PUBLISHER = "robot_state_publisher"

_START_TIMEOUT_S = 180.0


class Collection(Record):
    study: Path
    auto: bool
    count: int | None


class PolicyAddress(Record):
    name: str
    url: str
    manifest: Path | None = None
    checkpoint: Path | None = None
    """If given, the run starts a server of its own for this checkpoint, at `url`."""


class Evaluation(Record):
    study: Path
    policies: tuple[PolicyAddress, ...]


class Corrections(Record):
    study: Path
    policy: PolicyAddress
    rollouts: int
    only: tuple[dict[str, str], ...] = ()
    """Patterns, of which a rollout's cell must match one."""


class Replay(Record):
    episode: Path
    speed: float


class ArmCheck(Record):
    report: Path


class Console(Record):
    host: str = "127.0.0.1"
    port: int | None = None
    """None takes the usual one or, if that is busy, any."""


class Run(Record):
    id: str = Field(default_factory=lambda: f"run_{secrets.token_hex(4)}")
    """Part of each private topic's name, so that two runs in one namespace never mix their messages."""
    rig: Rig
    rate_hz: float
    """The rate of the ticks, if the rig runs in lock-step."""
    namespace: str
    domain_id: int
    host_clock_offset_ns: int | None
    """None in simulated time."""
    collection: Collection | None = None
    evaluation: Evaluation | None = None
    corrections: Corrections | None = None
    replay: Replay | None = None
    calibration: BoardRequest | None = None
    arm_check: ArmCheck | None = None
    console: Console | None = None
    load_timeout_s: float = 0
    """How long the run's own policy servers may take to load their checkpoints."""
    supervised: bool = False
    """The `robot-stack` command runs the nodes: so the session can read its terminal's keys."""

    @property
    def pacing(self) -> Pacing:
        return self.rig.pacing(self.rate_hz)

    @property
    def policies(self) -> tuple[PolicyAddress, ...]:
        if self.corrections:
            return (self.corrections.policy,)
        return self.evaluation.policies if self.evaluation else ()

    @property
    def peers(self) -> tuple[str, ...]:
        """The other PCs that it talks to. A simulation has none, as one of them may have a real arm."""
        return () if self.rig.needs_simulator else self.rig.ros_peers

    @property
    def start_timeout_s(self) -> float:
        """How long a node waits for the others to start. A session first waits for its own servers."""
        return _START_TIMEOUT_S + self.load_timeout_s * any(each.checkpoint for each in self.policies)

    @property
    def clock_domain(self) -> ClockDomain:
        return "simulated" if self.host_clock_offset_ns is None else "host"

    def make_clock(self) -> Clock:
        return SimulatedClock() if self.host_clock_offset_ns is None else HostClock(self.host_clock_offset_ns)

    @property
    def session_node(self) -> str | None:
        jobs = {
            "collector": self.collection,
            "evaluator": self.evaluation,
            "corrector": self.corrections,
            "replayer": self.replay,
            "calibrator": self.calibration,
            "arm_checker": self.arm_check,
        }
        return next((node for node, job in jobs.items() if job), None)

    @property
    def sources(self) -> tuple[Source, ...]:
        """The only ones that the arm listens to. It obeys one at a time."""
        if self.corrections:
            return "policy", "teleop"
        return ("policy" if self.evaluation else "replay" if self.replay or self.arm_check else "teleop",)

    @property
    def is_automatic(self) -> bool:
        """Whether the session goes on without an operator."""
        if self.collection:
            return self.collection.auto
        return not (self.corrections or self.rig.is_attended or (self.calibration and self.rig.is_jogged))

    @property
    def hears_keys(self) -> bool:
        return self.supervised and not self.is_automatic

    @property
    def only_watches(self) -> bool:
        """Whether a leader drives the arm over their shared bus."""
        return "teleop" in self.sources and self.rig.teleop.mode == "shared_bus"

    @property
    def is_led(self) -> bool:
        """Whether a leader arm is a source. Any other source's commands come from the session's node."""
        return "teleop" in self.sources and self.rig.teleop.mode != "jog"

    @property
    def sessions(self) -> int:
        """How many session nodes there are: one, or none if the rig is only brought up."""
        return int(self.session_node is not None)

    @property
    def stages(self) -> list[list[str]]:
        """The nodes, in the order in which data flows through them. Those of one stage work in parallel."""
        has_teleop = self.is_led and self.sessions and not self.only_watches
        sensors = [CAMERA_PREFIX + name for name in self.rig.cameras] + ["teleop"] * bool(has_teleop)
        session = [self.session_node] if self.session_node else []
        stages = [[SIM] * self.rig.needs_simulator, sensors, session, ["arm"]]
        return [stage for stage in stages if stage]

    @property
    def nodes(self) -> list[str]:
        return [name for stage in self.stages for name in stage]

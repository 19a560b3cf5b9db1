"""One run of the nodes, as plain data. Every node is handed the same `Run`."""

import secrets
from pathlib import Path

from pydantic import Field

from robot_stack.core.clock import Clock, ClockDomain, HostClock, SimulatedClock, to_ns
from robot_stack.core.records import Record
from robot_stack.robot.config.rig import RigSpec
from robot_stack.robot.messages import BoardRequest, Source

TWIN = "twin"
ARM = "arm"
TELEOP = "teleop"
COLLECTOR = "collector"
EVALUATOR = "evaluator"
REPLAYER = "replayer"
CALIBRATOR = "calibrator"
CAMERA_PREFIX = "camera_"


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


class Replay(Record):
    episode: Path
    speed: float


class Console(Record):
    host: str = "127.0.0.1"
    port: int | None = None
    """None takes the usual one or, if that is busy, any."""


class Run(Record):
    id: str = Field(default_factory=lambda: f"run_{secrets.token_hex(4)}")
    """Part of each private topic's name, so that two runs in one namespace cannot order each other about."""
    rig: RigSpec
    rate_hz: float
    """Of the ticks in lock-step. A free-running rig has none."""
    namespace: str
    domain_id: int
    host_clock_offset_ns: int | None
    """None in simulated time."""
    collection: Collection | None = None
    evaluation: Evaluation | None = None
    replay: Replay | None = None
    calibration: BoardRequest | None = None
    console: Console | None = None
    supervised: bool = False
    """The `robot-stack` command runs the nodes: progress goes to it as JSON, and keys come from it."""

    @property
    def period_ns(self) -> int:
        return to_ns(1 / self.rate_hz)

    @property
    def clock_domain(self) -> ClockDomain:
        return "simulated" if self.host_clock_offset_ns is None else "host"

    def make_clock(self) -> Clock:
        return SimulatedClock() if self.host_clock_offset_ns is None else HostClock(self.host_clock_offset_ns)

    @property
    def session_node(self) -> str | None:
        jobs = {
            COLLECTOR: self.collection,
            EVALUATOR: self.evaluation,
            REPLAYER: self.replay,
            CALIBRATOR: self.calibration,
        }
        return next((node for node, job in jobs.items() if job), None)

    @property
    def source(self) -> Source:
        """The only one that the arm listens to."""
        return "policy" if self.evaluation else "replay" if self.replay else "teleop"

    @property
    def is_automatic(self) -> bool:
        """Whether the session goes on without an operator."""
        if self.collection:
            return self.collection.auto
        return not (self.rig.is_attended or (self.calibration and self.rig.is_jogged))

    @property
    def hears_keys(self) -> bool:
        return self.supervised and not self.is_automatic

    @property
    def only_watches(self) -> bool:
        """Whether a leader drives the arm over their shared bus."""
        return self.source == "teleop" and self.rig.teleop.driver == "shared_leader"

    @property
    def has_teleop(self) -> bool:
        """Whether teleop is a node of its own. Keys and sticks are read by the session's node."""
        if self.rig.is_free_running:
            return self.source == "teleop" and self.rig.teleop.driver == "leader" and bool(self.session_node)
        return self.source == "teleop"

    @property
    def members(self) -> list[str]:
        """All nodes but the simulator. In lock-step, each comes after those that it waits for."""
        return [
            *(CAMERA_PREFIX + name for name in self.rig.cameras),
            *([TELEOP] if self.has_teleop else []),
            *([self.session_node] if self.session_node else []),
            ARM,
        ]

    @property
    def nodes(self) -> list[str]:
        return [TWIN, *self.members] if self.rig.needs_simulator else self.members

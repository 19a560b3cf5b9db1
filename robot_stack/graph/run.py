"""One run of the nodes, as plain data. Every node is handed the same `Run`."""

from pathlib import Path

from robot_stack.core.clock import Clock, ClockDomain, HostClock, SimulatedClock, to_ns
from robot_stack.core.records import Record
from robot_stack.robot.rig import RigSpec

TWIN = "twin"
ARM = "arm"
TELEOP = "teleop"
COLLECTOR = "collector"
EVALUATOR = "evaluator"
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


class Run(Record):
    rig: RigSpec
    rate_hz: float
    namespace: str
    domain_id: int
    host_clock_offset_ns: int | None
    """None in simulated time."""
    collection: Collection | None = None
    evaluation: Evaluation | None = None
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
        return COLLECTOR if self.collection else EVALUATOR if self.evaluation else None

    @property
    def has_teleop(self) -> bool:
        return self.evaluation is None

    @property
    def members(self) -> list[str]:
        """The nodes that acknowledge the twin's ticks, each after those that it waits for."""
        return [
            *(CAMERA_PREFIX + name for name in self.rig.cameras),
            *([TELEOP] if self.has_teleop else []),
            *([self.session_node] if self.session_node else []),
            ARM,
        ]

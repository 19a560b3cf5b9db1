"""What the evaluator and the server need of a policy, whether it is here or behind a socket."""

from typing import Protocol

from robot_stack.core.types import Joints
from robot_stack.datasets.manifest import Manifest
from robot_stack.datasets.steps import Observation


class Policy(Protocol):
    @property
    def manifest(self) -> Manifest: ...

    def reset(self) -> None:
        """Forgets all earlier observations. It is called before the first `infer` of each trial."""

    def infer(self, observation: Observation) -> Joints:
        """(steps, 7): absolute targets at the manifest's rate, the first for the observation's instant."""


def offers_rtc(policy: Policy) -> bool:
    """Whether it makes a chunk agree with an observation's `tail`: real-time chunking."""
    return getattr(policy, "offers_rtc", False) is True

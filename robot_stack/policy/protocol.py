"""What the evaluator and the server need of a policy, whether it is here or behind a socket."""

from typing import Protocol

from robot_stack.core.types import Joints
from robot_stack.data.manifest import Manifest
from robot_stack.data.steps import Observation


class Policy(Protocol):
    @property
    def manifest(self) -> Manifest: ...

    def infer(self, observation: Observation) -> Joints:
        """(steps, 7): absolute targets at the manifest's rate, the first for the observation's instant."""

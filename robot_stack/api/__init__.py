"""The public Python interface. docs/api.md lists it, and every submodule is private."""

from robot_stack.api.policies import evaluate, serve
from robot_stack.api.studies import Episode, Step, Study, open_study
from robot_stack.core.errors import RobotStackError

__all__ = ["Episode", "RobotStackError", "Step", "Study", "evaluate", "open_study", "serve"]

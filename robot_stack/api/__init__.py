"""The public Python interface. docs/api.md lists it, and every submodule is private."""

from robot_stack.api.policies import evaluate, serve
from robot_stack.api.studies import Episode, Step, Study, open_study
from robot_stack.core import extras
from robot_stack.core.errors import RobotStackError

__all__ = ["Episode", "RobotStackError", "Step", "Study", "evaluate", "open_study", "serve"]


def __getattr__(name: str) -> object:
    """`LanguageAugmentation` needs torch, which the rest does not, so `import *` leaves it out."""
    if name != "LanguageAugmentation":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    extras.require("policy")
    from robot_stack.policies.language_augmentation import LanguageAugmentation

    return LanguageAugmentation

"""The public Python interface, as docs/api.md lists it. Every submodule is private.

studies.py reads a study's demos and trials, and policies.py serves and evaluates your own policy.
"""

from robot_stack.api.policies import evaluate, serve
from robot_stack.api.studies import Episode, Step, Study, Trial, open_study
from robot_stack.core import extras
from robot_stack.core.errors import RobotStackError

__all__ = ["Episode", "RobotStackError", "Step", "Study", "Trial", "evaluate", "open_study", "serve"]


def __getattr__(name: str) -> object:
    """Imports `LanguageAugmentation` on first use, because it alone needs torch."""
    if name != "LanguageAugmentation":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    extras.require("policy")
    from robot_stack.policies.language_augmentation import LanguageAugmentation

    return LanguageAugmentation

"""The public Python interface, as docs/api.md lists it. Every submodule is private.

studies.py reads a study's demos and trials, and policies.py serves and evaluates your own policy.
"""

import importlib

from robot_stack.api.policies import evaluate, serve
from robot_stack.api.studies import Episode, Step, Study, Trial, open_study
from robot_stack.core import extras
from robot_stack.core.errors import RobotStackError

__all__ = ["Episode", "RobotStackError", "Step", "Study", "Trial", "evaluate", "open_study", "serve"]


_LAYERS = {
    "LanguageAugmentation": "robot_stack.policies.language_augmentation",
    "BridgeAugmentation": "robot_stack.policies.bridge_augmentation",
}


def __getattr__(name: str) -> object:
    """Imports a layer on first use, because only the layers need torch."""
    if name not in _LAYERS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    extras.require("policy")
    return getattr(importlib.import_module(_LAYERS[name]), name)

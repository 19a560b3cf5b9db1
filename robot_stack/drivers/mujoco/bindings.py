"""Imports MuJoCo in an order that is safe beside torch. Other modules import it from here."""

import importlib.util
import sys

# torch's CUDA build loads triton when it first trains. That crashes if Mesa, which has an LLVM of its
# own, was loaded before, and importing mujoco can load Mesa.
if "torch" in sys.modules and importlib.util.find_spec("triton"):
    importlib.import_module("triton")

import mujoco

__all__ = ["mujoco"]

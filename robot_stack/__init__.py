"""Find, weaken and measure shortcut learning on an AgileX PIPER arm.

The public surface is listed in docs/api.md. Every submodule is private.
"""

__version__ = "0.1.0"
__all__ = ["__version__"]

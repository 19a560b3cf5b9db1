"""Find, weaken and measure shortcut learning on an AgileX PIPER arm.

The public surface is listed in docs/api.md. Of the submodules, only `api` is public.
"""

__version__ = "0.1.0"
__all__ = ["__version__"]

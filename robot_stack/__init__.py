"""Find, weaken and measure shortcut learning on an AgileX PIPER arm.

The public surface is listed in docs/api.md. Of the submodules, only `api` is public.
"""

import os

# By default torch's idle threads spin, and on a busy machine they take the core from the thread that they
# wait for. OpenMP reads this once, when torch is first imported. Child processes inherit it.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

__version__ = "0.1.0"
__all__ = ["__version__"]

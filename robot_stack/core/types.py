"""Array types, with their shapes and units."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
"""Lengths are metres and angles radians."""

Joints: TypeAlias = NDArray[np.float64]
"""(..., columns): joint angles in radians and gripper widths in metres. A `JointLayout` names them."""

Integers: TypeAlias = NDArray[np.int64]

Image: TypeAlias = NDArray[np.uint8]
"""(height, width, 3), in RGB order."""

Mask: TypeAlias = NDArray[np.bool_]
"""(height, width)."""

Depth: TypeAlias = NDArray[np.uint16]
"""(height, width): millimetres along the camera's axis, and 0 where that is unknown."""

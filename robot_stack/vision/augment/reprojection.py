"""Warps one calibrated camera's image to the viewpoint of another."""

import cv2
import numpy as np
from numpy.typing import NDArray

from robot_stack.core.types import Floats, Image, Integers, Mask
from robot_stack.robot.calibration import Calibration
from robot_stack.robot.projection import project, rays
from robot_stack.vision.augment.compositing import inpaint

_NEAREST_M = 0.02
_ABOVE_TABLE_M = 0.008
_SOLID_BELOW_M = 0.06
"""What is this low is taken to stand on the table, so that an object's far side is not a hole."""
_SOLID_SHARES = (0.8, 0.6, 0.4, 0.2, 0.0)
_PLANE_REACH_M = 1.2
_CRACK_SHARE = 0.025
"""Holes narrower than this share of the image's width are inpainted. Wider ones show the backdrop."""
_NOTHING = np.iinfo(np.int64).max


class Reprojection:
    """`backdrop` is the target's view of the empty scene, for what the source cannot see."""

    def __init__(
        self, source: Calibration, target: Calibration, table_m: float, backdrop: Image | None = None
    ) -> None:
        self._target, self._table_m = target, table_m
        fits = backdrop is not None and backdrop.shape[:2] == (target.height, target.width)
        self._backdrop = backdrop if fits else None
        self._origin, self._rays = _rays_in_base(source)
        self._plane_map, self._off_plane = self._through_plane(source)

    def render(self, image: Image, depth_m: Floats | None) -> Image:
        return self._by_plane(image) if depth_m is None else self._by_depth(image, depth_m)

    def _by_depth(self, image: Image, depth_m: Floats) -> Image:
        """Reprojects each pixel by its depth. A depth of 0 means unknown."""
        origins = np.flatnonzero(depth_m > 0)
        points = self._origin + self._rays[origins] * depth_m.reshape(-1, 1)[origins]
        heights = points[:, 2] - self._table_m
        low = np.flatnonzero((heights > _ABOVE_TABLE_M) & (heights < _SOLID_BELOW_M))
        below = [points[low] - np.outer(heights[low] * (1 - share), (0, 0, 1)) for share in _SOLID_SHARES]
        origins = np.concatenate([origins, *[origins[low]] * len(below)])
        nearest = self._splat(np.concatenate([points, *below]), origins)
        holes = nearest == _NOTHING
        return self._filled(image.reshape(-1, 3)[np.where(holes, 0, nearest & 0xFFFFFFFF)], holes)

    def _by_plane(self, image: Image) -> Image:
        """Warps through the table's plane. That is exact for the table, but smears what stands on it."""
        warped = cv2.remap(image, self._plane_map, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return self._filled(np.asarray(warped, np.uint8), self._off_plane)

    def _splat(self, points: Floats, origins: Integers) -> Integers:
        """A z-buffer: each pixel's nearest point, packed as its depth above the index of its source pixel."""
        width, height = self._target.width, self._target.height
        pixels, distances_m = project(self._target, points)
        seen = (distances_m > _NEAREST_M) & ((pixels > -1) & (pixels < (width, height))).all(axis=1)
        columns, rows = (np.floor(pixels[seen]).astype(np.int64) + 1).T
        keys = (distances_m[seen] * 1e4).astype(np.int64) << 32 | origins[seen]
        corners = np.full((height + 1) * (width + 1), _NOTHING)
        np.minimum.at(corners, rows * (width + 1) + columns, keys)
        grid = corners.reshape(height + 1, width + 1)
        return np.asarray(np.minimum.reduce([grid[:-1, :-1], grid[:-1, 1:], grid[1:, :-1], grid[1:, 1:]]))

    def _through_plane(self, source: Calibration) -> tuple[NDArray[np.float32], Mask]:
        origin, directions = _rays_in_base(self._target)
        with np.errstate(divide="ignore", invalid="ignore"):
            lengths = np.nan_to_num((self._table_m - origin[2]) / directions[:, 2], posinf=0, neginf=0)
        points = origin + directions * lengths[:, None]
        pixels, distances_m = project(source, points)
        seen = (lengths > 0) & (np.hypot(*points.T[:2]) < _PLANE_REACH_M) & (distances_m > _NEAREST_M)
        seen &= ((pixels > -0.5) & (pixels < (source.width - 0.5, source.height - 0.5))).all(axis=1)
        shape = self._target.height, self._target.width
        return np.where(seen[:, None], pixels, 0).reshape(*shape, 2).astype(np.float32), ~seen.reshape(shape)

    def _filled(self, image: Image, holes: Mask) -> Image:
        if self._backdrop is not None:
            side = max(3, round(_CRACK_SHARE * image.shape[1]) | 1)
            kernel = np.ones((side, side), np.uint8)
            wide = cv2.morphologyEx(holes.astype(np.uint8), cv2.MORPH_OPEN, kernel) > 0
            image, holes = np.where(wide[..., None], self._backdrop, image), holes & ~wide
        return inpaint(image, holes)


def _rays_in_base(camera: Calibration) -> tuple[Floats, Floats]:
    """The camera's place, and each pixel's direction, row by row."""
    frame = np.array(camera.camera_to_base)
    pixels = np.dstack(np.meshgrid(np.arange(camera.width), np.arange(camera.height))).astype(np.float64)
    return frame[:3, 3], rays(camera, pixels) @ frame[:3, :3].T

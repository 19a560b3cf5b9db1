"""Projects a camera's image onto the table, so that an object looks alike from every viewpoint."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from robot_stack.core.types import Floats
from robot_stack.robot.calibration import Calibration
from robot_stack.robot.projection import project

CELL_M = 0.006
_MARGIN_M = 0.11
_EDGE_POOLING = 4
_EXAMPLES_PER_VIEW = 12


@dataclass(frozen=True)
class TopDown:
    """A grid on the plane in which the demos grasp, and where each known view sees its cells.

    A policy is not told which camera took an image. It recognises the view by the image's edges.
    """

    origin_m: Tensor
    """The x and y of the first cell. Rows run along x, and columns along y."""
    grids: Tensor
    """(views, rows, columns, 2): each cell's place in the image, from -1 to 1."""
    edges: Tensor
    """The edges of a few images of each view."""
    edge_views: Tensor
    """Which view each of those shows."""

    @classmethod
    def around(
        cls, points_m: Floats, height_m: float, calibrations: Sequence[Calibration], images: Tensor
    ) -> tuple["TopDown", Tensor]:
        """The grid that covers these (n, 2) points. Also gives the view of each image and its calibration."""
        low_m, high_m = points_m.min(axis=0) - _MARGIN_M, points_m.max(axis=0) + _MARGIN_M
        x, y = np.meshgrid(*map(np.arange, low_m, high_m, [CELL_M] * 2), indexing="ij")
        cells_m = np.column_stack([x.ravel(), y.ravel(), np.full(x.size, height_m)])
        known = list(dict.fromkeys(calibrations))
        grids = [
            (2 * project(each, cells_m)[0] + 1).reshape(*x.shape, 2) / (each.width, each.height) - 1
            for each in known
        ]
        views = torch.tensor([known.index(each) for each in calibrations])
        chosen = torch.cat([_spread(torch.nonzero(views == view)[:, 0]) for view in range(len(known))])
        origin_m, grid = torch.tensor(low_m).float(), torch.tensor(np.array(grids)).float().clamp(-2, 2)
        return cls(origin_m, grid, _edges(images[chosen]), views[chosen]), views

    def recognise(self, images: Tensor) -> Tensor:
        """The known view that each image is most like."""
        return self.edge_views[(_edges(images) @ self.edges.T).argmax(dim=1)]

    def project(self, images: Tensor, views: Tensor) -> Tensor:
        """(n, 3, rows, columns), from (n, 3, height, width) images."""
        return nn.functional.grid_sample(
            images, self.grids[views], padding_mode="border", align_corners=False
        )

    def sample(self, maps: Tensor, points_m: Tensor) -> Tensor:
        """(n, channels, a, b): the values of `project`'s maps at (n, a, b, 2) points on the table."""
        places = (points_m - self.origin_m) / (CELL_M * (torch.tensor(maps.shape[2:]) - 1)) * 2 - 1
        return nn.functional.grid_sample(maps, places.flip(-1), padding_mode="border", align_corners=True)


def _spread(rows: Tensor) -> Tensor:
    return rows[torch.linspace(0, len(rows) - 1, min(len(rows), _EXAMPLES_PER_VIEW)).long()]


def _edges(images: Tensor) -> Tensor:
    """Unit vectors that say where an image has edges, and little about its colours or its brightness."""
    small = nn.functional.avg_pool2d(images, _EDGE_POOLING)
    strength = (small.diff(dim=2)[..., :-1].square() + small.diff(dim=3)[..., :-1, :].square()).sum(dim=1)
    flat = strength.pow(0.25).flatten(1)
    return nn.functional.normalize(flat - flat.mean(dim=1, keepdim=True), dim=1)

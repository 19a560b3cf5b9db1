"""The two networks. Both take images on a scale of -1 to 1, and give the grasp before the release."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from robot_stack.policies.instructions import TEXT_SIZE
from robot_stack.policies.keypose.top_down import CELL_M

COARSE_POOLING = 8
STRIDE = 2
_VOTE_SCALE_M = 0.02
_WIDTH = 128


class CoarseNetwork(nn.Module):
    """Says roughly where each point is, and which colour it has: x, y, red, green and blue.

    It adds what the image says to what the instruction says. This is the only part that reads the
    instruction, so it is the part that can take a shortcut.
    """

    mean: Tensor
    scale: Tensor
    error: Tensor
    """How far off it typically is in each of its outputs."""

    def __init__(self, *, blind: bool) -> None:
        super().__init__()
        self.vision = None
        if not blind:
            self.vision = nn.Sequential(
                nn.Conv2d(3, 16, 3, 2, 1),
                nn.GroupNorm(4, 16),
                nn.ReLU(),
                nn.Conv2d(16, 32, 3, 2, 1),
                nn.GroupNorm(4, 32),
                nn.ReLU(),
                nn.AvgPool2d(2),
                nn.Flatten(),
                nn.Linear(32 * 3 * 4, _WIDTH),
                nn.ReLU(),
                nn.Linear(_WIDTH, 10),
            )
        self.language = nn.Linear(TEXT_SIZE, 10)
        for name in ("mean", "scale", "error"):
            self.register_buffer(name, torch.ones(2, 5))

    def forward(self, thumbnails: Tensor, texts: Tensor) -> Tensor:
        """(n, 2, 5), from (n, 3, 24, 32) images and the instructions' vectors."""
        found = self.language(texts) + (0 if self.vision is None else self.vision(thumbnails))
        return self.mean + self.scale * torch.unflatten(found, 1, (2, 5))


@dataclass(frozen=True)
class Votes:
    """What each cell of a top-down image says about the nearest thing to grasp, and place to release."""

    logits: Tensor
    """(n, 2, cells): how sure it is that one is there."""
    points_m: Tensor
    """(n, 2, cells, 2): where exactly, measured from the image's first cell."""
    yaws: Tensor
    """(n, 2, cells, 2): the cosine and sine of twice the gripper's yaw. It is short if any yaw will do."""


class FineNetwork(nn.Module):
    """Finds anything like what the demos grasp, or release onto. It gets no instruction."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = [nn.Conv2d(3, 16, 5, STRIDE, 2, padding_mode="replicate"), nn.ReLU()]
        for inputs, dilation in ((16, 1), (24, 2), (24, 3)):
            layers += [
                nn.Conv2d(inputs, 24, 3, 1, dilation, dilation, bias=False),
                nn.BatchNorm2d(24),
                nn.ReLU(),
            ]
        self.layers = nn.Sequential(*layers, nn.Conv2d(24, 10, 1))

    def forward(self, maps: Tensor) -> Votes:
        found = self.layers(maps)
        cells_m = cell_places_m(*found.shape[2:])
        found = found.flatten(2).unflatten(1, (2, 5)).transpose(2, 3)
        return Votes(found[..., 0], cells_m + _VOTE_SCALE_M * found[..., 1:3], found[..., 3:])


def cell_places_m(rows: int, columns: int) -> Tensor:
    """(cells, 2): where the fine network's cells are, measured from the first."""
    return torch.cartesian_prod(torch.arange(rows), torch.arange(columns)) * (STRIDE * CELL_M)

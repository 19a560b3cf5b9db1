"""Finds the grasp and the release in one image, from coarse to fine."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from robot_stack.policies.keypose.networks import COARSE_POOLING, CoarseNetwork, FineNetwork, Votes
from robot_stack.policies.keypose.top_down import TopDown

_DEGREES_OF_FREEDOM = 4
"""The coarse estimate counts as a Student's t, so that its place or its colour alone may be far off."""
_AGREEING_M = 0.015
_COLOUR_CELLS = 3


@dataclass(frozen=True)
class Locator:
    coarse: CoarseNetwork
    fine: FineNetwork
    top_down: TopDown
    bias_m: Tensor
    """(views, 2, 2): what each view's points are off by, for example because its calibration is."""

    @torch.no_grad()
    def locate(self, images: Tensor, texts: Tensor) -> tuple[Tensor, Tensor]:
        """Gives (n, 2, 2) points on the table, and (n, 2, 2) yaws in the form that `Votes` has."""
        rough = self.coarse(thumbnails_of(images), texts)
        if self.coarse.vision is None:
            return rough[..., :2], torch.zeros_like(rough[..., :2])
        views = self.top_down.recognise(images)
        points_m, yaws = self.refine(self.top_down.project(images, views), rough)
        return points_m - self.bias_m[views], yaws

    @torch.no_grad()
    def refine(self, maps: Tensor, rough: Tensor) -> tuple[Tensor, Tensor]:
        """Picks the vote that fits the coarse estimate best, and averages it with those that agree."""
        votes: Votes = self.fine(maps)
        points_m = votes.points_m + self.top_down.origin_m
        found = torch.cat([points_m, colours_at(self.top_down, maps, points_m)], dim=-1)
        squares = ((found - rough[:, :, None]) / self.coarse.error[:, None]).square()
        scores = nn.functional.logsigmoid(votes.logits) + _log_t(squares[..., :2]) + _log_t(squares[..., 2:])
        best_m = points_m.take_along_dim(scores.argmax(dim=2)[..., None, None], dim=2)
        agree = (points_m - best_m).norm(dim=-1) <= _AGREEING_M
        weights = votes.logits.masked_fill(~agree, -torch.inf).softmax(dim=2)[..., None]
        return (weights * points_m).sum(dim=2), (weights * votes.yaws).sum(dim=2)


def as_input(images: Tensor) -> Tensor:
    """(n, 3, height, width) from -1 to 1, from (n, height, width, 3) bytes."""
    return images.permute(0, 3, 1, 2) / 127.5 - 1


def thumbnails_of(images: Tensor) -> Tensor:
    return nn.functional.avg_pool2d(images, COARSE_POOLING)


def colours_at(top_down: TopDown, maps: Tensor, points_m: Tensor) -> Tensor:
    """(n, a, b, 3): the mean colour around each of (n, a, b, 2) points."""
    blurred = nn.functional.avg_pool2d(maps, _COLOUR_CELLS, 1, _COLOUR_CELLS // 2)
    return top_down.sample(blurred, points_m).permute(0, 2, 3, 1)


def _log_t(squares: Tensor) -> Tensor:
    return -(_DEGREES_OF_FREEDOM + squares.shape[-1]) / 2 * torch.log1p(squares.sum(-1) / _DEGREES_OF_FREEDOM)

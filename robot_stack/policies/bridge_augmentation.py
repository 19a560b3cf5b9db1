"""Varies a nuisance in frozen features, by the differences that bridge demos show."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import torch
from torch import Tensor, nn

from robot_stack.core.errors import InputError
from robot_stack.core.grouping import group_by
from robot_stack.policies.language_augmentation import draw_for_each_image


class BridgeAugmentation(nn.Module):
    """In training, adds or subtracts a random one of `differences` from each image's features."""

    differences: Tensor

    def __init__(self, differences: Tensor) -> None:
        """Each of the n `differences` is what changing only the nuisance does to an image's features.

        They are (n, width) for one vector an image, and (n, patches, width) for a grid.
        """
        super().__init__()
        rows = torch.as_tensor(differences).detach().float()
        if rows.ndim < 2 or not rows.numel() or not rows.isfinite().all():
            raise InputError(
                f"The differences are {tuple(rows.shape)}; give finite ones, as (n, width), or as "
                "(n, patches, width) for a grid."
            )
        self.register_buffer("differences", torch.cat([rows, -rows]), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        """Takes and gives a batch whose shape ends in that of one difference.

        Each example gets one draw, which is shared along any further axes, such as time.
        """
        count, *shape = self.differences.shape
        if list(features.shape[-len(shape) :]) != shape:
            raise InputError(
                f"The features are {tuple(features.shape)}, and each difference is {tuple(shape)}; take both "
                "from one encoder, and stack the differences along the first axis alone."
            )
        if not self.training:
            return features
        return features + self.differences[draw_for_each_image(count, features.flatten(-len(shape)))]


def bridge_groups(cells: Sequence[Mapping[str, str]], factor: str) -> list[list[list[int]]]:
    """Groups the cells that differ in `factor` alone: `result[group][value]` lists indices into `cells`.

    Between other cells the task changes too, and a policy that learnt to ignore that would ignore the task.
    """
    by_rest = group_by(
        range(len(cells)), lambda row: frozenset(cells[row].items() - {(factor, cells[row][factor])})
    )
    groups = (list(group_by(rows, lambda row: cells[row][factor]).values()) for rows in by_rest.values())
    if not (found := [group for group in groups if len(group) > 1]):
        raise InputError(
            f"No two demos differ in {factor} alone, so its effect cannot be told from the task's; collect "
            f"demos in two cells that differ only in {factor}. `robot-stack bridge` plans them if that is "
            "the study's only nuisance. Otherwise, add them to `cells` in study.yaml."
        )
    return found


def mean_differences(features: Tensor, groups: Sequence[Sequence[Sequence[int]]]) -> Tensor:
    """The differences between the mean features of every two cells in one of `bridge_groups`."""
    means = ([features[list(rows)].mean(dim=0) for rows in group] for group in groups)
    return torch.stack([one - other for each in means for one, other in combinations(each, 2)])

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
        """`differences` is (..., width). Each row is what changing only the nuisance does to a feature."""
        super().__init__()
        rows = torch.as_tensor(differences).detach().float()
        if rows.ndim < 2 or not rows.numel() or not rows.isfinite().all():
            raise InputError(f"The differences are {tuple(rows.shape)}; give finite rows, as (n, width).")
        self.register_buffer("differences", torch.cat([rows, -rows]).flatten(0, -2), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        """Takes and gives (batch, ..., width). All the patches of one image get the same difference."""
        count, width = self.differences.shape
        if features.shape[-1:] != (width,):
            raise InputError(
                f"The features are {tuple(features.shape)}, and the differences {width} wide; "
                "take both from one encoder, with the width last."
            )
        if not self.training:
            return features
        return features + self.differences[draw_for_each_image(count, features)]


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

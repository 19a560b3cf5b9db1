"""Erases a nuisance from frozen features, by projecting out the directions in which it moves them."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from robot_stack.core.errors import InputError
from robot_stack.core.grouping import group_by

_NEGLIGIBLE = 1e-4
"""A direction that is this much weaker than the strongest is rounding noise."""


class NuisanceErasure(nn.Module):
    """Removes the `rank` main directions of `differences` from features, in training and at inference."""

    directions: Tensor

    def __init__(self, differences: Tensor, rank: int) -> None:
        """`differences` is (..., width). Each row is what changing only the nuisance does to a feature."""
        super().__init__()
        rows = torch.as_tensor(differences).detach().float()
        if rows.ndim < 2 or not rows.numel() or not rows.isfinite().all():
            raise InputError(
                f"The differences are {tuple(rows.shape)}; give finite rows of shape (n, width)."
            )
        if not 1 <= rank < rows.shape[-1]:
            raise InputError(f"rank is {rank}; give a number from 1 to below the width, {rows.shape[-1]}.")
        _, strengths, directions = torch.linalg.svd(rows.flatten(0, -2), full_matrices=False)
        found = directions[strengths > _NEGLIGIBLE * strengths[0]][:rank]
        self.register_buffer("directions", nn.functional.pad(found, (0, 0, 0, rank - len(found))))

    def forward(self, features: Tensor) -> Tensor:
        """Takes and gives (..., width)."""
        return features - features @ self.directions.T @ self.directions


def bridge_groups(cells: Sequence[Mapping[str, str]], factor: str) -> list[list[list[int]]]:
    """For each set of cells that differ in `factor` alone, the places in `cells` of each of them.

    Between other cells the task changes too, and erasing that difference would erase the task.
    """
    by_rest = group_by(
        range(len(cells)), lambda row: frozenset(cells[row].items() - {(factor, cells[row][factor])})
    )
    groups = (list(group_by(rows, lambda row: cells[row][factor]).values()) for rows in by_rest.values())
    if not (found := [group for group in groups if len(group) > 1]):
        raise InputError(
            f"No two demos differ in {factor} alone, so erasing it would erase the task too; collect the "
            "demos that `robot-stack bridge` proposes first."
        )
    return found


def mean_differences(features: Tensor, groups: Sequence[Sequence[Sequence[int]]]) -> Tensor:
    """How the mean features of each cell in `bridge_groups` differ from the mean of its group."""
    means = (torch.stack([features[list(rows)].mean(dim=0) for rows in group]) for group in groups)
    return torch.cat([each - each.mean(dim=0) for each in means])

"""Many painted houses as tables, so that a batch of agents moves by looking up rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from robot_stack.workflows.reproductions.objectnav.features import FeatureStore, Views
from robot_stack.workflows.reproductions.objectnav.houses import DONE, Paint, house_of

MAX_STEPS = 50
"""About six times a shortest path. The paper allows 500, in larger houses and with smaller steps."""

_SLACK, _SUCCESS = -0.01, 10.0


@dataclass(frozen=True)
class World:
    """Each row is a pose in a painted house."""

    first_rows: dict[tuple[int, Paint], int]
    """By layout and paint. A pose's row is this plus its number in the house."""
    features: Tensor
    moves: Tensor
    """(rows, 4): the row after each action."""
    metres: Tensor
    """(rows, targets): the shortest way to a pose from which the target counts as found."""
    actions: Tensor
    """(rows, targets): the same, in moves."""

    @classmethod
    def of(cls, store: FeatureStore, all_views: Sequence[Views]) -> "World":
        first_rows, moves, metres, actions, row = {}, [], [], [], 0
        for views in all_views:
            house = house_of(views.layout)
            for paint in views.paints:
                first_rows[views.layout, paint] = row
                moves.append(row + np.column_stack([house.moves, range(len(house.poses))]))
                metres.append(house.metres_to_goal.T)
                actions.append(house.actions_to_goal.T)
                row += len(house.poses)
        features = torch.cat([store.read(views).flatten(0, 1) for views in all_views])
        distances = (torch.from_numpy(np.concatenate(each)).float() for each in (metres, actions))
        return cls(first_rows, features, torch.from_numpy(np.concatenate(moves)), *distances)

    def best_actions(self, rows: Tensor, targets: Tensor) -> Tensor:
        """(n, 4): equal shares for the actions that lie on a shortest path."""
        here, after = self.actions[rows, targets], self.actions[self.moves[rows], targets[:, None]]
        best = (after < here[:, None]).float()
        best[:, DONE] = here == 0
        return best / best.sum(dim=1, keepdim=True)

    def found(self, rows: Tensor, targets: Tensor, actions: Tensor) -> Tensor:
        return (actions == DONE) & (self.actions[rows, targets] == 0)


class TrainingEpisodes:
    """A batch of episodes. When one ends, another starts from a random pose, with a random target."""

    def __init__(self, world: World, count: int) -> None:
        self._world = world
        self.rows, self.targets, self._steps = (torch.zeros(count, dtype=torch.long) for _ in range(3))
        self.previous = torch.full((count,), DONE)
        """The last action. `DONE` marks an episode's first step."""
        self._nearest_m = torch.zeros(count)
        self._restart(self.previous == DONE)

    def step(self, actions: Tensor) -> Tensor:
        """Gives the paper's reward: for getting nearer than ever before, for success, and a cost for time."""
        world = self._world
        found = world.found(self.rows, self.targets, actions)
        self.rows, self._steps = world.moves[self.rows, actions], self._steps + 1
        progress = (self._nearest_m - world.metres[self.rows, self.targets]).clamp(min=0)
        self._nearest_m = self._nearest_m - progress
        self.previous = actions.where(self._steps < MAX_STEPS, DONE)
        self._restart(self.previous == DONE)
        return progress + _SLACK + _SUCCESS * found

    def _restart(self, ended: Tensor) -> None:
        rows, targets = (torch.randint(size, ended.shape) for size in self._world.metres.shape)
        self.rows, self.targets = rows.where(ended, self.rows), targets.where(ended, self.targets)
        self._nearest_m = self._world.metres[rows, targets].where(ended, self._nearest_m)
        self._steps = self._steps * ~ended

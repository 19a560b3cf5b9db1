"""Houses of three rooms on a grid of 1 m cells, and how an agent moves in them."""

import functools
import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from robot_stack.core.types import Floats, Integers

ROOMS = ("kitchen", "bedroom", "living room")
TARGETS = ("fridge", "stove", "sink", "bed", "dresser", "lamp", "sofa", "television", "plant")
"""Three for each room, in the order of the rooms."""
COLOURS = ("red", "green", "blue")
WALL_RGB = ((0.75, 0.2, 0.18), (0.25, 0.62, 0.27), (0.22, 0.36, 0.78))
AHEAD, LEFT, RIGHT, DONE = range(4)
HEADINGS = ((1, 0), (0, 1), (-1, 0), (0, -1))

Cell = tuple[int, int]
Paint = tuple[int, ...]
"""The wall colour of each room."""

TRAINING_PAINT: Paint = (0, 1, 2)

_LONG, _SHORT = 7, 6


def room_of(target: int) -> int:
    return target // 3


def step(cell: Cell, heading: int) -> Cell:
    x, y = HEADINGS[heading % 4]
    return cell[0] + x, cell[1] + y


@dataclass(frozen=True)
class House:
    """A pose is a free cell and a heading, and its number is its place in `poses`."""

    rooms: dict[Cell, int]
    doors: frozenset[frozenset[Cell]]
    furniture: tuple[tuple[Cell, int], ...]
    """Each target's cell, and the heading that its front faces."""

    @cached_property
    def free(self) -> list[Cell]:
        return sorted(self.rooms.keys() - {cell for cell, _ in self.furniture})

    @cached_property
    def poses(self) -> list[tuple[Cell, int]]:
        return list(itertools.product(self.free, range(4)))

    def is_open(self, cell: Cell, other: Cell) -> bool:
        """Whether no wall stands between two neighbouring cells."""
        return self.rooms[cell] == self.rooms.get(other) or frozenset((cell, other)) in self.doors

    @cached_property
    def moves(self) -> Integers:
        """(poses, 3): the pose after going ahead, left or right. A blocked agent stays where it is."""
        numbers = {pose: number for number, pose in enumerate(self.poses)}

        def after(cell: Cell, heading: int) -> list[int]:
            ahead = step(cell, heading)
            reached = ahead if ahead in self.free and self.is_open(cell, ahead) else cell
            return [numbers[reached, heading], *(numbers[cell, (heading + turn) % 4] for turn in (1, -1))]

        return np.array([after(*pose) for pose in self.poses])

    @cached_property
    def goals(self) -> Integers:
        """(targets, poses): 1 where the target is in the cell ahead, 1 m away, with no wall between."""
        ahead = [step(*pose) if self.is_open(pose[0], step(*pose)) else None for pose in self.poses]
        return np.array([[int(cell == place) for cell in ahead] for place, _ in self.furniture])

    @cached_property
    def actions_to_goal(self) -> Floats:
        """(targets, poses): the fewest moves, turns included."""
        return self._shortest(turn_cost=1)

    @cached_property
    def metres_to_goal(self) -> Floats:
        return self._shortest(turn_cost=1e-6).round()

    def _shortest(self, turn_cost: float) -> Floats:
        count = len(self.poses)
        costs, starts = np.tile([1, turn_cost, turn_cost], count), np.repeat(np.arange(count), 3)
        backwards = coo_array((costs, (self.moves.ravel(), starts)), (count, count)).tocsr()
        return np.array(
            [dijkstra(backwards, indices=each.nonzero()[0], min_only=True) for each in self.goals]
        )


@functools.cache
def house_of(layout: int) -> House:
    """The house with this number. In it, every target can be reached from every pose."""
    draws = random.Random(f"house {layout}")
    while True:
        house = _draw(draws)
        if house.goals.any(axis=1).all() and np.isfinite(house.actions_to_goal).all():
            return house


def _draw(draws: random.Random) -> House:
    """One wall runs across the house, and another divides one of its halves."""
    across, along, order = draws.randint(3, _LONG - 3), _SHORT // 2, draws.sample(range(3), 3)
    rooms = {
        (x, y): order[0 if x < across else 1 if y < along else 2] for x in range(_LONG) for y in range(_SHORT)
    }
    doors = [draws.choice(list(_borders(rooms, *pair))) for pair in itertools.combinations(range(3), 2)]
    doors = draws.sample(doors, draws.randint(2, 3))
    taken, furniture = {cell for door in doors for cell in door}, []
    for target in range(len(TARGETS)):
        room = room_of(target)
        places = [
            (cell, heading)
            for cell, heading in itertools.product(sorted(rooms.keys() - taken), range(4))
            if rooms[cell] == room != rooms.get(step(cell, heading + 2))
        ]
        furniture.append(draws.choice(places))
        taken.add(furniture[-1][0])
    return House(rooms, frozenset(doors), tuple(furniture))


def _borders(rooms: dict[Cell, int], one: int, other: int) -> Iterator[frozenset[Cell]]:
    for cell, heading in itertools.product(rooms, range(4)):
        if (rooms[cell], rooms.get(step(cell, heading))) == (one, other):
            yield frozenset((cell, step(cell, heading)))

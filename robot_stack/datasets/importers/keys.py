"""Which of a source's arrays are the state, the action and the images, and which ones a user can name."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Literal

from robot_stack.core.errors import InputError, and_more, check_choice

Kind = Literal["numbers", "images", "depth", "text", "other"]

_MOST_LISTED = 6
_GRIPPER = re.compile("gripper|effector")


@dataclass(frozen=True)
class Keys:
    """What `--state-key`, `--action-key` and `--image-key` name. An empty one leaves it to the importer."""

    state: tuple[str, ...] = ()
    action: tuple[str, ...] = ()
    image: tuple[str, ...] = ()

    def check(self, candidates: Sequence["Candidate"]) -> None:
        """Raises for a key that is not among the candidates of its kind."""
        for flag, given in asdict(self).items():
            valid = keys_of("images" if flag == "image" else "numbers", candidates)
            if given and not valid:
                raise InputError(f"it holds nothing that --{flag}-key could name; leave that option out.")
            for key in given:
                check_choice(f"--{flag}-key", "key", key, valid)


@dataclass(frozen=True)
class Candidate:
    """An array or a topic that the preview lists. The options can name those of numbers and of images."""

    key: str
    kind: Kind
    shape: tuple[int, ...]
    """The shape of one step. It is empty for a single number, and for images whose size is not declared."""

    def row(self) -> dict[str, str]:
        """Its line in the preview's table, by heading."""
        return {"Key": self.key, "Holds": self.kind, "Shape of a step": " x ".join(map(str, self.shape))}


def keys_of(kind: Kind, candidates: Iterable[Candidate]) -> list[str]:
    return [each.key for each in candidates if each.kind == kind]


def grippers_last(keys: Iterable[str]) -> list[str]:
    """The order in which a state's parts are joined, unless the user gives one."""
    return sorted(keys, key=lambda key: bool(_GRIPPER.search(key)))


def ask_for(flags: str, candidates: Sequence[Candidate]) -> str:
    """The end of an error message, which tells the user to name the arrays with `flags`."""
    if not (numbers := keys_of("numbers", candidates)):
        return "it has no array with numbers for each step, so leave it out."
    listed = ", ".join(numbers[:_MOST_LISTED]) + and_more(len(numbers) - _MOST_LISTED)
    return f"give {flags}, from {listed}. --preview FILE.png lists the keys and their shapes."

"""A cell: one value for each factor."""

from collections.abc import Iterable, Iterator, Mapping

from robot_stack.core.errors import InputError


class Cell(Mapping[str, str]):
    """Factor names to values. Hashable, and equal whatever the order of its factors."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = dict(values)

    @classmethod
    def parse(cls, text: str) -> "Cell":
        """Reads `a=x,b=y`."""
        values: dict[str, str] = {}
        for part in text.split(","):
            name, _, value = (word.strip() for word in part.partition("="))
            if not name or not value or name in values:
                raise InputError(
                    f"Cannot read {text!r}; name each factor once, as in object=cup,viewpoint=left."
                )
            values[name] = value
        return cls(values)

    def __getitem__(self, factor: str) -> str:
        return self._values[factor]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __hash__(self) -> int:
        return hash(frozenset(self._values.items()))

    def __str__(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self._values.items())

    def __repr__(self) -> str:
        return f"Cell({self._values!r})"

    def replacing(self, factor: str, value: str) -> "Cell":
        return Cell({**self._values, factor: value})

    def matches_any(self, patterns: Iterable[Mapping[str, str]]) -> bool:
        """Whether this cell has all the values of some pattern, which may leave factors out."""
        return any(pattern.items() <= self._values.items() for pattern in patterns)

"""What a format must say for `folder` to write it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Piece:
    """One file of an export."""

    name: str
    """Its path under the export's folder."""
    write: Callable[[Path], object]
    """Writes it at the path given. That of an episode's file goes to another process, so it must pickle."""

    @classmethod
    def holding(cls, name: str, content: bytes) -> "Piece":
        return cls(name, lambda path: path.write_bytes(content))


@dataclass(frozen=True)
class ExportFormat:
    episodes: Sequence[Piece]
    metadata: Sequence[Piece]
    entrance: str
    """The file that a loader opens first. It is the last to appear."""

    def __iter__(self) -> Iterator[Piece]:
        return iter([*self.episodes, *self.metadata])

"""The dataset formats that can be imported and exported. A new one is one module and one line here.

The command's help is built from these tables, so a format's module is loaded only when it is used.
"""

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar, cast

from robot_stack.core import extras

if TYPE_CHECKING:
    from robot_stack.datasets.exporters.clip import ExportClip
    from robot_stack.datasets.exporters.folder import ExportPlan
    from robot_stack.datasets.exporters.sidecar import Sidecar
    from robot_stack.datasets.importers.keys import Candidate, Keys
    from robot_stack.datasets.importers.source_episode import ListResult, Location
    from robot_stack.datasets.pi0_transforms import NormStats

_Module = TypeVar("_Module")


class Importer(Protocol):
    """What an importer's module defines. It is loaded for every import, so it imports extras lazily."""

    SUFFIXES: tuple[str, ...]
    """The lower-case suffixes of the files to look for in a folder. Empty if a dataset is itself a folder."""

    def matches(self, path: Path) -> bool:
        """Whether this file or folder is in the format."""

    def episodes(self, location: "Location", keys: "Keys") -> "list[ListResult]":
        """Lists the episodes in a file or folder that matches. An InputError refuses all of them."""

    def candidates(self, path: Path) -> "list[Candidate]":
        """The arrays that `keys` could name, in a file or folder that matches."""


class Exporter(Protocol):
    """What an exporter's module defines."""

    HAS_VIDEO: bool
    """Whether frames are stored as video unless `--images` is given."""

    def plan(self, clips: "Sequence[ExportClip]", sidecar: "Sidecar", stats: "NormStats") -> "ExportPlan":
        """Lists the files to write, without writing any. `sidecar` has the rate and the image sizes."""


@dataclass(frozen=True)
class DatasetFormat(Generic[_Module]):
    module: str
    description: str
    """How help and error messages name the format."""
    extra: extras.Extra | None = None
    """The optional dependencies that its module cannot be loaded without."""
    is_raw: bool = False
    """Labs keep such recordings beside the datasets made of them, and then only the datasets are imported."""

    def load(self) -> _Module:
        if self.extra:
            extras.require(self.extra)
        return cast(_Module, importlib.import_module(self.module))


IMPORTERS: dict[str, DatasetFormat[Importer]] = {
    "aloha": DatasetFormat("robot_stack.datasets.importers.aloha", "ALOHA or Cobot Magic HDF5"),
    "robomimic": DatasetFormat(
        "robot_stack.datasets.importers.robomimic", "robomimic, LIBERO or Isaac Lab HDF5"
    ),
    "robotwin": DatasetFormat("robot_stack.datasets.importers.robotwin", "RoboTwin HDF5"),
    "rosbag": DatasetFormat("robot_stack.datasets.importers.rosbag", "ROS bags", is_raw=True),
    "hdf5": DatasetFormat("robot_stack.datasets.importers.other_hdf5", "other HDF5 with named keys"),
    "lerobot": DatasetFormat("robot_stack.datasets.importers.lerobot", "LeRobot v2 or v3"),
    "rlds": DatasetFormat("robot_stack.datasets.importers.rlds", "RLDS"),
}
"""The first importer that matches a path reads it."""

EXPORTERS: dict[str, DatasetFormat[Exporter]] = {
    "lerobot": DatasetFormat("robot_stack.datasets.exporters.lerobot", "LeRobot v2.1", extra="lerobot"),
    "lerobot-v3": DatasetFormat("robot_stack.datasets.exporters.lerobot_v3", "LeRobot v3.0", extra="lerobot"),
    "aloha": DatasetFormat("robot_stack.datasets.exporters.aloha", "ALOHA HDF5"),
    "mcap": DatasetFormat("robot_stack.datasets.exporters.rosbag", "ROS 2 bags", extra="bags"),
}


def describe(formats: Mapping[str, DatasetFormat[_Module]]) -> str:
    return ", ".join(each.description for each in formats.values())

"""Which files make up one bag. This needs none of the libraries that read them."""

import re
from pathlib import Path

import yaml

from robot_stack.core.errors import InputError
from robot_stack.datasets.importers.source_episode import in_numeric_order

MCAP, SQLITE, ROS1, ZSTD = ".mcap", ".db3", ".bag", ".zstd"
SUFFIXES = (MCAP, SQLITE, ROS1, ZSTD)

_METADATA_FILE, _METADATA_KEY = "metadata.yaml", "rosbag2_bagfile_information"


def storage_of(file: Path) -> str:
    """The suffix that tells the file's format, whether or not the whole file is compressed."""
    return Path(file.name.lower().removesuffix(ZSTD)).suffix


def is_bag(path: Path) -> bool:
    """A recorder that crashed leaves no metadata.yaml, and only files that are named after their folder."""
    if not path.is_dir():
        return storage_of(path) in (MCAP, SQLITE, ROS1)
    if metadata(path):
        return True
    split = re.compile(rf"{re.escape(path.resolve().name)}_\d+\.(mcap|db3)(\.zstd)?")
    return bool(names := _present(path)) and all(map(split.fullmatch, names))


def files_of(bag: Path) -> list[Path]:
    """The bag's files, in the order in which they were recorded."""
    if not bag.is_dir():
        return [bag]
    if not (text := metadata(bag)):
        return [bag / name for name in _present(bag)]
    try:
        files = [bag / Path(name).name for name in yaml.safe_load(text)[_METADATA_KEY]["relative_file_paths"]]
    except (yaml.YAMLError, LookupError, TypeError):
        raise InputError(f"its {_METADATA_FILE} is damaged; run `ros2 bag reindex` on it.") from None
    for file in files:
        if not file.is_file():
            raise InputError(f"its {_METADATA_FILE} lists {file.name}, which is missing; copy the bag again.")
    return files


def metadata(folder: Path) -> bytes:
    """The content of rosbag2's metadata.yaml, or nothing if the folder has none."""
    path = folder / _METADATA_FILE
    text = path.read_bytes() if path.is_file() else b""
    return text if _METADATA_KEY.encode() in text else b""


def _present(folder: Path) -> list[str]:
    """Playing a compressed bag leaves a decompressed copy of each file, which is not counted."""
    names = {each.name for each in folder.iterdir() if storage_of(each) in (MCAP, SQLITE)}
    return in_numeric_order(name for name in names if name + ZSTD not in names and not name.startswith("."))

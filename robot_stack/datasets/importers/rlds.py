"""Imports RLDS, the format of Open X-Embodiment, in which each episode is one record of a TFRecord file."""

import re
import zlib
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import accumulate
from pathlib import Path

import numpy as np
from pydantic import Field

from robot_stack.core.errors import InputError, one_line
from robot_stack.core.records import Record, parse_record
from robot_stack.datasets.importers import source_episode as source
from robot_stack.datasets.importers import tfrecord
from robot_stack.datasets.importers.images import RawImage, SourceCamera, is_black
from robot_stack.datasets.importers.keys import Candidate, Keys, ask_for, grippers_last, keys_of
from robot_stack.datasets.importers.rlds_features import FEATURES_FILE, StepFeature, step_features
from robot_stack.datasets.importers.source_files import check_has_data

SUFFIXES = ()

RLDS = source.SourceFormat("rlds", "RLDS", 10)

_INFO_FILE = "dataset_info.json"
_SHARD = re.compile(r"-(\w+)\.tfrecord-(\d+)-of-\d+$")
_INSTRUCTIONS = ("language_instruction", "natural_language_instruction", "instruction")
_WIDEST_PART = 64
"""A wider observation is an embedding or a scan, and is not taken for a part of the state."""


class _Split(Record):
    name: str
    shard_lengths: tuple[int, ...] = Field((), validation_alias="shardLengths")


class _Info(Record):
    file_format: str = Field("tfrecord", validation_alias="fileFormat")
    splits: tuple[_Split, ...] = ()


def matches(path: Path) -> bool:
    if not path.is_dir():
        return bool(_SHARD.search(path.name))
    has_description = (path / _INFO_FILE).is_file() and (path / FEATURES_FILE).is_file()
    return has_description or any(_SHARD.search(each.name) for each in path.iterdir())


def candidates(path: Path) -> list[Candidate]:
    return [
        Candidate(key, "images" if feature.is_camera else "numbers", feature.shape)
        for key, feature in step_features(path).items()
        if feature.is_camera or (feature.is_numeric and feature.size <= source.MAX_COLUMNS)
    ]


def episodes(location: source.Location, keys: Keys) -> list[source.ListResult]:
    """Lists the episodes from `dataset_info.json`, without opening a shard."""
    root, listed = location.path, list[source.ListResult]()
    splits, dataset = _read_info(root).splits, _Dataset(root, keys)
    shards = {
        (found[1], int(found[2])): each for each in root.iterdir() if (found := _SHARD.search(each.name))
    }
    for split in splits:
        folder, lengths = location.inside(split.name), split.shard_lengths
        for shard, (first, length) in enumerate(zip(accumulate(lengths, initial=0), lengths, strict=False)):
            if path := shards.get((split.name, shard)):
                listed += (
                    source.ListedEpisode(
                        folder.inside(f"episode_{first + n}"), partial(dataset.episode, path, n)
                    )
                    for n in range(min(length, path.stat().st_size + 1))
                )
        if missing := sum((split.name, shard) not in shards for shard in range(len(lengths))):
            reason = (
                f"{missing} of its {len(lengths)} shards are missing; download them to have all episodes."
            )
            listed.append(source.ReadFailure(folder, reason))
    return listed


def _read_info(root: Path) -> _Info:
    if not (root / _INFO_FILE).is_file():
        raise InputError(
            f"RLDS shards cannot be read alone; give the folder that has them together with {_INFO_FILE} "
            f"and {FEATURES_FILE}."
        )
    check_has_data(root / _INFO_FILE, _INFO_FILE)
    info = parse_record(_Info, (root / _INFO_FILE).read_bytes(), _INFO_FILE)
    if info.file_format != "tfrecord":
        raise InputError(f"it is stored as {info.file_format:.20}; build it with --file_format=tfrecord.")
    return info


class _Dataset:
    def __init__(self, root: Path, keys: Keys) -> None:
        self._features, offered = step_features(root), candidates(root)
        keys.check(offered)
        self._notes: list[str] = []
        self._state = keys.state or self._usual("state", "observation/state", "observation/", offered)
        self._action = keys.action or self._usual("action", "action", "action/", offered)
        if not self._action:
            raise InputError(f"its steps have no `action`; {ask_for('--action-key', offered)}")
        if not self._state:
            self._notes.append("The observations have no state, so one column of zeros stands in for it.")
        self._cameras = {
            key.removeprefix("observation/").replace("/", "_"): self._features[key]
            for key in keys.image or keys_of("images", offered)
        }
        self._notes += [
            f"{key} is not a colour camera, so it is left out."
            for key, feature in self._features.items()
            if not feature.is_camera and (feature.encoding == "image" or "depth" in key)
        ]
        self._spans = cache(tfrecord.record_spans)

    def episode(self, shard: Path, number: int, location: source.Location) -> source.SourceEpisode:
        if number >= len(spans := self._spans(shard)):
            raise InputError(
                f"{shard} is cut short or damaged after {len(spans)} records; download it again."
            )
        with _decoding():
            example = tfrecord.read_example(shard, *spans[number])
            actions = self._signal(example, "action", self._action)
            no_state = source.Trajectory.of("state", np.zeros((len(actions.values), 1)))
            states = self._signal(example, "state", self._state) if self._state else no_state
            instructions = self._instructions(example)
            ends = _ends(example, self._cameras, len(actions.values))
        filmed = [name for name in ends if not all(map(is_black, ends[name]))]
        notes = list(self._notes)
        if len(instructions) > 1:
            notes.append("Where the instruction changes within an episode, the first one is used.")
        instruction = next(iter(instructions), "")
        identity = [instruction.encode(), *(bytes(image) for pair in ends.values() for image in pair)]
        return source.SourceEpisode(
            location=location,
            layout=RLDS,
            states=states,
            actions=actions,
            cameras={
                name: SourceCamera(partial(_images, shard, spans[number], self._cameras[name]))
                for name in filmed
            },
            control_mode="unknown",
            fingerprint=source.fingerprint(states, actions, identity),
            instruction=instruction,
            notes=tuple(notes),
            repairs=tuple(
                f"{name} is a black placeholder, so it is left out" for name in ends if name not in filmed
            ),
        )

    def _usual(self, what: str, whole: str, prefix: str, offered: list[Candidate]) -> Sequence[str]:
        numbers = keys_of("numbers", offered)
        if whole in numbers:
            return [whole]
        parts = grippers_last(
            key for key in numbers if key.startswith(prefix) and self._features[key].size <= _WIDEST_PART
        )
        if parts:
            self._notes.append(f"Assumed that the {what} is {', '.join(parts)}; --{what}-key gives others.")
        return parts

    def _signal(self, example: tfrecord.Example, what: str, keys: Sequence[str]) -> source.Trajectory:
        parts = [
            source.Trajectory.of(key.split("/", 1)[-1], self._features[key].rows(example)) for key in keys
        ]
        return source.Trajectory.joined(what, parts)

    def _instructions(self, example: tfrecord.Example) -> list[str]:
        """The different instructions of the episode's steps, from the first feature that has any."""
        for key in (prefix + name for name in _INSTRUCTIONS for prefix in ("", "observation/")):
            feature = self._features.get(key)
            texts = feature.texts(example) if feature and not feature.dtype.startswith("float") else []
            if found := list(dict.fromkeys(filter(None, map(str.strip, texts)))):
                return found
        return []


def _ends(
    example: tfrecord.Example, cameras: Mapping[str, StepFeature], steps: int
) -> dict[str, list[RawImage]]:
    """Each camera's first and last image."""
    ends = {}
    for name, feature in cameras.items():
        images = feature.images(example)
        source.check_length(f"images of {name}", len(images), steps)
        ends[name] = [images[0], images[-1]]
    return ends


def _images(shard: Path, span: tuple[int, int], feature: StepFeature) -> Generator[RawImage, None, None]:
    with _decoding():
        images = feature.images(tfrecord.read_example(shard, *span))
    yield from images


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, zlib.error) as error:
        cause = f"no {error}" if isinstance(error, KeyError) else one_line(error)
        raise InputError(
            f"its record does not fit {FEATURES_FILE} ({cause:.80}); use the file that was written with it."
        ) from None

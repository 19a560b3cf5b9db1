"""What the demo and the reproductions need of the settings with which a policy is trained."""

import json
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, TypeVar

from pydantic import Field

from robot_stack.core.extras import Extra
from robot_stack.core.progress import Listener
from robot_stack.core.records import Record, parse_record
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.manifest import MANIFEST_FILE, read_checkpoint_manifest
from robot_stack.datasets.study import Study
from robot_stack.policies.loading import load_policy
from robot_stack.policies.protocol import Policy

C = TypeVar("C", bound="BaseTrainConfig")


class BaseTrainConfig(Record):
    """Each kind has a subclass, which its manifests hold. Policies that are compared should share one."""

    kind: ClassVar[str]
    measured: ClassVar[frozenset[str]] = frozenset()
    """The fields that training fills in."""

    seed: int = 0
    steps: int = Field(ge=1)
    blind: bool = False
    """Leaves the images out, to show how much of a score needs no vision."""

    @classmethod
    def of_checkpoint(cls: type[C], folder: Path) -> C:
        return parse_record(cls, json.dumps(read_checkpoint_manifest(folder).recipe), folder / MANIFEST_FILE)

    @property
    def extras(self) -> tuple[Extra, ...]:
        return ("policy",)

    @abstractmethod
    def train(self, study: Study, name: str, episodes: Sequence[EpisodeFile], listener: Listener) -> None:
        """Writes the study's checkpoint `name`."""

    def load(self, study: Study, name: str) -> Policy:
        return load_policy(study.paths.checkpoint(name))

    def is_trained(self, tensor: str) -> bool:
        """Whether this tensor of a checkpoint counts towards the size of the model."""
        return True

    def made(self, folder: Path) -> bool:
        """Whether the checkpoint was trained with these settings, whatever its seed."""
        if read_checkpoint_manifest(folder).kind != self.kind:
            return False
        unset = {"seed", *self.measured}
        return self.of_checkpoint(folder).model_dump(exclude=unset) == self.model_dump(exclude=unset)

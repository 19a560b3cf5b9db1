"""The two interfaces of this package: a policy, and a kind of policy that can be trained and loaded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from robot_stack.core.errors import RobotStackError
from robot_stack.core.extras import Extra
from robot_stack.core.progress import Listener
from robot_stack.core.types import Joints
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.manifest import Manifest
from robot_stack.datasets.observations import Observation
from robot_stack.datasets.study import Study

WARM_UP_TIMEOUT_S = 900.0
"""For a server to load a checkpoint, or to compile its model in the first call."""


class InvalidActionsError(RobotStackError):
    """The policy answered, but not with a chunk that an arm can follow. In a trial, that is its failure."""

    fault = "the policy's actions had the wrong shape"
    """What the trial stores. Unlike the message, it does not give away which policy this was."""


class NonFiniteActionsError(InvalidActionsError):
    """The chunk has the right shape, but holds NaN or infinity."""

    fault = "the policy's actions were not finite"


class Policy(Protocol):
    """Maps observations to action chunks, whether it runs in this process or behind a socket."""

    @property
    def manifest(self) -> Manifest: ...

    def reset(self) -> None:
        """Forgets all earlier observations. It is called before the first `infer` of each trial."""

    def infer(self, observation: Observation) -> Joints:
        """(steps, columns): absolute targets at the manifest's rate, starting at the observation's time.

        The observation and the targets are in the manifest's conventions.
        """


def predict(policy: Policy, observation: Observation) -> Joints:
    """The policy's chunk in radians and metres, for an observation from `observe`."""
    return policy.manifest.conventions.from_policy(policy.infer(observation))


def offers_rtc(policy: Policy) -> bool:
    """Whether the policy does real-time chunking: it makes each chunk continue the observation's `tail`."""
    return getattr(policy, "offers_rtc", False) is True


@dataclass(frozen=True)
class TrainOptions:
    """The flags of `robot-stack train`, by name. One that was not given is None."""

    seed: int
    steps: int | None = None
    blind: bool | None = None
    base: str | None = None
    tokenizer: Path | None = None
    encoder: str | None = None
    describe: Sequence[str] | None = None
    alpha: float | None = None
    jobs: int | None = None
    ray: str | None = None
    micro_batch: int | None = None
    vary: str | None = None


Trainer = Callable[[Study, str, Sequence[EpisodeFile], Listener], Manifest]
"""Takes a study, a name, the demos and a listener. It writes the study's checkpoint of that name."""


class PolicyKind(Protocol):
    """A family of policies. Its module must be importable without its extras, so it imports them in calls."""

    extras: tuple[Extra, ...]
    """The optional dependencies that are checked before `trainer` or `load` is called."""
    train_flags: tuple[str, ...]
    """The fields of `TrainOptions` that it reads besides `seed` and `steps`. `train` refuses the others."""

    def trainer(self, options: TrainOptions, warn: Callable[[str], None]) -> Trainer:
        """Checks the options, and gives the function that trains with them."""

    def recognise(self, folder: Path, manifest_file: Path | None) -> Manifest | None:
        """The manifest, if `folder` is a checkpoint in the layout of this kind's own trainer."""
        return None

    def check_digest(self, folder: Path, manifest: Manifest) -> bool:
        """Raises if the files do not give the manifest's `id`. Returns False if that is not their digest.

        It is called without the extras.
        """
        return False

    def load(
        self, folder: Path, manifest: Manifest, manifest_file: Path | None, tokenizer: Path | None
    ) -> Policy:
        """Loads a checkpoint. The two files are given only for one that another trainer wrote."""

"""The keypose policy's entry in the table of kinds."""

from collections.abc import Callable, Sequence
from pathlib import Path

from robot_stack.core.errors import InputError
from robot_stack.core.progress import Listener
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.manifest import Manifest
from robot_stack.datasets.study import Study
from robot_stack.policies.checkpoint_files import read_weights
from robot_stack.policies.keypose.config import KeyposeConfig
from robot_stack.policies.protocol import Policy, PolicyKind, Trainer, TrainOptions


class KeyposeKind(PolicyKind):
    extras = ("policy",)
    train_flags = ("blind",)

    def trainer(self, options: TrainOptions, warn: Callable[[str], None]) -> Trainer:
        from robot_stack.policies.keypose.checkpoint import train

        steps = options.steps or KeyposeConfig().steps
        config = KeyposeConfig(seed=options.seed, steps=steps, blind=bool(options.blind))

        def run(study: Study, name: str, demos: Sequence[EpisodeFile], listener: Listener) -> Manifest:
            return train(study, name, config, demos, listener)

        return run

    def check_digest(self, folder: Path, manifest: Manifest) -> bool:
        read_weights(folder, manifest)
        return True

    def load(
        self, folder: Path, manifest: Manifest, manifest_file: Path | None, tokenizer: Path | None
    ) -> Policy:
        from robot_stack.policies.keypose.checkpoint import load_checkpoint

        if manifest_file:
            raise InputError(f"{manifest_file} is a keypose policy's; give the manifest that `export` wrote.")
        return load_checkpoint(folder, manifest)

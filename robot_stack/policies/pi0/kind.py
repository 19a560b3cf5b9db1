"""The entries of π0 and π0.5 in the table of kinds."""

from collections.abc import Callable
from pathlib import Path

from robot_stack.datasets.manifest import Manifest
from robot_stack.policies.pi0.digest import check_files
from robot_stack.policies.pi0.train_config import Pi0TrainConfig
from robot_stack.policies.pi0.variants import PI0, PI05
from robot_stack.policies.protocol import Policy, PolicyKind, Trainer, TrainOptions


class Pi0Kind(PolicyKind):
    extras = ("pi0",)
    train_flags = ("base", "tokenizer", "micro_batch")
    variant = PI0

    def trainer(self, options: TrainOptions, warn: Callable[[str], None]) -> Trainer:
        from robot_stack.policies.pi0.training import train_pi0

        config = Pi0TrainConfig.of(options.base, options.seed, options.steps, self.variant)
        if options.micro_batch:
            config = config.model_copy(update={"micro_batch": min(options.micro_batch, config.batch_size)})
        return lambda study, name, demos, listener: train_pi0(
            study, name, config, options.tokenizer, demos, listener, warn
        )

    def check_digest(self, folder: Path, manifest: Manifest) -> bool:
        check_files(folder, manifest)
        return True

    def load(
        self, folder: Path, manifest: Manifest, manifest_file: Path | None, tokenizer: Path | None
    ) -> Policy:
        from robot_stack.policies.pi0.policy import load_pi0

        return load_pi0(folder, manifest, manifest_file, tokenizer)


class Pi05Kind(Pi0Kind):
    variant = PI05

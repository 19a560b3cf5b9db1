"""The small policy's entry in the table of kinds."""

from collections.abc import Callable, Sequence
from pathlib import Path

from robot_stack.core.errors import InputError
from robot_stack.core.extras import require
from robot_stack.core.progress import Listener
from robot_stack.core.workers import Workers
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.manifest import Manifest
from robot_stack.datasets.study import Study
from robot_stack.policies.checkpoint_files import read_weights
from robot_stack.policies.protocol import Policy, PolicyKind, Trainer, TrainOptions
from robot_stack.policies.small.train_config import TrainConfig


class SmallKind(PolicyKind):
    extras = ("policy",)
    train_flags = ("blind", "encoder", "describe", "alpha", "vary", "jobs", "ray")

    def trainer(self, options: TrainOptions, warn: Callable[[str], None]) -> Trainer:
        from robot_stack.policies.small.training import train

        config = TrainConfig.with_steps(options.steps, seed=options.seed, blind=bool(options.blind))
        if options.encoder is not None:
            if options.blind:
                raise InputError("--encoder is for a policy that sees images; leave out it or --blind.")
            require("features")
            config = config.on_features(options.encoder, options.describe or (), options.alpha, options.vary)
        elif any(
            each is not None
            for each in (options.describe, options.alpha, options.vary, options.jobs, options.ray)
        ):
            raise InputError(
                "--describe, --alpha, --vary, --jobs and --ray are for frozen features; add --encoder."
            )

        def run(study: Study, name: str, demos: Sequence[EpisodeFile], listener: Listener) -> Manifest:
            with Workers.of(options.jobs, options.ray) as workers:
                return train(study, name, config, demos, listener, workers)

        return run

    def check_digest(self, folder: Path, manifest: Manifest) -> bool:
        read_weights(folder, manifest)
        return True

    def load(
        self, folder: Path, manifest: Manifest, manifest_file: Path | None, tokenizer: Path | None
    ) -> Policy:
        from robot_stack.policies.small.checkpoint import load_checkpoint

        if manifest_file:
            raise InputError(f"{manifest_file} is a small policy's; give the manifest that `export` wrote.")
        return load_checkpoint(folder)

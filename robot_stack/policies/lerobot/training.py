"""Trains a tiny LeRobot policy on an export of the demos, and saves it as `lerobot-train` would."""

import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from lerobot.datasets import LeRobotDatasetMetadata
from lerobot.policies import make_policy, make_policy_config, make_pre_post_processors
from transformers import get_cosine_schedule_with_warmup

from robot_stack.core import files
from robot_stack.core.errors import RobotStackError
from robot_stack.core.progress import Listener, Progress
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.exporters.pipeline import export
from robot_stack.datasets.exporters.selection import ViewFilter
from robot_stack.datasets.manifest import MANIFEST_FILE, wire_key
from robot_stack.datasets.study import Study
from robot_stack.policies.lerobot.checkpoint import Checkpoint
from robot_stack.policies.lerobot.examples import LeRobotExamples
from robot_stack.policies.lerobot.manifest import completed
from robot_stack.policies.lerobot.tiny import register_tiny_resnet, write_tiny_vlm
from robot_stack.policies.lerobot.train_config import LeRobotTrainConfig
from robot_stack.policies.reservation import reserved
from robot_stack.policies.training_set import trainable, training_manifest, training_rows

_VLM_FOLDER = "vlm"


def train_lerobot(
    study: Study, name: str, config: LeRobotTrainConfig, episodes: Sequence[EpisodeFile], listener: Listener
) -> None:
    """Writes the study's checkpoint `name`, which appears whole or not at all."""
    episodes, draft = trainable(study.store, name, episodes), study.paths.drafts / uuid.uuid4().hex
    data, folder, final = draft / "export", draft / "checkpoint", study.paths.checkpoint(name)
    with reserved(study.paths, name):
        try:
            sidecar = export(study, data, "lerobot-v3", ViewFilter(episodes=episodes), images=True).sidecar
            _train_into(folder, final, config, LeRobotDatasetMetadata(f"study/{name}", data), listener)
            checkpoint = Checkpoint.open(folder)
            manifest = training_manifest(
                study.design,
                episodes,
                id=sidecar.id,
                image_size={wire_key(slot): size for slot, size in sidecar.slot_sizes.items()},
                replan_steps=checkpoint.config.replan_steps,
                recipe=config.model_dump(),
            )
            for file in checkpoint.files:
                files.sync(file)
            files.write_atomically(folder / MANIFEST_FILE, completed(checkpoint, manifest, data).to_json())
            files.commit(folder, final)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _train_into(folder: Path, final: Path, config: LeRobotTrainConfig, meta: Any, listener: Listener) -> None:
    """`final` is where `folder` will be moved to, which SmolVLA's config has to name."""
    torch.set_num_threads(1)
    torch.manual_seed(config.seed)
    register_tiny_resnet()
    settings = make_policy_config(config.policy, device="cpu", push_to_hub=False, **config.options)
    if has_vlm := hasattr(settings, "vlm_model_name"):
        write_tiny_vlm(folder / _VLM_FOLDER, meta.tasks.index)
        settings.vlm_model_name = str(folder / _VLM_FOLDER)
    policy = make_policy(settings, meta)
    preprocessor, postprocessor = make_pre_post_processors(settings, dataset_stats=meta.stats)
    _fit(policy, preprocessor, LeRobotExamples(meta, settings), config, listener)
    if has_vlm:
        settings.vlm_model_name = str(final.absolute() / _VLM_FOLDER)
    for part in (policy, preprocessor, postprocessor):
        part.save_pretrained(folder)


def _fit(
    policy: Any, preprocessor: Any, examples: LeRobotExamples, config: LeRobotTrainConfig, listener: Listener
) -> None:
    trained = [each for each in policy.parameters() if each.requires_grad]
    optimiser = torch.optim.AdamW(trained, config.learning_rate, (0.9, 0.95), weight_decay=1e-6, fused=True)
    schedule = get_cosine_schedule_with_warmup(optimiser, config.steps // 20, config.steps)
    rows = torch.tensor(training_rows(examples.frame_indices, config.start_repeats))
    policy.train()
    for step in range(1, config.steps + 1):
        loss, _ = policy(preprocessor(examples.batch(rows[torch.randint(len(rows), (config.batch_size,))])))
        loss.backward()
        if not torch.nn.utils.clip_grad_norm_(trained, 1.0, foreach=True).isfinite():
            raise RobotStackError(f"Training diverged at step {step}; lower the learning rate.")
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        listener(Progress(step, config.steps, f"loss {loss.item():.3f}"))

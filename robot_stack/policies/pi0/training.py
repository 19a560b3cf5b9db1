"""Fine-tunes π0 on a study's demos as openpi does: LoRA on the language model, and the rest in full."""

import hashlib
import shutil
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import peft
import safetensors.torch
import torch

from robot_stack.core import files
from robot_stack.core.errors import RobotStackError
from robot_stack.core.progress import Listener, Progress, ignore
from robot_stack.datasets import pi0_transforms
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.manifest import MANIFEST_FILE, Manifest
from robot_stack.datasets.paths import StudyPaths
from robot_stack.datasets.steps import common_slots
from robot_stack.datasets.study import Study
from robot_stack.policies.pi0 import network as networks
from robot_stack.policies.pi0.examples import Pi0Examples
from robot_stack.policies.pi0.policy import checkpoint_id
from robot_stack.policies.pi0.prompt import TOKENIZER_FILE, PromptTokenizer
from robot_stack.policies.pi0.train_config import TINY, Pi0TrainConfig
from robot_stack.policies.training_set import trainable, training_manifest
from robot_stack.vision.encoders import find_model

SAVE_EVERY = 250

_PROGRESS_FILE = "progress.safetensors"
_LANGUAGE_MODEL = "vlm.language_model."
_TINY_HORIZON_S = 1.6
_REPORT_EVERY = 10
_MOMENTS = ("step", "exp_avg", "exp_avg_sq")


def train_pi0(
    study: Study,
    name: str,
    config: Pi0TrainConfig,
    tokenizer_file: Path | None = None,
    episodes: Sequence[EpisodeFile] | None = None,
    listener: Listener = ignore,
    warn: Callable[[str], None] = warnings.warn,
) -> Manifest:
    """Saves the checkpoint `name`. An interrupted run resumes if the config and the demos are the same."""
    rate_hz = study.design.rate_hz
    episodes = trainable(study.store, name, study.store.demos() if episodes is None else episodes)
    slots = common_slots(episodes)
    pi0_transforms.pi0_image_keys(slots)  # It fails before a model is downloaded.
    with study.paths.lock(f"train-{name}"), networks.explaining_memory("18 GB and room for activations"):
        torch.manual_seed(config.seed)
        network, tokenizer = _load_base(config.base, tokenizer_file, episodes, rate_hz)
        key = repr((config.model_dump(exclude={"base"}), rate_hz, [each.info.id for each in episodes]))
        key += "".join(repr(each.info.images) for each in episodes if each.info.images)
        base_fingerprint = network.action_out_proj.weight.float().detach().cpu().numpy().tobytes()
        draft = _draft_for(study.paths, name, key.encode() + tokenizer.model + base_fingerprint, warn)
        examples = Pi0Examples(episodes, rate_hz, network, tokenizer, draft / "images")
        for column in examples.transforms.stats.nearly_constant:
            warn(f"Caution: {column} hardly moves in these demos, so normalising it amplifies its noise.")
        network = _fit(_with_lora(network, config), examples, config, draft / _PROGRESS_FILE, listener)

        folder, transforms, horizon = draft / "checkpoint", examples.transforms, network.config.chunk_size
        network.to(networks.best_device()[1]).save_pretrained(folder, max_shard_size="100GB")
        manifest = training_manifest(
            study.design,
            episodes,
            id=checkpoint_id(folder, transforms, tokenizer, rate_hz, slots),
            kind=pi0_transforms.KIND,
            image_size=networks.image_size_of(network),
            resize="openpi",
            replan_steps=pi0_transforms.replan_steps(rate_hz, horizon),
            recipe=config.model_dump() | {"stroke_m": transforms.stroke_m, "horizon": horizon},
        )
        files.sync(folder / networks.WEIGHTS_FILE)
        files.write_atomically(folder / pi0_transforms.STATS_FILE, transforms.stats.to_json())
        files.write_atomically(folder / TOKENIZER_FILE, tokenizer.model)
        files.write_atomically(folder / MANIFEST_FILE, manifest.to_json())
        files.commit(folder, study.paths.checkpoint(name))
        shutil.rmtree(draft.parent)
    return manifest


def _draft_for(paths: StudyPaths, name: str, identity: bytes, warn: Callable[[str], None]) -> Path:
    draft = paths.drafts / f"train-{name}" / hashlib.sha256(identity).hexdigest()[:12]
    for saved in draft.parent.glob(f"*/{_PROGRESS_FILE}"):
        if saved.parent == draft:
            warn("Resuming from the last saved step.")
        else:
            warn(f"Caution: {saved.parent} is from other demos or settings, and is not resumed.")
    draft.mkdir(parents=True, exist_ok=True)
    return draft


def _load_base(
    base: str, tokenizer_file: Path | None, episodes: Sequence[EpisodeFile], rate_hz: float
) -> tuple[Any, PromptTokenizer]:
    device, dtype = networks.best_device()
    if base == TINY:
        torch.set_num_threads(1)
        instructions = (episode.info.instruction for episode in episodes)
        tokenizer = PromptTokenizer.of_words(instructions, networks.TINY_VOCABULARY)
        return networks.tiny_network(round(_TINY_HORIZON_S * rate_hz)).to(device), tokenizer
    tokenizer_file = tokenizer_file or find_model(base, "--base", [TOKENIZER_FILE]) / TOKENIZER_FILE
    tokenizer = PromptTokenizer.read(tokenizer_file)  # It fails before gigabytes are downloaded.
    folder = find_model(base, "--base", [networks.WEIGHTS_FILE, networks.CONFIG_FILE])
    network = networks.load_network(folder, pi0_transforms.HORIZON, dtype).to(device)
    networks.check_vocabulary(network, tokenizer.vocabulary)
    return network, tokenizer


def _with_lora(network: Any, config: Pi0TrainConfig) -> Any:
    targets = r".*vlm\.language_model\..*\.(q|k|v|o|gate|up|down)_proj"
    lora = peft.LoraConfig(r=config.lora_rank, lora_alpha=config.lora_rank, target_modules=targets)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        adapted = peft.get_peft_model(network, lora)
    for name, parameter in adapted.named_parameters():
        # The action expert has an embedding that nothing reads.
        parameter.requires_grad = "lora_" in name or not (_LANGUAGE_MODEL in name or "embed_tokens" in name)
        if parameter.requires_grad:  # In bfloat16, a small step would round to nothing.
            parameter.data = parameter.data.float()
    return adapted


def _fit(network: Any, examples: Pi0Examples, config: Pi0TrainConfig, saved: Path, listener: Listener) -> Any:
    """Gives the network with its LoRA merged in. Each step has its own seed, so resuming changes nothing."""
    trained = {name: each for name, each in network.named_parameters() if each.requires_grad}
    optimiser = torch.optim.AdamW(trained.values(), betas=(0.9, 0.95), weight_decay=1e-10, fused=True)
    device, dtype = networks.best_device()
    network.train()
    for step in range(_restore(saved, trained, optimiser), config.steps):
        torch.manual_seed(config.seed * 2**24 + step)
        total = 0.0
        for rows in torch.split(torch.randint(len(examples), (config.batch_size,)), config.micro_batch):
            with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
                loss = network(**examples.batch(rows.numpy())).loss.mean() * len(rows) / config.batch_size
            loss.backward()
            total += loss.item()
        if not torch.nn.utils.clip_grad_norm_(trained.values(), 1.0).isfinite():
            raise RobotStackError(
                f"Training diverged at step {step + 1}; check the demos for joints that never move."
            )
        optimiser.param_groups[0]["lr"] = config.rate_at(step)
        optimiser.step()
        optimiser.zero_grad()
        if (step + 1) % SAVE_EVERY == 0:
            _save(saved, step + 1, trained, optimiser)
        if (step + 1) % _REPORT_EVERY == 0 or step + 1 == config.steps:
            listener(Progress(step + 1, config.steps, f"loss {total:.3f}"))
    return network.merge_and_unload()


def _save(path: Path, done: int, trained: dict[str, Any], optimiser: torch.optim.Optimizer) -> None:
    tensors = {"done": torch.tensor(done)}
    for name, parameter in trained.items():
        tensors[name] = parameter.data
        tensors |= {f"{name}/{key}": each for key, each in optimiser.state[parameter].items()}
    safetensors.torch.save_file(tensors, path.with_suffix(".new"))
    files.commit(path.with_suffix(".new"), path)


def _restore(path: Path, trained: dict[str, Any], optimiser: torch.optim.Optimizer) -> int:
    if not path.exists():
        return 0
    tensors = safetensors.torch.load_file(path)
    for name, parameter in trained.items():
        parameter.data.copy_(tensors[name])
        if f"{name}/step" in tensors:
            optimiser.state[parameter] = {
                key: tensors[f"{name}/{key}"].to(parameter.device, copy=True) for key in _MOMENTS
            }
    return int(tensors["done"])

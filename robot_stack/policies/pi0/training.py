"""Fine-tunes π0 or π0.5 on demos as openpi does: LoRA on the language model, and the rest in full."""

import hashlib
import shutil
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import peft
import safetensors.torch
import torch
from torch import Tensor

from robot_stack.core import files
from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.core.progress import Listener, Progress, ignore
from robot_stack.datasets import pi0_transforms
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.manifest import MANIFEST_FILE, Manifest
from robot_stack.datasets.paths import StudyPaths
from robot_stack.datasets.steps import common_slots
from robot_stack.datasets.study import Study
from robot_stack.policies.pi0 import network as networks
from robot_stack.policies.pi0.digest import TOKENIZER_FILE, checkpoint_id
from robot_stack.policies.pi0.examples import Pi0Examples
from robot_stack.policies.pi0.prompt import PromptTokenizer
from robot_stack.policies.pi0.train_config import TINY, Pi0TrainConfig
from robot_stack.policies.reservation import check_room, reserved
from robot_stack.policies.training_set import trainable, training_manifest, training_rows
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
    networks.classes_of(config.variant)  # So does this.
    advice = (
        "run the same command with a smaller --micro-batch"
        if config.micro_batch > 1
        else "free it, or use a larger one"
    )
    with reserved(study.paths, name), networks.explaining_memory(advice), ExitStack() as stack:
        torch.manual_seed(config.seed)
        network, tokenizer = _load_base(config, tokenizer_file, episodes, rate_hz)
        # The micro-batch changes no gradient, so a run that ran out of memory resumes with a smaller one.
        usual = {"micro_batch": Pi0TrainConfig.of(config.base, config.seed, config.steps).micro_batch}
        key = repr(
            (config.model_dump(exclude={"base"}) | usual, rate_hz, [each.info.id for each in episodes])
        )
        key += "".join(repr(each.info.images) for each in episodes if each.info.images)
        base_fingerprint = network.action_out_proj.weight.float().detach().cpu().numpy().tobytes()
        draft = _draft_for(study.paths, name, key.encode() + tokenizer.model + base_fingerprint, warn)
        stack.enter_context(_resumable(draft))
        examples = Pi0Examples(episodes, rate_hz, network, tokenizer, draft / "images")
        _caution_about_columns(examples.transforms, warn)
        network = with_lora(network, config)
        check_room(study.paths, _needed_mb(network, config, draft / _PROGRESS_FILE))
        network = _fit(network, examples, config, draft / _PROGRESS_FILE, listener)

        folder, transforms, horizon = draft / "checkpoint", examples.transforms, network.config.chunk_size
        network.to(networks.best_device()[1]).save_pretrained(folder, max_shard_size="100GB")
        manifest = training_manifest(
            study.design,
            episodes,
            id=checkpoint_id(folder, transforms.stats, transforms.stroke_m, tokenizer.model, rate_hz, slots),
            kind=config.variant.kind,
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


@contextmanager
def _resumable(draft: Path) -> Iterator[None]:
    """Says which step is saved if the training is stopped, and what to do if the disk fills."""
    try:
        with files.explaining_write_errors(draft, "and run the same command to resume"):
            yield
    except KeyboardInterrupt:
        if not (draft / _PROGRESS_FILE).exists():
            raise
        with safetensors.safe_open(draft / _PROGRESS_FILE, "pt") as saved:
            done = int(saved.get_tensor("done"))
        raise KeyboardInterrupt(
            f"There is no checkpoint yet, but step {done} is saved; the same command resumes from there."
        ) from None


def _needed_mb(network: Any, config: Pi0TrainConfig, saved: Path) -> float:
    """The most disk that the rest of the training takes. A progress file stays until the next is whole."""
    weights = sum(each.numel() for each in network.parameters()) * networks.best_device()[1].itemsize
    with_moments = 3 * sum(each.nbytes for each in network.parameters() if each.requires_grad)
    progress = with_moments if config.steps >= SAVE_EVERY else 0
    return float(max(weights, progress) + (0 if saved.exists() else progress)) / 1e6


def _caution_about_columns(transforms: pi0_transforms.Pi0Transforms, warn: Callable[[str], None]) -> None:
    narrow = transforms.stats.narrow_quantiles if transforms.quantiles else []
    for column in narrow:
        warn(
            f"Caution: {column} spans very little from its 1% to its 99% quantile, so normalising it makes "
            "its other values huge; add demos in which it moves, or train --policy pi0."
        )
    for column in transforms.stats.nearly_constant:
        if column not in narrow:
            warn(f"Caution: {column} hardly moves in these demos, so normalising it amplifies its noise.")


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
    config: Pi0TrainConfig, tokenizer_file: Path | None, episodes: Sequence[EpisodeFile], rate_hz: float
) -> tuple[Any, PromptTokenizer]:
    base, variant = config.base, config.variant
    device, dtype = networks.best_device()
    if base == TINY:
        torch.set_num_threads(1)
        instructions = (episode.info.instruction for episode in episodes)
        tokenizer = PromptTokenizer.of_words(instructions, variant)
        network = networks.tiny_network(round(_TINY_HORIZON_S * rate_hz), variant)
        if variant.state_in_prompt:
            networks.embed_numbers(network, tokenizer.bin_tokens())
        return network.to(device), tokenizer
    tokenizer_file = tokenizer_file or find_model(base, "--base", [TOKENIZER_FILE]) / TOKENIZER_FILE
    tokenizer = PromptTokenizer.read(tokenizer_file, variant)  # It fails before gigabytes are downloaded.
    folder = find_model(base, "--base", [networks.WEIGHTS_FILE, networks.CONFIG_FILE])
    if (found := networks.variant_in(folder)) != variant:
        raise InputError(f"--base {base} is a {found.title}; give --policy {found.kind}, or another base.")
    network = networks.load_network(folder, variant, pi0_transforms.HORIZON, dtype).to(device)
    networks.check_vocabulary(network, tokenizer.vocabulary)
    return network, tokenizer


def with_lora(network: Any, config: Pi0TrainConfig) -> Any:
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
    rows = training_rows(examples.step_numbers, config.start_repeats)
    network.train()
    for step in range(_restore(saved, trained, optimiser), config.steps):
        torch.manual_seed(config.seed * 2**24 + step)
        batch = examples.batch(rows[torch.randint(len(rows), (config.batch_size,)).numpy()])
        total = accumulate_gradients(network, batch, config.micro_batch)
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


def accumulate_gradients(network: Any, batch: dict[str, Tensor], micro_batch: int) -> float:
    """Gives the batch's mean loss and leaves its gradients, with one micro-batch in memory at a time."""
    device, dtype = networks.best_device()
    size, total = len(batch["actions"]), 0.0
    for start in range(0, size, micro_batch):
        part = {key: each[start : start + micro_batch] for key, each in batch.items()}
        with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            loss = network(**part).loss.mean() * len(part["actions"]) / size
        loss.backward()
        total += loss.item()
    return total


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

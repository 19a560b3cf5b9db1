"""Fine-tunes π0 on a study's demos: LoRA on the language model, and all of the rest, as openpi does."""

import hashlib
import shutil
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import huggingface_hub
import peft
import safetensors.torch
import torch

from robot_stack.core import files
from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.core.progress import Listener, Progress, ignore
from robot_stack.datasets import pi0_transforms
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.manifest import MANIFEST_FILE, Manifest
from robot_stack.datasets.study import Study
from robot_stack.policies.pi0 import network as networks
from robot_stack.policies.pi0.examples import Pi0Examples
from robot_stack.policies.pi0.policy import checkpoint_id
from robot_stack.policies.pi0.prompt import TOKENIZER_FILE, Prompter
from robot_stack.policies.pi0.train_config import TINY, Pi0TrainConfig
from robot_stack.policies.training_set import labelled_cells, trainable

SAVE_EVERY = 250

_PROGRESS_FILE = "progress.safetensors"
_LANGUAGE_MODEL = "vlm.language_model."
_TINY_HORIZON_S = 1.6
_REPORT_EVERY = 10
_MOMENTS = ("step", "exp_avg", "exp_avg_sq")


def train_pi0(
    study: Study,
    name: str,
    recipe: Pi0TrainConfig,
    tokenizer: Path | None = None,
    episodes: Sequence[EpisodeFile] | None = None,
    listener: Listener = ignore,
    warn: Callable[[str], None] = warnings.warn,
) -> Manifest:
    """Goes on from its last saved step, if the recipe and the demos are the same as then."""
    episodes = trainable(study, name, study.store.demos() if episodes is None else episodes)
    with study.paths.lock(f"train-{name}"), networks.explaining_memory("18 GB and room for activations"):
        torch.manual_seed(recipe.seed)
        network, prompter = _start_from(recipe.base, tokenizer, episodes, study.design.rate_hz)
        key = repr(
            (recipe.model_dump(exclude={"base"}), study.design.rate_hz, [each.info.id for each in episodes])
        )
        sample = (
            network.action_out_proj.weight.float().detach().cpu().numpy().tobytes()
        )  # It stands for the base.
        draft = _draft_for(study, name, key.encode() + prompter.model + sample, warn)
        examples = Pi0Examples(episodes, study.design.rate_hz, network, prompter, draft / "images")
        for column in examples.boundary.stats.nearly_constant:
            warn(f"Caution: {column} hardly moves in these demos, so normalising it blows up its noise.")
        network = _fit(_with_lora(network, recipe), examples, recipe, draft / _PROGRESS_FILE, listener)

        folder, stats, horizon = (
            draft / "checkpoint",
            examples.boundary.stats.to_json(),
            network.config.chunk_size,
        )
        network.to(networks.best_device()[1]).save_pretrained(folder, max_shard_size="100GB")
        manifest = Manifest(
            id=checkpoint_id(folder, examples.boundary, prompter, study.design.rate_hz),
            kind=pi0_transforms.KIND,
            rate_hz=study.design.rate_hz,
            image_size=networks.image_size_of(network),
            resize="openpi",
            replan_steps=pi0_transforms.replan_steps(study.design.rate_hz, horizon),
            cells=labelled_cells(study, episodes),
            episodes=tuple(episode.info.id for episode in episodes),
            recipe=recipe.model_dump() | {"stroke_m": examples.boundary.stroke_m, "horizon": horizon},
        )
        files.sync(folder / networks.WEIGHTS_FILE)
        files.write_atomically(folder / pi0_transforms.STATS_FILE, stats)
        files.write_atomically(folder / TOKENIZER_FILE, prompter.model)
        files.write_atomically(folder / MANIFEST_FILE, manifest.model_dump_json(indent=2).encode() + b"\n")
        files.commit(folder, study.paths.checkpoint(name))
        shutil.rmtree(draft.parent)
    return manifest


def _draft_for(study: Study, name: str, identity: bytes, warn: Callable[[str], None]) -> Path:
    draft = study.paths.drafts / f"train-{name}" / hashlib.sha256(identity).hexdigest()[:12]
    for saved in draft.parent.glob(f"*/{_PROGRESS_FILE}"):
        if saved.parent == draft:
            warn("Going on from the last saved step.")
        else:
            warn(f"Caution: {saved.parent} is from other demos or settings, and is not gone on with.")
    draft.mkdir(parents=True, exist_ok=True)
    return draft


def _start_from(
    base: str, tokenizer: Path | None, episodes: Sequence[EpisodeFile], rate_hz: float
) -> tuple[Any, Prompter]:
    device, dtype = networks.best_device()
    if base == TINY:
        torch.set_num_threads(1)
        instructions = (episode.info.instruction for episode in episodes)
        prompter = Prompter.of_words(instructions, networks.TINY_VOCABULARY)
        return networks.tiny_network(round(_TINY_HORIZON_S * rate_hz)).to(device), prompter
    prompter = Prompter.read(
        tokenizer or _folder_of(base, TOKENIZER_FILE) / TOKENIZER_FILE
    )  # Before gigabytes.
    folder = _folder_of(base, networks.WEIGHTS_FILE, networks.CONFIG_FILE)
    network = networks.load_network(folder, pi0_transforms.HORIZON, dtype).to(device)
    networks.check_vocabulary(network, prompter.vocabulary)
    return network, prompter


def _folder_of(name: str, *wanted: str) -> Path:
    if Path(name).is_dir():
        return Path(name)
    try:
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=list(wanted)))
    except Exception as error:  # The hub's client has many kinds, and they differ between its releases.
        raise InputError(
            f"--base {name!r:.80} is no folder, and the model hub does not give it ({type(error).__name__}); "
            f"check the name and your access, or try the way out with --base {TINY}."
        ) from None


def _with_lora(network: Any, recipe: Pi0TrainConfig) -> Any:
    targets = r".*vlm\.language_model\..*\.(q|k|v|o|gate|up|down)_proj"
    config = peft.LoraConfig(r=recipe.lora_rank, lora_alpha=recipe.lora_rank, target_modules=targets)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        adapted = peft.get_peft_model(network, config)
    for name, parameter in adapted.named_parameters():
        # The action expert has an embedding that nothing reads.
        parameter.requires_grad = "lora_" in name or not (_LANGUAGE_MODEL in name or "embed_tokens" in name)
        if parameter.requires_grad:  # In bfloat16, a small step would round to nothing.
            parameter.data = parameter.data.float()
    return adapted


def _fit(network: Any, examples: Pi0Examples, recipe: Pi0TrainConfig, saved: Path, listener: Listener) -> Any:
    """Gives the network with its LoRA merged in. Each step has its own seed, so resuming changes nothing."""
    trained = {name: each for name, each in network.named_parameters() if each.requires_grad}
    optimiser = torch.optim.AdamW(trained.values(), betas=(0.9, 0.95), weight_decay=1e-10, fused=True)
    device, dtype = networks.best_device()
    network.train()
    for step in range(_restore(saved, trained, optimiser), recipe.steps):
        torch.manual_seed(recipe.seed * 2**24 + step)
        total = 0.0
        for rows in torch.split(torch.randint(len(examples), (recipe.batch_size,)), recipe.micro_batch):
            with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
                loss = network(**examples.batch(rows.numpy())).loss.mean() * len(rows) / recipe.batch_size
            loss.backward()
            total += loss.item()
        if not torch.nn.utils.clip_grad_norm_(trained.values(), 1.0).isfinite():
            raise RobotStackError(
                f"Training diverged at step {step + 1}; check the demos for joints that never move."
            )
        optimiser.param_groups[0]["lr"] = recipe.rate_at(step)
        optimiser.step()
        optimiser.zero_grad()
        if (step + 1) % SAVE_EVERY == 0:
            _save(saved, step + 1, trained, optimiser)
        if (step + 1) % _REPORT_EVERY == 0 or step + 1 == recipe.steps:
            listener(Progress(step + 1, recipe.steps, f"loss {total:.3f}"))
    return network.merge_and_unload()


def _save(path: Path, done: int, trained: dict[str, Any], optimiser: torch.optim.Optimizer) -> None:
    tensors = {"done": torch.tensor(done)}
    for name, parameter in trained.items():
        tensors |= {name: parameter.data} | {
            f"{name}/{key}": each for key, each in optimiser.state[parameter].items()
        }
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

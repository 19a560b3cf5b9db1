"""Loads transformers' π0 class strictly, and prepares its inputs."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import torch
import transformers
from huggingface_hub.errors import StrictDataclassError
from torch import Tensor, nn

from robot_stack.core.errors import InputError, RobotStackError, one_line
from robot_stack.core.types import Floats, Image

WEIGHTS_FILE = "model.safetensors"
CONFIG_FILE = "config.json"
TINY_VOCABULARY = 256

transformers.logging.set_verbosity_error()  # `load_network` raises for what it would warn of.
transformers.logging.disable_progress_bar()


def best_device() -> tuple[torch.device, torch.dtype]:
    if not torch.cuda.is_available():
        return torch.device("cpu"), torch.float32
    return torch.device("cuda"), torch.bfloat16 if torch.cuda.is_bf16_supported() else torch.float32


@contextmanager
def explaining_memory(need: str) -> Iterator[None]:
    try:
        yield
    except torch.cuda.OutOfMemoryError:
        raise RobotStackError(
            f"The GPU ran out of memory; a full-sized π0 needs {need}. Free it, or use a larger one."
        ) from None


def tiny_network(horizon: int) -> Any:
    width = 96
    gemma = {
        "model_type": "gemma",
        "hidden_size": width,
        "intermediate_size": 2 * width,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 1,
        "head_dim": 24,
        "vocab_size": TINY_VOCABULARY,
    }
    vision = {
        "model_type": "siglip_vision_model",
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_hidden_layers": 1,
        "num_attention_heads": 4,
        "image_size": 64,
        "patch_size": 16,
        "vision_use_head": False,
    }
    vlm = {
        "model_type": "paligemma",
        "text_config": gemma,
        "vision_config": vision,
        "projection_dim": width,
        "image_token_id": TINY_VOCABULARY,
    }
    config = transformers.PI0Config(
        vlm_config=vlm, dit_config=dict(gemma), chunk_size=horizon, max_state_dim=8, max_action_dim=8
    )
    return transformers.PI0ForConditionalGeneration(config)


def load_network(folder: Path, horizon: int, dtype: torch.dtype) -> Any:
    """Loads the weights. A folder without transformers' config, such as openpi's, holds the full-sized model.

    It refuses missing and unknown tensors, which transformers would fill with noise or drop.
    """
    if not (folder / WEIGHTS_FILE).is_file():
        fix = "serve it with openpi itself" if (folder / "params").is_dir() else "copy the whole checkpoint"
        raise InputError(f"{folder} has no {WEIGHTS_FILE}, so it is no PyTorch checkpoint; {fix}.")
    try:
        network, report = transformers.PI0ForConditionalGeneration.from_pretrained(
            folder,
            config=_config_of(folder, horizon),
            dtype=dtype,
            use_safetensors=True,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    except (OSError, ValueError, TypeError, StrictDataclassError, safetensors.SafetensorError) as error:
        raise InputError(
            f"{folder} does not load ({one_line(error):.200}); copy the checkpoint again."
        ) from None
    problems = {"missing": "missing", "unknown": "unexpected", "of the wrong shape": "mismatched"}
    for problem, key in problems.items():
        if names := sorted(each if isinstance(each, str) else each[0] for each in report[f"{key}_keys"]):
            raise InputError(
                f"In {folder}, {len(names)} tensors are {problem}, such as {names[0]}; give a whole π0 "
                "checkpoint, and not one of π0.5, π0-FAST or unmerged LoRA."
            )
    return network


def _config_of(folder: Path, horizon: int) -> Any:
    path = folder / CONFIG_FILE
    content = json.loads(path.read_bytes()) if path.is_file() else {}
    if isinstance(content, dict) and "vlm_config" in content:
        return transformers.PI0Config.from_dict(content)
    return transformers.PI0Config(chunk_size=horizon)


def image_size_of(network: Any) -> int:
    return int(network.config.vlm_config.vision_config.image_size)


def check_vocabulary(network: Any, vocabulary: int) -> None:
    """Refuses a tokenizer that does not fit the embedding. Only the tiny model's may be much smaller."""
    rows = int(network.config.vlm_config.text_config.vocab_size)
    if vocabulary > rows or (rows > TINY_VOCABULARY and vocabulary < 0.99 * rows):
        raise InputError(f"The tokenizer has {vocabulary} tokens and the model {rows}; give the model's own.")


def padded(values: Floats, width: int) -> Tensor:
    return nn.functional.pad(torch.tensor(values, dtype=torch.float32), (0, width - values.shape[-1]))


def inputs_for(
    network: Any, images: Image, states: Floats, prompts: Sequence[list[int]]
) -> dict[str, Tensor]:
    """Batches normalised states, prompts, and images of shape (batch, slots, size, size, 3).

    A masked image gets no attention and no position in openpi, so leaving it out gives the same result.
    """
    config, device, dtype = network.config, network.device, network.action_out_proj.weight.dtype
    vision = config.vlm_config.vision_config
    slots = images.shape[1]
    patches = [config.vlm_config.image_token_id] * (vision.image_size // vision.patch_size) ** 2 * slots
    longest = max(map(len, prompts))
    ids = [[*patches, *prompt, *[0] * (longest - len(prompt))] for prompt in prompts]
    mask = [[1] * (len(patches) + len(prompt)) + [0] * (longest - len(prompt)) for prompt in prompts]
    pixels = torch.tensor(np.asarray(images), device=device).permute(0, 1, 4, 2, 3) / 127.5 - 1
    return {
        "input_ids": torch.tensor(ids, device=device),
        "attention_mask": torch.tensor(mask, device=device),
        "pixel_values": pixels.to(dtype),
        "pixel_attention_mask": torch.ones(len(prompts), slots, dtype=torch.bool, device=device),
        "state": padded(states, config.max_state_dim).to(device, dtype),
    }

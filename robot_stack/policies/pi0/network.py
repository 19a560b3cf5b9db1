"""Loads transformers' π0 and π0.5 classes strictly, and prepares their inputs."""

import json
from collections.abc import Iterator, Mapping, Sequence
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
from robot_stack.policies.pi0.variants import PI0, VARIANTS, Variant

WEIGHTS_FILE = "model.safetensors"
CONFIG_FILE = "config.json"

transformers.logging.set_verbosity_error()  # `load_network` raises for what it would warn of.
transformers.logging.disable_progress_bar()


def best_device() -> tuple[torch.device, torch.dtype]:
    if not torch.cuda.is_available():
        return torch.device("cpu"), torch.float32
    return torch.device("cuda"), torch.bfloat16 if torch.cuda.is_bf16_supported() else torch.float32


@contextmanager
def explaining_memory(advice: str) -> Iterator[None]:
    try:
        yield
    except torch.cuda.OutOfMemoryError:
        raise RobotStackError(f"The GPU ran out of memory; {advice}.") from None


def classes_of(variant: Variant) -> tuple[Any, Any]:
    """Its config class and its model class."""
    names = (f"{variant.class_prefix}Config", f"{variant.class_prefix}ForConditionalGeneration")
    if not hasattr(transformers, names[0]):
        raise RobotStackError(
            f"transformers {transformers.__version__} has no {variant.title}; with Python 3.11 or later, "
            'run pip install "transformers>=5.27".'
        )
    return getattr(transformers, names[0]), getattr(transformers, names[1])


def variant_of(network: Any) -> Variant:
    return VARIANTS[network.config.model_type]


def tiny_network(horizon: int, variant: Variant = PI0) -> Any:
    width = 96
    gemma = {
        "model_type": "gemma",
        "hidden_size": width,
        "intermediate_size": 2 * width,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 1,
        "head_dim": 24,
        "vocab_size": variant.tiny_vocabulary,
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
        "image_token_id": variant.tiny_vocabulary,
    }
    config_class, model_class = classes_of(variant)
    widths = {"max_action_dim": 8} | ({} if variant.state_in_prompt else {"max_state_dim": 8})
    return model_class(config_class(vlm_config=vlm, dit_config=dict(gemma), chunk_size=horizon, **widths))


def embed_numbers(network: Any, values: Mapping[int, float]) -> None:
    """Gives tokens with close values similar embeddings, as pretraining would, by random Fourier features."""
    table = network.get_input_embeddings().weight.data
    frequencies, phases = 2 * torch.randn(table.shape[1]), 2 * torch.pi * torch.rand(table.shape[1])
    features = torch.cos(torch.tensor([*values.values()])[:, None] * frequencies + phases)
    table[[*values]] = features * table.std() * 2**0.5


def variant_in(folder: Path) -> Variant:
    """The variant whose weights the folder holds."""
    if not (folder / WEIGHTS_FILE).is_file():
        fix = "serve it with openpi itself" if (folder / "params").is_dir() else "copy the whole checkpoint"
        raise InputError(f"{folder} has no {WEIGHTS_FILE}, so it is no PyTorch checkpoint; {fix}.")
    with _explaining_damage(folder), safetensors.safe_open(folder / WEIGHTS_FILE, "pt") as file:
        names = " ".join(file.keys())
    for variant in VARIANTS.values():
        if variant.own_tensor in names:
            return variant
    raise InputError(f"{folder} holds neither π0 nor π0.5; serve it with the program that trained it.")


def load_network(folder: Path, variant: Variant, horizon: int, dtype: torch.dtype) -> Any:
    """Loads the weights. A folder without transformers' config, such as openpi's, holds the full-sized model.

    It refuses missing and unknown tensors, which transformers would fill with noise or drop.
    """
    config_class, model_class = classes_of(variant)
    with _explaining_damage(folder):
        network, report = model_class.from_pretrained(
            folder,
            config=_config_of(folder, config_class, horizon),
            dtype=dtype,
            use_safetensors=True,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    problems = {"missing": "missing", "unknown": "unexpected", "of the wrong shape": "mismatched"}
    for problem, key in problems.items():
        if names := sorted(each if isinstance(each, str) else each[0] for each in report[f"{key}_keys"]):
            raise InputError(
                f"In {folder}, {len(names)} tensors are {problem}, such as {names[0]}; give a whole "
                f"{variant.title} checkpoint, with any LoRA weights merged in."
            )
    return network


@contextmanager
def _explaining_damage(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, TypeError, StrictDataclassError, safetensors.SafetensorError) as error:
        raise InputError(
            f"{folder} does not load ({one_line(error):.200}); copy the checkpoint again."
        ) from None


def _config_of(folder: Path, config_class: Any, horizon: int) -> Any:
    path = folder / CONFIG_FILE
    content = json.loads(path.read_bytes()) if path.is_file() else {}
    if isinstance(content, dict) and "vlm_config" in content:
        return config_class.from_dict(content)
    return config_class(chunk_size=horizon)


def image_size_of(network: Any) -> int:
    return int(network.config.vlm_config.vision_config.image_size)


def check_vocabulary(network: Any, vocabulary: int) -> None:
    """Refuses a tokenizer that does not fit the embedding. Only the tiny model's may be much smaller."""
    rows = int(network.config.vlm_config.text_config.vocab_size)
    if vocabulary > rows or (rows > variant_of(network).tiny_vocabulary and vocabulary < 0.99 * rows):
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
    inputs = {
        "input_ids": torch.tensor(ids, device=device),
        "attention_mask": torch.tensor(mask, device=device),
        "pixel_values": pixels.to(dtype),
        "pixel_attention_mask": torch.ones(len(prompts), slots, dtype=torch.bool, device=device),
    }
    if not variant_of(network).state_in_prompt:
        inputs["state"] = padded(states, config.max_state_dim).to(device, dtype)
    return inputs

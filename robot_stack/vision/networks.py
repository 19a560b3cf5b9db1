"""Runs an encoder, using the preprocessing that the model's own files specify."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import torch
import transformers
from numpy.typing import NDArray

from robot_stack.core.errors import InputError, one_line
from robot_stack.core.types import Image
from robot_stack.vision.clip_resnet import ClipResNet

_MAX_CELLS_ACROSS = 10


class ImageNetwork:
    def __init__(self, name: str, folder: Path) -> None:
        self._failure = f"{name} does not work as an image encoder"
        with model_errors(self._failure):
            self._model = load(folder)
            # Always Pillow, as torchvision resizes a little differently where it happens to be installed.
            self._processor = transformers.AutoImageProcessor.from_pretrained(
                folder, backend="pil", trust_remote_code=False
            )

    def encode(self, images: Sequence[Image]) -> NDArray[np.float32]:
        with model_errors(self._failure), torch.inference_mode():
            inputs = self._processor([PIL.Image.fromarray(image) for image in images], return_tensors="pt")
            tower = getattr(self._model, "get_image_features", self._model)
            return _unit(tower(**inputs.to(self._model.device)).pooler_output.flatten(1))

    def encode_patches(self, images: Sequence[Image]) -> NDArray[np.float32]:
        """(n, patches, width), for square images of any size. Unlike a pooled vector, it keeps positions.

        Each patch goes through the model's last layer, which maps it into the space of its text embeddings.
        """
        with model_errors(self._failure), torch.inference_mode():
            pillows = [PIL.Image.fromarray(image) for image in images]
            inputs = self._processor(pillows, do_resize=False, do_center_crop=False, return_tensors="pt")
            tower = getattr(self._model, "vision_model", self._model)
            tokens = tower(**inputs.to(self._model.device), interpolate_pos_encoding=True).last_hidden_state
            side = math.isqrt(tokens.shape[1])
            grid = tokens[:, -side * side :].mT.unflatten(2, (side, side))
            cells = torch.nn.functional.avg_pool2d(grid, math.ceil(side / _MAX_CELLS_ACROSS), ceil_mode=True)
            cells = cells.flatten(2).mT.flatten(0, 1)
            if hasattr(tower, "head"):
                cells = tower.head(cells[:, None])
            elif hasattr(self._model, "visual_projection"):
                cells = self._model.visual_projection(tower.post_layernorm(cells))
            return _unit(cells).reshape(len(images), -1, cells.shape[1])


class TextNetwork:
    def __init__(self, name: str, folder: Path) -> None:
        self._failure = f"{name} does not work as a text encoder"
        with model_errors(self._failure):
            self._model = load(folder)
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            # Without its files a tokenizer still loads, and gives every text the same tokens.
            if len(self._tokenizer) <= len(self._tokenizer.all_special_tokens):
                raise ValueError("it has no vocabulary")

    def encode(self, texts: Sequence[str]) -> NDArray[np.float32]:
        with model_errors(self._failure), torch.inference_mode():
            has_text_tower = hasattr(self._model, "get_text_features")
            # SigLIP reads its last position, so it needs the full padding that it was trained with.
            padding = "max_length" if has_text_tower else "longest"
            positions = self._model.config.get_text_config().max_position_embeddings
            length = min(positions, self._tokenizer.model_max_length)
            inputs = self._tokenizer(
                list(texts), padding=padding, truncation=True, max_length=length, return_tensors="pt"
            ).to(self._model.device)
            if has_text_tower:
                return _unit(self._model.get_text_features(**inputs).pooler_output)
            states = self._model(**inputs).last_hidden_state
            return _unit((states * inputs["attention_mask"][..., None]).sum(1))


class ResNetImages:
    def __init__(self, name: str, folder: Path) -> None:
        self._model = load_clip_resnet(name, folder)

    def encode(self, images: Sequence[Image]) -> NDArray[np.float32]:
        return _unit(self._model.images(images))

    def encode_patches(self, images: Sequence[Image]) -> NDArray[np.float32]:
        patches = torch.cat([self._model.patches([image]) for image in images])
        return _unit(patches.flatten(0, 1)).reshape(patches.shape)


class ResNetTexts:
    def __init__(self, name: str, folder: Path) -> None:
        self._model = load_clip_resnet(name, folder)

    def encode(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return _unit(self._model.texts(texts))


def load_clip_resnet(name: str, folder: Path) -> ClipResNet:
    with model_errors(f"{name} does not work as CLIP with a ResNet"):
        return ClipResNet.load(folder)


def load(folder: Path, kind: Any = transformers.AutoModel, **options: Any) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model, report = kind.from_pretrained(
        folder,
        use_safetensors=True,
        trust_remote_code=False,
        dtype=torch.float32,
        output_loading_info=True,
        **options,
    )
    if report["missing_keys"]:  # transformers would fill them with noise.
        raise ValueError(f"its weights lack {min(report['missing_keys'])}")
    return model.to("cuda" if torch.cuda.is_available() else "cpu").eval()


def _unit(features: torch.Tensor) -> NDArray[np.float32]:
    vectors = features / features.norm(dim=1, keepdim=True)
    if not vectors.isfinite().all():
        raise ValueError("its features are zero or not numbers")
    return np.asarray(vectors.cpu(), np.float32)


@contextmanager
def one_thread() -> Iterator[None]:
    """Runs torch on one thread, so that sums have a fixed order and every process gets the same numbers."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def model_errors(failure: str) -> Iterator[None]:
    """Turns any exception from a model into an `InputError` that starts with `failure`."""
    try:
        yield
    except Exception as error:  # A model of the wrong kind can fail in any way.
        raise InputError(f"{failure} ({one_line(error):.160}); copy it again, or choose another.") from None

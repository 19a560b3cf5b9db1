"""CLIP with a ResNet image tower, such as `timm/resnet50_clip.openai`, from a checkpoint of open_clip's.

transformers has no such model, and open_clip needs torchvision, which has no build for every torch.
The names of the layers are those of the checkpoint's tensors.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import PIL.ImageOps
import safetensors.torch
import tokenizers
import torch
from torch import Tensor, nn
from torch.nn import functional

from robot_stack.core.types import Image
from robot_stack.vision.encoders import OPEN_CLIP_CONFIG, OPEN_CLIP_WEIGHTS

_STRIDE = 32
_HEAD_WIDTH = 64


def _convolution(before: int, after: int, kernel: int, stride: int = 1) -> tuple[nn.Conv2d, nn.BatchNorm2d]:
    return nn.Conv2d(before, after, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(after)


class _Bottleneck(nn.Module):
    """Unlike the usual ResNet block, it halves the size by averaging."""

    def __init__(self, before: int, middle: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = _convolution(before, middle, 1)
        self.conv2, self.bn2 = _convolution(middle, middle, 3)
        self.conv3, self.bn3 = _convolution(middle, 4 * middle, 1)
        self.pool = nn.AvgPool2d(stride) if stride > 1 else nn.Identity()
        is_resized = stride > 1 or before != 4 * middle
        self.downsample = nn.Sequential(*_convolution(before, 4 * middle, 1) if is_resized else ())

    def forward(self, maps: Tensor) -> Tensor:
        hidden = self.bn2(self.conv2(self.bn1(self.conv1(maps)).relu_())).relu_()
        total: Tensor = self.bn3(self.conv3(self.pool(hidden))).add_(self.downsample(self.pool(maps)))
        return total.relu_()


class _AttentionPool(nn.Module):
    def __init__(self, cells: int, width: int, features: int) -> None:
        super().__init__()
        self.positional_embedding = nn.Parameter(torch.zeros(cells + 1, width))
        self.q_proj, self.k_proj, self.v_proj = (nn.Linear(width, width) for _ in range(3))
        self.c_proj = nn.Linear(width, features)

    def forward(self, cells: Tensor) -> Tensor:
        """The mean of (batch, cells, width) attends to itself and to each cell."""
        tokens = torch.cat([cells.mean(dim=1, keepdim=True), cells], dim=1) + self.positional_embedding
        parts = self.q_proj(tokens[:, :1]), self.k_proj(tokens), self.v_proj(tokens)
        query, keys, values = (each.unflatten(2, (-1, _HEAD_WIDTH)).transpose(1, 2) for each in parts)
        pooled: Tensor = self.c_proj(functional.scaled_dot_product_attention(query, keys, values).flatten(1))
        return pooled


class _ImageTower(nn.Module):
    def __init__(
        self, features: int, image_size: int, layers: Sequence[int], width: int, **_: object
    ) -> None:
        super().__init__()
        self.conv1, self.bn1 = _convolution(3, width // 2, 3, 2)
        self.conv2, self.bn2 = _convolution(width // 2, width // 2, 3)
        self.conv3, self.bn3 = _convolution(width // 2, width, 3)
        stages, before = [], width
        for depth, count in enumerate(layers):
            middle = width * 2**depth
            rest = (_Bottleneck(4 * middle, middle, 1) for _ in range(count - 1))
            stages.append(nn.Sequential(_Bottleneck(before, middle, 2 if depth else 1), *rest))
            before = 4 * middle
        self.layer1, self.layer2, self.layer3, self.layer4 = stages
        self.attnpool = _AttentionPool((image_size // _STRIDE) ** 2, before, features)

    def forward(self, pixels: Tensor) -> Tensor:
        """(batch, cells, width), row by row."""
        for convolution, norm in ((self.conv1, self.bn1), (self.conv2, self.bn2), (self.conv3, self.bn3)):
            pixels = norm(convolution(pixels)).relu_()
        maps: Tensor = self.layer4(self.layer3(self.layer2(self.layer1(functional.avg_pool2d(pixels, 2)))))
        return maps.flatten(2).mT


class _TextBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.ln_1, self.ln_2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = nn.MultiheadAttention(width, heads, batch_first=True)
        self.mlp = nn.ModuleDict({"c_fc": nn.Linear(width, 4 * width), "c_proj": nn.Linear(4 * width, width)})

    def forward(self, tokens: Tensor) -> Tensor:
        normed, later = self.ln_1(tokens), nn.Transformer.generate_square_subsequent_mask(tokens.shape[1])
        tokens = tokens + self.attn(normed, normed, normed, attn_mask=later.to(tokens), need_weights=False)[0]
        hidden = self.mlp["c_fc"](self.ln_2(tokens))
        activated = hidden * torch.sigmoid(1.702 * hidden)  # OpenAI's "quick GELU".
        total: Tensor = tokens + self.mlp["c_proj"](activated)
        return total


class ClipResNet(nn.Module):
    """Its features are not scaled to unit length."""

    def __init__(self, settings: dict[str, Any], tokenizer: tokenizers.Tokenizer) -> None:
        """`settings` is the content of open_clip's config file."""
        super().__init__()
        model, text = settings["model_cfg"], settings["model_cfg"]["text_cfg"]
        if not model.get("quick_gelu"):
            raise ValueError("it is not one of OpenAI's ResNets")
        self._preprocessing, self.image_size = settings["preprocess_cfg"], model["vision_cfg"]["image_size"]
        self._tokenizer = tokenizer
        tokenizer.enable_truncation(text["context_length"])
        self.visual = _ImageTower(model["embed_dim"], **model["vision_cfg"])
        self.token_embedding = nn.Embedding(text["vocab_size"], text["width"])
        self.positional_embedding = nn.Parameter(torch.zeros(text["context_length"], text["width"]))
        blocks = nn.Sequential(*(_TextBlock(text["width"], text["heads"]) for _ in range(text["layers"])))
        self.transformer = nn.ModuleDict({"resblocks": blocks})
        self.ln_final = nn.LayerNorm(text["width"])
        self.text_projection = nn.Parameter(torch.randn(text["width"], model["embed_dim"]))
        self.logit_scale = nn.Parameter(torch.zeros(()))

    @classmethod
    def load(cls, folder: Path) -> "ClipResNet":
        tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        with torch.device("meta"):
            model = cls(json.loads((folder / OPEN_CLIP_CONFIG).read_bytes()), tokenizer)
        model.load_state_dict(safetensors.torch.load_file(folder / OPEN_CLIP_WEIGHTS), assign=True)
        return model.float().to("cuda" if torch.cuda.is_available() else "cpu").eval().requires_grad_(False)

    def images(self, images: Sequence[Image]) -> Tensor:
        """(n, features), from the central square of each image."""
        size = self.image_size, self.image_size
        squares = [np.asarray(PIL.ImageOps.fit(PIL.Image.fromarray(each), size)) for each in images]
        pooled: Tensor = self.visual.attnpool(self._cells(squares))
        return pooled

    def patches(self, images: Sequence[Image]) -> Tensor:
        """(n, patches, features), for square images of any size. Each patch is pooled as if it were alone."""
        pool = self.visual.attnpool
        features: Tensor = pool.c_proj(pool.v_proj(self._cells(images)))
        return features

    def texts(self, texts: Sequence[str]) -> Tensor:
        def one(text: str) -> Tensor:
            ids = torch.tensor([self._tokenizer.encode(text).ids], device=self.logit_scale.device)
            tokens = self.token_embedding(ids) + self.positional_embedding[: ids.shape[1]]
            last: Tensor = self.ln_final(self.transformer["resblocks"](tokens))[0, -1]
            return last @ self.text_projection

        return torch.stack(list(map(one, texts)))

    def _cells(self, images: Sequence[Image]) -> Tensor:
        mean, spread = (torch.tensor(self._preprocessing[key]) for key in ("mean", "std"))
        pixels = (torch.from_numpy(np.stack(images)) / 255 - mean) / spread
        cells: Tensor = self.visual(pixels.permute(0, 3, 1, 2).to(self.logit_scale.device))
        return cells

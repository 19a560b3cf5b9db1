"""The small policy: one picture, the state and the instruction in, a chunk of joint targets out."""

import hashlib
import re

import numpy as np
import torch
from torch import Tensor, nn

from robot_stack.core.images import fit_square
from robot_stack.core.types import Joints
from robot_stack.data.manifest import Manifest
from robot_stack.data.steps import Observation
from robot_stack.policy.recipe import Recipe

_TEXT_SIZE = 256
_COLUMNS = 7
_MAX_WORDS = 200


def embed_instruction(instruction: str) -> Tensor:
    """A unit-length bag of words. Each word's vector is the bits of its hash, so nothing is downloaded."""
    total = np.zeros(_TEXT_SIZE, np.float32)
    for word in re.findall(r"[^\W_]+", instruction.lower())[:_MAX_WORDS]:
        bits = np.unpackbits(np.frombuffer(hashlib.sha256(word.encode()).digest(), np.uint8))
        total += 2 * bits.astype(np.float32) - 1
    return nn.functional.normalize(torch.from_numpy(total), dim=0)


class Network(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.horizon = recipe.horizon
        width, quarter = recipe.width, recipe.width // 4
        self.vision = None if recipe.blind else _vision(recipe.image_size, 2 * quarter)
        self.language = nn.Linear(_TEXT_SIZE, quarter)
        self.state = nn.Sequential(nn.Linear(_COLUMNS, quarter), nn.ReLU())
        self.head = nn.Sequential(
            nn.Linear((2 if recipe.blind else 4) * quarter, width),
            nn.ReLU(),
            nn.Linear(width, width),
            nn.ReLU(),
            nn.Linear(width, recipe.horizon * _COLUMNS),
        )
        self.register_buffer("mean", torch.zeros(_COLUMNS))
        self.register_buffer("scale", torch.ones(_COLUMNS))

    def forward(self, images: Tensor, states: Tensor, texts: Tensor) -> Tensor:
        """Takes uint8 (batch, height, width, 3) and raw states; gives (batch, horizon, 7) raw targets."""
        features = [self.language(texts), self.state((states - self.mean) / self.scale)]
        if self.vision is not None:
            features.append(self.vision(images.permute(0, 3, 1, 2) / 127.5 - 1))
        chunk: Tensor = self.head(torch.cat(features, dim=1))
        return chunk.view(-1, self.horizon, _COLUMNS) * self.scale + self.mean


def _vision(image_size: int, features: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after, kernel in ((3, 16, 5), (16, 32, 3), (32, 32, 3)):
        layers += [nn.Conv2d(before, after, kernel, 2, kernel // 2), nn.GroupNorm(4, after), nn.ReLU()]
        image_size = (image_size + 1) // 2
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * image_size**2, features), nn.ReLU())


class SmallPolicy:
    def __init__(self, network: Network, manifest: Manifest) -> None:
        self._network = network.eval()
        self.manifest = manifest

    def infer(self, observation: Observation) -> Joints:
        torch.set_num_threads(1)  # Sums then have one order, whatever the machine's count of cores.
        image = torch.from_numpy(fit_square(observation.image, self.manifest.image_size))
        state = torch.tensor(observation.state, dtype=torch.float32)
        with torch.inference_mode():
            chunk = self._network(image[None], state[None], embed_instruction(observation.instruction)[None])
        return np.asarray(chunk[0].numpy(), np.float64)

"""The small policy: images, the state and the instruction in, a chunk of joint targets out."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from robot_stack.core.images import fit_image
from robot_stack.core.types import Image, Joints
from robot_stack.datasets.manifest import Manifest
from robot_stack.datasets.observations import Observation
from robot_stack.policies.instructions import TEXT_SIZE, embed_instruction
from robot_stack.policies.language_augmentation import LanguageAugmentation
from robot_stack.policies.small.train_config import TrainConfig
from robot_stack.vision.encoders import Vectors

_FIRST_CHANNELS = 16
_FILM_AFTER = 1
"""The index of the layer that outputs `_FIRST_CHANNELS` channels. It is the same in every vision stack."""
_KEYPOINTS = 8
_STEMS = {
    "convolutions": ((3, 16, 5, 2, 2), (16, 32, 3, 2, 1), (32, 32, 3, 2, 1)),
    "patches": ((3, 16, 4, 4, 0), (16, 32, 3, 2, 1)),
}
"""Each convolution's input channels, output channels, kernel size, stride and padding."""


class Network(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(
        self, config: TrainConfig, columns: int, slots: int, layer: LanguageAugmentation | None = None
    ) -> None:
        """`columns` is the state's width. The images of all `slots` pass through the same vision layers.

        A frozen encoder needs `layer`, unless weights are loaded next.
        """
        super().__init__()
        self.horizon = config.horizon
        width, quarter = config.width, config.width // 4
        self.vision = None if config.blind else _vision(config, 2 * quarter, layer)
        self.language = nn.Linear(TEXT_SIZE, quarter)
        self.state = nn.Sequential(nn.Linear(columns, quarter), nn.ReLU())
        self.head = nn.Sequential(
            nn.Linear((2 if config.blind else 2 + 2 * slots) * quarter, width),
            nn.ReLU(),
            nn.Linear(width, width),
            nn.ReLU(),
            nn.Linear(width, config.horizon * columns),
        )
        self.film = nn.Linear(TEXT_SIZE, 2 * _FIRST_CHANNELS) if config.film and not config.blind else None
        self.register_buffer("mean", torch.zeros(columns))
        self.register_buffer("scale", torch.ones(columns))

    def forward(self, images: Tensor, states: Tensor, texts: Tensor) -> Tensor:
        """Takes uint8 (batch, slots, height, width, 3) or frozen features, and states in their own units."""
        features = [self.language(texts), self.state((states - self.mean) / self.scale)]
        if self.vision is not None:
            slots, images = images.shape[1], images.flatten(0, 1)
            hidden = images if images.is_floating_point() else images.permute(0, 3, 1, 2) / 127.5 - 1
            for depth, layer in enumerate(self.vision):
                hidden = layer(hidden)
                if depth == _FILM_AFTER and self.film is not None:
                    film = self.film(texts * TEXT_SIZE**0.5).repeat_interleave(slots, dim=0).chunk(2, dim=1)
                    gain, bias = (one[:, None] if hidden.ndim == 3 else one[..., None, None] for one in film)
                    hidden = hidden * (1 + gain) + bias
            features.append(hidden.reshape(len(states), -1))
        chunk: Tensor = self.head(torch.cat(features, dim=1))
        return chunk.view(-1, self.horizon, len(self.mean)) * self.scale + self.mean


class _Keypoints(nn.Module):
    """A spatial softmax: from a square grid of patch features to learnt keypoints and the mean feature."""

    positions: Tensor

    def __init__(self, patches: int) -> None:
        super().__init__()
        across = torch.linspace(-2, 2, math.isqrt(patches))
        self.heat = nn.Linear(_FIRST_CHANNELS, _KEYPOINTS)
        self.register_buffer("positions", torch.cartesian_prod(across, across), persistent=False)

    def forward(self, patches: Tensor) -> Tensor:
        points = self.heat(patches).softmax(dim=1).mT @ self.positions
        return torch.cat([points.flatten(1), patches.mean(dim=1)], dim=1)


def _vision(config: TrainConfig, features: int, layer: LanguageAugmentation | None) -> nn.Sequential:
    if config.encoder:
        patches, width = config.feature_shape
        layer = layer or LanguageAugmentation(
            torch.zeros(len(config.descriptions), width), torch.zeros(1, width), 0
        )
        narrow = [nn.Linear(width, _FIRST_CHANNELS), nn.ReLU(), _Keypoints(patches)]
        return nn.Sequential(layer, *narrow, nn.Linear(_FIRST_CHANNELS + 2 * _KEYPOINTS, features), nn.ReLU())
    layers: list[nn.Module] = []
    size = config.image_size
    for before, after, kernel, stride, padding in _STEMS[config.stem]:
        layers += [nn.Conv2d(before, after, kernel, stride, padding), nn.GroupNorm(4, after), nn.ReLU()]
        size = (size + 2 * padding - kernel) // stride + 1
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * size**2, features), nn.ReLU())


class SmallPolicy:
    def __init__(
        self, network: Network, manifest: Manifest, encode: Callable[[Image], Vectors] | None = None
    ) -> None:
        """`encode` is the frozen image encoder, if the network was trained on one."""
        self._network, self._encode = network.eval(), encode
        self.manifest = manifest

    def reset(self) -> None:
        """Does nothing, because this policy keeps no state between calls."""

    def infer(self, observation: Observation) -> Joints:
        torch.set_num_threads(1)  # So that results do not depend on the number of cores.
        manifest = self.manifest
        resized = [
            fit_image(observation.images[slot], manifest.image_shape(slot)) for slot in manifest.image_slots
        ]
        images = torch.tensor(np.stack([self._encode(each) if self._encode else each for each in resized]))
        state = torch.tensor(observation.state, dtype=torch.float32)
        with torch.inference_mode():
            chunk = self._network(images[None], state[None], embed_instruction(observation.instruction)[None])
        return np.asarray(chunk[0].numpy(), np.float64)

"""Language-based augmentation of frozen vision-language features."""

import torch
from torch import Tensor, nn

from robot_stack.core.errors import InputError

_MIN_STD = 1e-6


class LanguageAugmentation(nn.Module):
    """In training, adds `alpha` times the difference of two random descriptions to each image's features.

    It then standardises the features, both in training and at inference. The statistics are stored with the
    weights, because a robot infers one frame at a time and has no batch to compute them from.
    """

    descriptions: Tensor
    alpha: Tensor
    mean: Tensor
    spread: Tensor

    def __init__(self, descriptions: Tensor, features: Tensor, alpha: float) -> None:
        """`descriptions` holds (n, width) text embeddings, and `features` those of the training images."""
        super().__init__()
        texts, images = torch.as_tensor(descriptions).float(), torch.as_tensor(features).float()
        if texts.ndim != 2 or images.ndim < 2 or texts.shape[1] != images.shape[-1] or not images.numel():
            raise InputError(
                f"The descriptions are {tuple(texts.shape)} and the features {tuple(images.shape)}; "
                "give rows of one width, from the two towers of one model."
            )
        if alpha and len(texts) < 2:
            raise InputError("A difference needs two descriptions; give at least two.")
        if not (0 <= alpha < float("inf") and texts.isfinite().all() and images.isfinite().all()):
            raise InputError("alpha must be 0 or more, and it and the vectors finite.")
        images = images.detach().flatten(0, -2)
        # Over all ordered pairs, a difference has mean zero and twice the descriptions' sample variance.
        added = 2 * alpha**2 * texts.detach().var(dim=0) if alpha else 0
        self.register_buffer("descriptions", texts.detach().clone())
        self.register_buffer("alpha", torch.tensor(float(alpha)))
        self.register_buffer("mean", images.mean(dim=0))
        self.register_buffer("spread", (images.var(dim=0, correction=0) + added).sqrt().clamp(min=_MIN_STD))

    def forward(self, features: Tensor) -> Tensor:
        """Takes and gives (batch, ..., width). All the patches of one image get the same difference."""
        if self.training and self.alpha:
            count = len(self.descriptions)
            one = draw_for_each_image(count, features)
            other = (one + 1 + draw_for_each_image(count - 1, features)) % count
            features = features + self.alpha * (self.descriptions[one] - self.descriptions[other])
        return (features - self.mean) / self.spread


def draw_for_each_image(count: int, features: Tensor) -> Tensor:
    """A random index below `count` for each image, shaped to broadcast over its patches.

    `features` is (batch, ..., width), or a single vector.
    """
    shape = (len(features), *[1] * (features.ndim - 2)) if features.ndim > 1 else ()
    return torch.randint(count, shape, device=features.device)

"""The conditions of the study. Each is a layer between CLIP's image features and the agent."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from robot_stack.policies.bridge_augmentation import BridgeAugmentation
from robot_stack.policies.language_augmentation import LanguageAugmentation

_PAPER_ALPHA = 50


@dataclass(frozen=True)
class LayerData:
    """All that a layer may be fitted on."""

    features: Tensor
    """(views, width) of the training houses."""
    colours: Tensor
    """(views,): the wall colour of the room from which each was seen."""
    descriptions: Tensor
    """(colours, width): "a photo of a red wall", and so on."""
    bridge: Tensor
    """(colours, views, width): a few of the training houses, with all their walls in one colour."""


@dataclass(frozen=True)
class NavCondition:
    name: str
    label: str
    needs: str
    """The data that it needs besides the training houses."""
    layer: Callable[[LayerData], nn.Module]
    paper: tuple[float, float] | None = None
    """The paper's success with no change, and its drop after one."""


class _AsReleased(nn.Module):
    """The authors' code adds one difference to the whole batch, and standardising the batch removes it."""

    def __init__(self, data: LayerData) -> None:
        super().__init__()
        self._descriptions, self.at_inference = data.descriptions, _paper_layer(0, data)

    def forward(self, features: Tensor) -> Tensor:
        if not self.training:
            standard: Tensor = self.at_inference(features)
            return standard
        one, other = self._descriptions[torch.randperm(len(self._descriptions))[:2]]
        shifted: Tensor = features + _PAPER_ALPHA * (one - other)
        return (shifted - shifted.mean(dim=0)) / shifted.std(dim=0, correction=0).clamp(min=1e-6)


class _Function(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self._function = function

    def forward(self, features: Tensor) -> Tensor:
        return self._function(features)


def _paper_layer(alpha: float, data: LayerData) -> nn.Module:
    return LanguageAugmentation(data.descriptions, data.features, alpha)


def _project_out(means: Tensor) -> nn.Module:
    """Removes the directions in which the rows of `means`, one for each colour, differ."""
    directions = torch.linalg.svd(means - means.mean(dim=0), full_matrices=False)[2][: len(means) - 1]
    return _Function(lambda features: features - features @ directions.T @ directions)


def _add_bridge_differences(data: LayerData) -> nn.Module:
    """Each colour minus the one before it gives every pair of the three, as the layer adds both signs."""
    return BridgeAugmentation((data.bridge - data.bridge.roll(1, dims=0)).flatten(0, -2))


def _leace(features: Tensor, colours: Tensor) -> nn.Module:
    from concept_erasure import LeaceEraser

    return _Function(LeaceEraser.fit(features, nn.functional.one_hot(colours).float()))


def _leace_on_bridge(data: LayerData) -> nn.Module:
    colours, views, _ = data.bridge.shape
    return _leace(data.bridge.flatten(0, 1), torch.arange(colours).repeat_interleave(views))


_TEXTS, _TAGS, _BRIDGE = "descriptions", "tags", "bridge images"

BASELINE = NavCondition("none", "no layer", "", lambda data: nn.Identity(), (0.45, 0.69))
REMEDY = NavCondition(
    "bridge-differences", "add the bridge's differences", "paired bridge images", _add_bridge_differences
)
CONDITIONS = {
    each.name: each
    for each in (
        NavCondition("blind", "blind", "", lambda data: _Function(torch.zeros_like)),
        BASELINE,
        NavCondition("standardised", "standardising alone", "", partial(_paper_layer, 0)),
        NavCondition("as-released", "the layer as released", _TEXTS, _AsReleased, (0.39, 0.23)),
        *(
            NavCondition(
                f"alpha-{alpha:g}",
                f"the layer as described, alpha {alpha:g}",
                _TEXTS,
                partial(_paper_layer, alpha),
            )
            for alpha in (0.1, 1, _PAPER_ALPHA)
        ),
        NavCondition(
            "descriptions",
            "project out the descriptions",
            _TEXTS,
            lambda data: _project_out(data.descriptions),
        ),
        NavCondition(
            "leace-confounded",
            "LEACE on the training houses",
            _TAGS,
            lambda data: _leace(data.features, data.colours),
        ),
        NavCondition("leace-bridge", "LEACE on the bridge", _BRIDGE, _leace_on_bridge),
        NavCondition(
            "mean-differences",
            "project out the mean differences",
            _BRIDGE,
            lambda data: _project_out(data.bridge.mean(dim=1)),
        ),
        REMEDY,
    )
}

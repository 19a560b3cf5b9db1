"""Trains the keypose policy's two networks on the first frame of each demo."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from robot_stack.core.progress import Listener, Progress, ignore
from robot_stack.policies.instructions import embed_instruction
from robot_stack.policies.keypose.config import KeyposeConfig
from robot_stack.policies.keypose.demos import Demo
from robot_stack.policies.keypose.locator import Locator, as_input, colours_at, thumbnails_of
from robot_stack.policies.keypose.networks import STRIDE, CoarseNetwork, FineNetwork, Votes, cell_places_m
from robot_stack.policies.keypose.top_down import CELL_M, TopDown

_OUTPUT_SCALES = (0.1, 0.1, 0.5, 0.5, 0.5)
_SMALLEST_ERRORS = (0.03, 0.03, 0.2, 0.2, 0.2)
"""Of the coarse network's x, y and colours. On its own demos it does better than it will on others."""
_CROP_CELLS = 28
_CROP_SHIFT_M = 0.045
_PEAK_M = 0.01
_BATCH = 64
"""How many whole top-down images the fine network takes at a time."""
_REPORT_EVERY = 25


@dataclass(frozen=True)
class _Examples:
    thumbnails: Tensor
    texts: Tensor
    maps: Tensor
    points_m: Tensor
    """(n, 2, 2)"""
    yaws_rad: Tensor
    """(n, 2)"""


def fit(demos: Sequence[Demo], config: KeyposeConfig, listener: Listener = ignore) -> Locator:
    torch.set_num_threads(1)  # The networks are too small to gain from more, and idle threads spin.
    torch.manual_seed(config.seed)
    keyposes = np.array([demo.keyposes for demo in demos])
    images = as_input(torch.from_numpy(np.stack([demo.image for demo in demos])))
    top_down, views = TopDown.around(
        keyposes[..., :2].reshape(-1, 2),
        float(np.median(keyposes[:, 0, 2])),
        [demo.calibration for demo in demos],
        images,
    )
    labels = torch.tensor(keyposes).float()
    texts = torch.stack([embed_instruction(demo.episode.info.instruction) for demo in demos])
    maps = top_down.project(images, views)
    examples = _Examples(thumbnails_of(images), texts, maps, labels[..., :2], labels[..., 3])
    targets = torch.cat([examples.points_m, colours_at(top_down, maps, examples.points_m[:, None])[:, 0]], -1)

    coarse, fine = CoarseNetwork(blind=config.blind), FineNetwork()
    coarse.mean.copy_(targets.mean(dim=0))
    coarse.scale.copy_(torch.tensor(_OUTPUT_SCALES))
    stages = [_optimise(coarse, lambda: _coarse_loss(coarse, examples, targets, config), config)]
    if not config.blind:
        stages.append(_optimise(fine, lambda: _fine_loss(fine, top_down, examples, config), config))
    total = len(stages) * config.steps
    for step, loss in enumerate((loss for stage in stages for loss in stage), 1):
        if step % _REPORT_EVERY == 0 or step == total:
            listener(Progress(step, total, f"loss {loss:.3f}"))

    with torch.no_grad():
        errors = coarse(_noisy(examples.thumbnails, config), texts) - targets
    coarse.error.copy_(errors.square().mean(dim=0).sqrt().maximum(torch.tensor(_SMALLEST_ERRORS)))
    locator = Locator(coarse.eval(), fine.eval(), top_down, torch.zeros(len(top_down.grids), 2, 2))
    if not config.blind:
        batches = torch.split(torch.arange(len(demos)), _BATCH)
        found_m = torch.cat([locator.refine(maps[rows], targets[rows])[0] for rows in batches])
        for view, bias_m in enumerate(locator.bias_m):
            bias_m.copy_((found_m - examples.points_m)[views == view].median(dim=0).values)
    return locator


def _optimise(
    network: nn.Module, loss_of_a_batch: Callable[[], Tensor], config: KeyposeConfig
) -> Iterator[float]:
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, config.learning_rate, total_steps=config.steps + 1
    )
    for _ in range(config.steps):
        loss = loss_of_a_batch()
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
        yield loss.item()


def _coarse_loss(
    network: CoarseNetwork, examples: _Examples, targets: Tensor, config: KeyposeConfig
) -> Tensor:
    rows = torch.randint(len(targets), (config.batch_size,))
    found: Tensor = network(_noisy(examples.thumbnails[rows], config), examples.texts[rows])
    return ((found - targets[rows]) / network.scale).abs().mean()


def _noisy(thumbnails: Tensor, config: KeyposeConfig) -> Tensor:
    """Shifts each image at random, and adds noise."""
    (count, _, height, width), margin = thumbnails.shape, config.shift_px
    padded = nn.functional.pad(thumbnails, [margin] * 4, mode="replicate")
    offsets = torch.randint(2 * margin + 1, (count, 2)).tolist()
    crops = [each[:, y : y + height, x : x + width] for each, (y, x) in zip(padded, offsets, strict=True)]
    return torch.stack(crops) + config.pixel_noise * torch.randn_like(thumbnails)


def _fine_loss(network: FineNetwork, top_down: TopDown, examples: _Examples, config: KeyposeConfig) -> Tensor:
    """Trains on crops around the two points, each turned, mirrored and recoloured at random."""
    count = config.batch_size
    rows, kinds = torch.randint(len(examples.maps), (count,)), (torch.arange(count) % 4 == 3).long()
    turns = 2 * math.pi * torch.rand(count)
    mirrors = 1 - 2 * torch.randint(2, (count,))
    axes = [turns.cos(), turns.sin(), -turns.sin() * mirrors, turns.cos() * mirrors]
    rotations = torch.stack(axes, dim=1).view(-1, 2, 2)
    wanted_m = _CROP_CELLS * CELL_M / 2 + _CROP_SHIFT_M * (2 * torch.rand(count, 1, 2) - 1)
    pixels_m = cell_places_m(_CROP_CELLS, _CROP_CELLS) / STRIDE
    on_table_m = (pixels_m - wanted_m) @ rotations + examples.points_m[rows, kinds][:, None]
    crops = top_down.sample(examples.maps[rows], on_table_m.view(count, _CROP_CELLS, _CROP_CELLS, 2))
    votes: Votes = network(_recoloured(crops))

    own, side = (torch.arange(count), kinds), _CROP_CELLS // STRIDE
    peaks = torch.exp(-(cell_places_m(side, side) - wanted_m).square().sum(dim=-1) / (2 * _PEAK_M**2))
    weights = peaks / peaks.sum(dim=1, keepdim=True)
    doubled = 2 * mirrors * (examples.yaws_rad[rows, kinds] - turns)
    yaws = torch.stack([doubled.cos(), doubled.sin()], dim=1)[:, None]
    errors = (votes.points_m[own] - wanted_m).abs().sum(dim=-1) / _PEAK_M
    errors = errors + (votes.yaws[own] - yaws).square().sum(dim=-1)
    detection = nn.functional.binary_cross_entropy_with_logits(votes.logits[own], peaks, reduction="sum")
    return ((weights * errors).sum() + 0.2 * detection) / count


def _recoloured(crops: Tensor) -> Tensor:
    """Shuffles the channels and changes their gains, so that the network finds objects by their shape."""
    count = len(crops)
    shuffled = crops.take_along_dim(torch.rand(count, 3, 1, 1).argsort(dim=1), dim=1)
    return shuffled * (0.7 + 0.6 * torch.rand(count, 3, 1, 1)) + 0.4 * (torch.rand(count, 3, 1, 1) - 0.5)

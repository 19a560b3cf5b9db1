"""Samples an action chunk by integrating the model's flow from noise.

Given the tail of the previous chunk, it guides the flow towards it: real-time chunking (arXiv 2506.07339).
"""

import inspect
import math
from typing import Any

import torch
from torch import Tensor


def tail_weights(horizon: int, tail_steps: int, delay_steps: int) -> Tensor:
    """1 for the steps that will have run when the reply comes, then falling to 0 at the tail's end."""
    frozen = min(delay_steps, tail_steps)
    share = ((tail_steps - torch.arange(horizon)) / (tail_steps - frozen + 1)).clamp(0, 1)
    return share * torch.expm1(share) / (math.e - 1)


def sample(
    network: Any, inputs: dict[str, Tensor], noise: Tensor, tail: Tensor | None, delay_steps: int
) -> Tensor:
    """Gives (horizon, model width), integrated in float32. `tail` is (steps, columns), and normalised."""
    config, dtype = network.config, inputs["pixel_values"].dtype
    cache_key = "cache" if "cache" in inspect.signature(network.forward).parameters else "past_key_values"
    chunk, steps = noise[None], int(config.num_inference_steps)
    target, weights = torch.zeros_like(chunk), torch.zeros_like(chunk)
    if tail is not None:
        target[0, : len(tail), : tail.shape[1]] = tail
        weights[0, :, : tail.shape[1]] = tail_weights(len(noise), len(tail), delay_steps)[:, None]
    prefix_tokens = inputs["input_ids"].shape[1]
    repeated = {key: inputs[key] for key in ("state", "attention_mask") if key in inputs}
    for step in range(steps):
        time = 1 - step / steps
        with torch.set_grad_enabled(tail is not None):
            chunk = chunk.detach().requires_grad_(tail is not None)
            output = network(noise=chunk.to(dtype), timestep=chunk.new_full((1,), time), **inputs)
            velocity = output.logits.float()
            if tail is not None:
                clean = chunk - time * velocity
                guidance = (weights * (target - clean)).detach()
                if step < steps - 1:  # After the last step, no network is left to differentiate.
                    (guidance,) = torch.autograd.grad(clean, chunk, guidance)
                strength = (time**2 + (1 - time) ** 2) / (time * (1 - time)) if step else math.inf
                velocity = velocity - min(steps, strength) * guidance  # More would overshoot in one step.
        chunk = (chunk - velocity / steps).detach()
        # Keep the image and the prompt in the key-value cache, and drop the state and the chunk.
        cache = output[cache_key]
        cache.crop(prefix_tokens - cache.get_seq_length())
        inputs = repeated | {cache_key: cache}
    return chunk[0]

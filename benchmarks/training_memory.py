"""The memory that fine-tuning a full-sized π0 or π0.5 holds when its backward pass starts.

It counts the bytes of torch's fake tensors, which have shapes and no data, so it needs no GPU and no weights.
CUDA's context, its temporary buffers and fragmentation are not counted.
"""

import numpy as np
import torch
from common import parser_for
from torch._subclasses.fake_tensor import FakeTensorMode

from robot_stack.policies.pi0 import network as networks
from robot_stack.policies.pi0.train_config import Pi0TrainConfig
from robot_stack.policies.pi0.training import with_lora
from robot_stack.policies.pi0.variants import VARIANTS

GIB = 2**30
PROMPT_TOKENS = {"pi0": 12, "pi05": 48}


def make_fake(network):
    """Moves it from the meta device, where autocast does nothing, to fake tensors on the CPU."""
    for module in network.modules():
        for name, each in [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]:
            fake = torch.empty(each.shape, dtype=each.dtype)
            is_parameter = isinstance(each, torch.nn.Parameter)
            setattr(module, name, torch.nn.Parameter(fake, each.requires_grad) if is_parameter else fake)


def activation_bytes(network, micro_batch, slots, tokens):
    config, size, saved = network.config, networks.image_size_of(network), {}
    images = np.zeros((micro_batch, slots, size, size, 3), np.uint8)
    inputs = networks.inputs_for(network, images, np.zeros((micro_batch, 7)), [[1] * tokens] * micro_batch)
    actions = torch.zeros(micro_batch, config.chunk_size, config.max_action_dim)

    def keep(tensor):
        saved[id(tensor.untyped_storage())] = tensor.untyped_storage()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda each: each), torch.autocast("cpu"):
        network(**inputs, actions=actions, noise=actions, timestep=torch.ones(micro_batch))
    weights = {id(each.untyped_storage()) for each in network.parameters()}
    return sum(storage.nbytes() for key, storage in saved.items() if key not in weights)


def main():
    tiny = parser_for(__doc__).parse_args().tiny
    for variant in VARIANTS.values():
        with torch.device("meta"):
            config_class, model_class = networks.classes_of(variant)
            network = networks.tiny_network(8, variant) if tiny else model_class(config_class())
            network = with_lora(network.bfloat16(), Pi0TrainConfig()).train()
        with FakeTensorMode(allow_non_fake_inputs=True):
            make_fake(network)
            # A trained weight also has a gradient and AdamW's two moments.
            fixed = sum(each.nbytes * (4 if each.requires_grad else 1) for each in network.parameters())
            print(f"{variant.title}: weights, gradients and optimiser {fixed / GIB:.1f} GiB", flush=True)
            for micro_batch, slots in [(1, 1)] if tiny else [(1, 1), (1, 2), (1, 3), (2, 2), (4, 2), (32, 2)]:
                total = fixed + activation_bytes(network, micro_batch, slots, PROMPT_TOKENS[variant.kind])
                print(
                    f"  micro-batch {micro_batch}, {slots} images: {total / GIB:.1f} GiB in all", flush=True
                )


if __name__ == "__main__":
    main()

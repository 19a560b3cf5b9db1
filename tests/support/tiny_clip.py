"""A stand-in for CLIP ResNet-50: the same layers and files, tiny, with random weights."""

import json

import safetensors.torch
import tokenizers
import torch

from robot_stack.vision.clip_resnet import ClipResNet
from robot_stack.vision.encoders import OPEN_CLIP_CONFIG, OPEN_CLIP_WEIGHTS

SETTINGS = {
    "model_cfg": {
        "quick_gelu": True,
        "embed_dim": 16,
        "vision_cfg": {"image_size": 32, "layers": [1, 1, 1, 1], "width": 4, "patch_size": None},
        "text_cfg": {"context_length": 40, "vocab_size": 128, "width": 8, "heads": 2, "layers": 1},
    },
    "preprocess_cfg": {"mean": [0.5] * 3, "std": [0.25] * 3},
}


def write_tiny_clip(folder):
    folder.mkdir()
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({chr(code): code for code in range(128)}, []))
    torch.manual_seed(0)
    model = ClipResNet(SETTINGS, tokenizer)
    for _ in range(30):  # Batch norm learns its statistics, or else all images get nearly the same features.
        model.images((torch.rand(8, 1, 1, 3).expand(8, 32, 32, 3) * 255).byte().numpy())
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / OPEN_CLIP_CONFIG).write_text(json.dumps(SETTINGS))
    safetensors.torch.save_file(model.state_dict(), folder / OPEN_CLIP_WEIGHTS)
    return folder

"""Backbones that make LeRobot's Diffusion Policy and SmolVLA small enough to train on a CPU."""

from collections.abc import Iterable
from pathlib import Path

import torchvision
from torch import nn
from torchvision.models.resnet import BasicBlock

_SPECIAL_TOKENS = {
    "fake_image_token": "<fake_token_around_image>",
    "global_image_token": "<global-img>",
    "image_token": "<image>",
}


def register_tiny_resnet() -> None:
    """Offers `vision_backbone: resnet_tiny`. Diffusion Policy looks its backbone up in torchvision."""
    torchvision.models.resnet_tiny = _tiny_resnet


def _tiny_resnet(weights: None = None) -> nn.Module:
    """Two residual blocks, at an eighth of the image's size. Diffusion Policy drops the last two layers."""

    def strided(inputs: int, outputs: int, stride: int) -> nn.Module:
        return nn.Sequential(nn.Conv2d(inputs, outputs, stride, stride, bias=False), nn.BatchNorm2d(outputs))

    blocks = BasicBlock(16, 32, 2, strided(16, 32, 2)), BasicBlock(32, 32)
    return nn.Sequential(strided(3, 16, 4), nn.ReLU(), *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten())


def write_tiny_vlm(folder: Path, instructions: Iterable[str]) -> None:
    """Writes the config and the processor of a small SmolVLM, whose tokenizer has a token for each word."""
    import tokenizers
    import transformers

    known = sorted({word for each in instructions for word in each.split()})
    vocabulary = {word: n for n, word in enumerate(["<pad>", "<unk>", *_SPECIAL_TOKENS.values(), *known])}
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="<pad>", unk_token="<unk>", extra_special_tokens=_SPECIAL_TOKENS
    )
    layers = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4}
    text = {"num_hidden_layers": 2, "num_key_value_heads": 4, "head_dim": 16, "vocab_size": len(vocabulary)}
    transformers.SmolVLMConfig(
        text_config={"model_type": "llama", "pad_token_id": 0, **layers, **text},
        vision_config={"num_hidden_layers": 1, "image_size": 64, "patch_size": 16, **layers},
        scale_factor=2,
        pad_token_id=0,
        image_token_id=vocabulary["<image>"],
    ).save_pretrained(folder)
    transformers.SmolVLMProcessor(
        transformers.SmolVLMImageProcessor(), tokenizer, transformers.SmolVLMVideoProcessor()
    ).save_pretrained(folder)

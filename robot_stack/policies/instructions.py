"""Turns an instruction into a vector, for the policies that train from scratch."""

import hashlib
import re

import numpy as np
import torch
from torch import Tensor, nn

TEXT_SIZE = 256
_MAX_WORDS = 200


def embed_instruction(instruction: str) -> Tensor:
    """A unit-length bag of words. Each word's vector is the bits of its hash, so nothing is downloaded."""
    total = np.zeros(TEXT_SIZE, np.float32)
    for word in re.findall(r"[^\W_]+", instruction.lower())[:_MAX_WORDS]:
        bits = np.unpackbits(np.frombuffer(hashlib.sha256(word.encode()).digest(), np.uint8))
        total += 2 * bits.astype(np.float32) - 1
    return nn.functional.normalize(torch.from_numpy(total), dim=0)

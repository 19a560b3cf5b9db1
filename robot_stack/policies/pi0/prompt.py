"""Tokenizes the prompt: the instruction, and for π0.5 also the state."""

import io
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import sentencepiece

from robot_stack.core.errors import InputError
from robot_stack.core.types import Floats
from robot_stack.policies.pi0.variants import Variant

_MAX_BYTES = 64 * 2**20
_BIN_EDGES = np.linspace(-1, 1, 256, endpoint=False)
_BINS = range(-1, len(_BIN_EDGES))
"""As in openpi, a normalised value below -1 falls in bin -1, and one above 1 in the last bin."""


class PromptTokenizer:
    def __init__(self, model: bytes, variant: Variant) -> None:
        """`model` is the content of a SentencePiece model file."""
        self.model, self._variant = model, variant
        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=model)
        self.vocabulary = int(self._pieces.vocab_size())

    @classmethod
    def read(cls, path: Path, variant: Variant) -> "PromptTokenizer":
        fix = "give PaliGemma's with --tokenizer, as docs/how-to/pi0.md shows"
        if not (path.is_file() and 0 < path.stat().st_size <= _MAX_BYTES):
            raise InputError(f"There is no tokenizer at {path}; {fix}.")
        try:
            return cls(path.read_bytes(), variant)
        except RuntimeError:
            raise InputError(f"{path} is not a SentencePiece model; {fix}.") from None

    @classmethod
    def of_words(cls, instructions: Iterable[str], variant: Variant) -> "PromptTokenizer":
        """Builds a tokenizer with one token for each word, for a model that is trained from scratch."""
        texts = {_parts(variant, text, [each, each])[0] for text in set(instructions) for each in _BINS}
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sorted(texts)),
            model_writer=model,
            model_type="word",
            vocab_size=variant.tiny_vocabulary,
            hard_vocab_limit=False,
            character_coverage=1.0,
            minloglevel=2,
        )
        return cls(model.getvalue(), variant)

    def tokens(self, instruction: str, state: Floats) -> list[int]:
        """The same tokens as openpi's, without padding. It refuses a prompt that openpi would truncate.

        `state` is normalised.
        """
        variant, bins = self._variant, np.digitize(state, _BIN_EDGES) - 1
        parts = map(self._pieces.encode, _parts(variant, instruction, bins.tolist()))
        tokens = [self._pieces.bos_id(), *(token for part in parts for token in part)]
        if len(tokens) > variant.max_tokens:
            raise InputError(
                f"The instruction {instruction!r:.60} makes a prompt of {len(tokens)} tokens, and "
                f"{variant.title} reads {variant.max_tokens}; shorten it."
            )
        return tokens

    def bin_tokens(self) -> dict[int, float]:
        """For a tokenizer from `of_words`: the tokens of the state's bins, with their normalised values."""
        words = ((f"{each}{end}", 2 * each / len(_BIN_EDGES) - 1) for each in _BINS for end in ("", ";"))
        return {self._pieces.encode(word)[0]: value for word, value in words}


def _parts(variant: Variant, instruction: str, bins: Iterable[int]) -> list[str]:
    cleaned = instruction.strip().replace("_", " ").replace("\n", " ")
    return [part.format(instruction=cleaned, state=" ".join(map(str, bins))) for part in variant.prompt]

"""Tokenizes instructions for π0."""

import io
from collections.abc import Iterable
from pathlib import Path

import sentencepiece

from robot_stack.core.errors import InputError

TOKENIZER_FILE = "tokenizer.model"
MAX_TOKENS = 48

_MAX_BYTES = 64 * 2**20


class PromptTokenizer:
    def __init__(self, model: bytes) -> None:
        """`model` is the content of a SentencePiece model file."""
        self.model = model
        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=model)
        self.vocabulary = int(self._pieces.vocab_size())

    @classmethod
    def read(cls, path: Path) -> "PromptTokenizer":
        fix = "give PaliGemma's with --tokenizer, as docs/how-to/pi0.md shows"
        if not (path.is_file() and 0 < path.stat().st_size <= _MAX_BYTES):
            raise InputError(f"There is no tokenizer at {path}; {fix}.")
        try:
            return cls(path.read_bytes())
        except RuntimeError:
            raise InputError(f"{path} is not a SentencePiece model; {fix}.") from None

    @classmethod
    def of_words(cls, instructions: Iterable[str], vocabulary: int) -> "PromptTokenizer":
        """Builds a tokenizer with one token for each word, for a model that is trained from scratch."""
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=map(_cleaned, sorted(set(instructions))),
            model_writer=model,
            model_type="word",
            vocab_size=vocabulary,
            hard_vocab_limit=False,
            character_coverage=1.0,
            minloglevel=2,
        )
        return cls(model.getvalue())

    def tokens(self, instruction: str) -> list[int]:
        """The same tokens as openpi's, without padding. It refuses a prompt that openpi would truncate."""
        tokens: list[int] = self._pieces.encode(_cleaned(instruction), add_bos=True)
        tokens += self._pieces.encode("\n")
        if len(tokens) > MAX_TOKENS:
            raise InputError(
                f"The instruction {instruction!r:.60} has {len(tokens)} tokens, and π0 reads {MAX_TOKENS}; "
                "shorten it."
            )
        return tokens


def _cleaned(instruction: str) -> str:
    return instruction.strip().replace("_", " ").replace("\n", " ")

"""How π0 and π0.5 differ. The rest of this package serves both."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Variant:
    kind: str
    """Its name in `train --policy` and in manifests, which is also transformers' `model_type`."""
    title: str
    class_prefix: str
    """Of its config class and its model class in transformers."""
    base: str
    """The pretrained weights on the Hugging Face hub."""
    own_tensor: str
    """Part of a tensor's name that the other variant lacks, since openpi saves no config with its weights."""
    quantiles: bool
    """Whether values are normalised by their 1% and 99% quantiles, or else by their mean and deviation."""
    prompt: tuple[str, ...]
    """Format strings of `instruction` and `state`. Each is tokenized on its own."""
    max_tokens: int
    tiny_vocabulary: int

    @property
    def state_in_prompt(self) -> bool:
        """If so, the model has no other input for the state."""
        return "{state}" in "".join(self.prompt)


PI0 = Variant(
    kind="pi0",
    title="π0",
    class_prefix="PI0",
    base="lerobot/pi0_base",
    own_tensor="state_proj.",
    quantiles=False,
    prompt=("{instruction}", "\n"),
    max_tokens=48,
    tiny_vocabulary=256,
)
PI05 = Variant(
    kind="pi05",
    title="π0.5",
    class_prefix="PI05",
    base="lerobot/pi05_base",
    own_tensor="layernorm.dense.",
    quantiles=True,
    prompt=("Task: {instruction}, State: {state};\nAction: ",),
    max_tokens=200,
    tiny_vocabulary=1024,
)
VARIANTS = {each.kind: each for each in (PI0, PI05)}

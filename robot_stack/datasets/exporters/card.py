"""A LeRobot export's README.md, which the Hugging Face Hub shows as its dataset card."""

from dataclasses import dataclass
from importlib import resources

README_FILE = "README.md"


@dataclass(frozen=True)
class DatasetCard:
    version: str
    """The layout's `codebase_version`. LeRobot loads a dataset from the Hub by a tag of this name."""
    guide: str
    """The name of the template with the commands for training."""

    def render(self, sections: bytes) -> bytes:
        """`sections` is Markdown about the episodes. No user's text goes into the front matter."""
        text = template("card.md").decode().format(version=self.version, sections=sections.decode())
        return text.encode() + template(self.guide)


def template(name: str) -> bytes:
    return (resources.files(__package__) / "templates" / name).read_bytes()

"""Where each kind of file lives in a study's folder."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from robot_stack.core import files
from robot_stack.core.errors import InputError

SPEC_FILE = "study.yaml"
SESSIONS = ("collect", "evaluate")
"""The locks that are held while episodes are recorded."""

_POLICY_NAME = re.compile(r"\w[\w.+-]{0,63}")


def check_policy_name(name: str) -> str:
    """Gives the name back if it can also name a checkpoint's folder, and raises if not."""
    if not _POLICY_NAME.fullmatch(name):
        raise InputError(f"{name!r:.80} cannot name a policy; use up to 64 letters, digits, '_', '-' or '.'.")
    return name


class StudyPaths:
    """The files and folders of the study at `root`. Most are made only when something is stored in them."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.spec = root / SPEC_FILE
        self.log = root / "log.jsonl"
        self.rehearsal = root / "rehearsal.json"
        self.episodes = root / "episodes"
        self.trials = root / "trials"
        self.set_aside = root / "set-aside"
        self.voided = root / "voided"
        self.drafts = root / "drafts"
        self.views = root / "views"
        self.manifests = root / "manifests"
        self.reports = root / "reports"
        self.node_logs = root / "logs"
        self.features = root / ".cache" / "features"
        self.first_frame = root / ".cache" / "first-frame.jpg"
        self.locks = root / ".locks"

    def checkpoint(self, name: str) -> Path:
        return self.root / "checkpoints" / check_policy_name(name)

    def lock(self, activity: str, timeout_s: float = 0) -> AbstractContextManager[None]:
        """Lets one process at a time do `activity` here, since two would fill the same slots."""
        rival = f"`{activity}`, or `archive`," if activity in SESSIONS else f"`{activity}`"
        busy = f"Another {rival} is running on {self.root}; wait for it, or stop it."
        return files.locked(self.locks / activity, busy=busy, timeout_s=timeout_s)

    @contextmanager
    def lock_all(self, *activities: str) -> Iterator[None]:
        """Keeps all of these from running here, for a change that none of them may see half of."""
        with ExitStack() as stack:
            for activity in activities:
                stack.enter_context(self.lock(activity))
            yield

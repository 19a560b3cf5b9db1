"""LeRobot's entry in the table of kinds."""

import importlib.util
import re
import shlex
from collections.abc import Callable
from pathlib import Path

from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.datasets.manifest import MANIFEST_FILE, Manifest
from robot_stack.policies.lerobot.checkpoint import Checkpoint, find_checkpoint
from robot_stack.policies.lerobot.manifest import completed, manifest_for
from robot_stack.policies.protocol import Policy, PolicyKind, Trainer, TrainOptions


class LeRobotKind(PolicyKind):
    extras = ()
    train_flags = ()

    def trainer(self, options: TrainOptions, warn: Callable[[str], None]) -> Trainer:
        raise InputError(
            "LeRobot trains its own policies; run `robot-stack export DIR OUT --format lerobot-v3`, "
            "and follow the README.md in OUT."
        )

    def recognise(self, folder: Path, manifest_file: Path | None) -> Manifest | None:
        if find_checkpoint(folder) is None:
            return None
        if importlib.util.find_spec("lerobot") is None:
            raise RobotStackError(
                f"{folder} is a LeRobot checkpoint, and this Python has no LeRobot. Activate the environment "
                "that trained it, run `pip install .` in the robot-stack checkout, and then "
                f"`robot-stack serve {shlex.quote(str(folder))}`. Back here, give the server's address, as "
                "in `evaluate --policy NAME=ws://127.0.0.1:8000`."
            )
        return manifest_for(Checkpoint.open(folder), manifest_file)

    def check_digest(self, folder: Path, manifest: Manifest) -> bool:
        if not re.fullmatch(r"[0-9a-f]{64}", manifest.id):  # A manifest that a person drafted or wrote.
            return False
        if completed(Checkpoint.open(folder), manifest, folder / MANIFEST_FILE).id != manifest.id:
            raise InputError(
                f"The weights or the settings in {folder} are not its manifest's; copy it again."
            )
        return True

    def load(
        self, folder: Path, manifest: Manifest, manifest_file: Path | None, tokenizer: Path | None
    ) -> Policy:
        checkpoint = Checkpoint.open(folder)
        if tokenizer:
            raise InputError("A LeRobot checkpoint names its own tokenizer; leave out --tokenizer.")
        from robot_stack.policies.lerobot.policy import load_lerobot

        return load_lerobot(checkpoint, manifest)

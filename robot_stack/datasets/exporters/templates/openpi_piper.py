"""Fine-tunes and serves π0 or π0.5 on the robot-stack export in this folder, through openpi's own scripts.

Run it in openpi's environment. README.md has the commands.
"""
# mypy: disable-error-code="import-not-found"

import argparse
import dataclasses
import hashlib
import importlib
import json
import logging
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import openpi
from numpy.typing import NDArray
from openpi import transforms
from openpi.models import pi0_config
from openpi.training import config, optimizer, weight_loaders

EXPORT = Path(__file__).resolve().parent
MANIFEST = json.loads((EXPORT / "manifest.json").read_text(encoding="utf-8"))
MANIFEST_KEY = "robot_stack_manifest"
STROKE_M = MANIFEST["recipe"]["stroke_m"]
HORIZON = MANIFEST["recipe"]["horizon"]

POLICIES = ("pi0", "pi05")

PI0_IMAGES = ("base_0_rgb", "left_wrist_0_rgb", "right_wrist_0_rgb")
SLOTS = MANIFEST["recipe"].get("image_keys", {"main": PI0_IMAGES[0]})
"""Which of π0's images each of the study's image slots fills, in the order of the manifest's `images`."""
REQUEST_KEYS = dict(zip(SLOTS, MANIFEST["images"], strict=True))

COLUMNS = {key: f"observation.images.{slot}" for slot, key in REQUEST_KEYS.items()} | {
    "observation/state": "observation.state",
    "actions": "action",
    "prompt": "prompt",
}
"""A request's keys, and where training finds each in the dataset."""
DELTA_MASK = tuple("gripper" not in name for name in MANIFEST["conventions"]["columns"])
GRIPPERS = [column for column, is_joint in enumerate(DELTA_MASK) if not is_joint]


def scale_gripper(joints: Any) -> NDArray[np.float64]:
    """From a width in metres to π0's scale, which is 0 when open and 1 when closed."""
    scaled = np.asarray(joints).astype(np.float64)
    scaled[..., GRIPPERS] = 1 - scaled[..., GRIPPERS] / STROKE_M
    return scaled


def as_pixels(image: Any) -> NDArray[np.uint8]:
    """LeRobot gives channels first, from 0 to 1."""
    pixels = np.asarray(image)
    return np.rint(np.moveaxis(pixels, 0, -1) * 255).astype(np.uint8) if pixels.dtype.kind == "f" else pixels


class PiperInputs:
    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        images = {SLOTS[slot]: as_pixels(data[key]) for slot, key in REQUEST_KEYS.items()}
        black = np.zeros_like(images[PI0_IMAGES[0]])
        inputs = {
            "image": {name: images.get(name, black) for name in PI0_IMAGES},
            "image_mask": {name: np.bool_(name in images) for name in PI0_IMAGES},
            "state": scale_gripper(data["observation/state"]),
            "prompt": data["prompt"],
        }
        if "actions" in data:
            inputs["actions"] = scale_gripper(data["actions"])
        return inputs


class PiperOutputs:
    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        actions = np.array(data["actions"][:, : len(DELTA_MASK)])
        actions[:, GRIPPERS] = (1 - actions[:, GRIPPERS]) * STROKE_M
        return {"actions": actions}


@dataclasses.dataclass(frozen=True)
class PiperData(config.DataConfigFactory):  # type: ignore[misc]
    def create(self, assets_dirs: Path, model_config: Any) -> Any:
        return dataclasses.replace(
            self.create_base_config(assets_dirs, model_config),
            repack_transforms=transforms.Group(inputs=[transforms.RepackTransform(COLUMNS)]),
            data_transforms=transforms.Group(
                inputs=[PiperInputs(), transforms.DeltaActions(DELTA_MASK)],
                outputs=[transforms.AbsoluteActions(DELTA_MASK), PiperOutputs()],
            ),
            model_transforms=config.ModelTransformFactory()(model_config),
            action_sequence_keys=("action",),
            prompt_from_task=True,
        )


def register(policy: str, pytorch: bool, manifest: dict[str, Any] = MANIFEST) -> str:
    """Adds a config to openpi's list, in this process only, and gives its name.

    For π0.5, openpi itself normalises by quantiles and writes the state into the prompt.
    """
    # lerobot joins the repo id to its home folder, so an absolute path stands for itself.
    source: dict[str, Any] = {"repo_id": str(EXPORT), "assets": config.AssetsConfig(str(EXPORT), ".")}
    model = pi0_config.Pi0Config(
        pi05=policy == "pi05",
        action_horizon=HORIZON,
        paligemma_variant="gemma_2b" if pytorch else "gemma_2b_lora",
    )
    if pytorch:  # With no weights, openpi would start from noise.
        name, start = f"{policy}_piper_pytorch", {"pytorch_weight_path": f"checkpoints/{policy}_base_pytorch"}
    else:
        base = weight_loaders.CheckpointWeightLoader(f"gs://openpi-assets/checkpoints/{policy}_base/params")
        name, start = (
            f"{policy}_piper_lora",
            {"weight_loader": base, "freeze_filter": model.get_freeze_filter()},
        )
    config._CONFIGS_DICT[name] = config.TrainConfig(
        name=name,
        model=model,
        data=PiperData(**source),
        num_train_steps=10_000,
        batch_size=32,
        lr_schedule=optimizer.CosineDecaySchedule(
            warmup_steps=1_000, peak_lr=2.5e-5, decay_steps=30_000, decay_lr=2.5e-6
        ),
        ema_decay=None,
        wandb_enabled=False,
        policy_metadata={MANIFEST_KEY: manifest},
        **start,
    )
    return name


def openpi_script(name: str) -> ModuleType:
    """Imported, not run as `__main__`: the data loader's workers look for our classes there."""
    scripts = Path(openpi.__file__).resolve().parents[2] / "scripts"
    if not (scripts / f"{name}.py").is_file():
        sys.exit(f"There is no {name}.py in {scripts}; run this with `uv run` in a checkout of openpi.")
    sys.path.insert(0, str(scripts))
    return importlib.import_module(name)


def checkpoint_id(checkpoint: Path, weights: list[Path]) -> str:
    """The export, the experiment, the step and a hash, as training again under one name gives new weights."""
    digest = hashlib.sha256()
    for path in weights:
        with path.open("rb") as file:
            while block := file.read(2**24):
                digest.update(block)
    return f"{MANIFEST['id'][:12]}/{checkpoint.parent.name}/{checkpoint.name}/{digest.hexdigest()[:12]}"


def serve(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog=f"{Path(__file__).name} serve")
    parser.add_argument("checkpoint", type=Path, help="the folder of one step")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--policy", choices=POLICIES, help="the default is read from the folder's path")
    options = parser.parse_args(arguments)
    checkpoint = options.checkpoint.resolve()
    pytorch = list(checkpoint.glob("model.safetensors"))
    weights = pytorch or sorted(path for path in checkpoint.glob("params/**/*") if path.is_file())
    if not weights:
        parser.error(f"{checkpoint} has no params/ or model.safetensors; give the folder of one step.")
    policy = options.policy or ("pi05" if checkpoint.parent.parent.name.startswith("pi05_") else "pi0")
    name = register(
        policy, bool(pytorch), MANIFEST | {"id": checkpoint_id(checkpoint, weights), "kind": policy}
    )
    script = openpi_script("serve_policy")
    logging.basicConfig(level=logging.INFO, force=True)
    script.main(script.Args(port=options.port, policy=script.Checkpoint(config=name, dir=str(checkpoint))))


def for_trainer(arguments: list[str], pytorch: bool) -> list[str]:
    """Replaces --policy by the name of its config. The other arguments are openpi's."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--policy", choices=POLICIES, default="pi0")
    options, others = parser.parse_known_args(arguments)
    return [register(options.policy, pytorch), *others]


def main() -> None:
    command, *arguments = sys.argv[1:] or [""]
    if command == "serve":
        serve(arguments)
    elif command == "train":
        sys.argv[1:] = for_trainer(arguments, pytorch=False)
        openpi_script("train").main(config.cli())
    elif command == "train-pytorch":
        sys.argv[1:] = for_trainer(arguments, pytorch=True)
        openpi_script("train_pytorch").main()
    else:
        sys.exit("Give a command: train, train-pytorch or serve. README.md has examples.")


if __name__ == "__main__":
    main()

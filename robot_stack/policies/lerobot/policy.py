"""Runs a checkpoint through LeRobot's own policy class and processors."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lerobot.configs import PreTrainedConfig
from lerobot.policies import get_policy_class, make_pre_post_processors
from lerobot.policies.utils import populate_queues, prepare_observation_for_inference
from lerobot.utils.constants import OBS_IMAGES
from lerobot.utils.device_utils import auto_select_torch_device
from lerobot.utils.import_utils import register_third_party_plugins
from safetensors import safe_open

from robot_stack.core.errors import InputError, RobotStackError, and_more, one_line
from robot_stack.core.images import fit_image
from robot_stack.core.types import Joints
from robot_stack.datasets.manifest import Manifest
from robot_stack.datasets.observations import Observation
from robot_stack.policies.lerobot.checkpoint import ACTION, ADAPTER_FILE, STATE, Checkpoint, weight_files
from robot_stack.policies.lerobot.manifest import camera_keys
from robot_stack.policies.lerobot.tiny import register_tiny_resnet


class LeRobotPolicy:
    def __init__(self, policy: Any, preprocessor: Any, postprocessor: Any, manifest: Manifest) -> None:
        self._policy, self._preprocessor, self._postprocessor = policy, preprocessor, postprocessor
        self.manifest, self._cameras = manifest, camera_keys(manifest)
        self._device = torch.device(policy.config.device)
        self.reset()
        _check_history(policy)

    def reset(self) -> None:
        for part in (self._policy, self._preprocessor, self._postprocessor):
            part.reset()

    def infer(self, observation: Observation) -> Joints:
        """The noise is seeded from the observation, so the same observation always gives the same chunk."""
        steps = [*observation.history, observation]
        steps = steps[:1] * (self.manifest.history - len(steps)) + steps
        mixed = self._device.type == "cuda" and self._policy.config.use_amp
        with (
            _explaining(f"LeRobot's {self._policy.name} policy failed"),
            torch.inference_mode(),
            torch.autocast("cuda", enabled=mixed),
        ):
            for step in steps:
                batch = self._preprocessor(self._inputs(step))
                self._remember(batch)
            torch.manual_seed(seed_of(observation))
            chunk = self._policy.predict_action_chunk(batch)
            actions = self._postprocessor(chunk[ACTION] if isinstance(chunk, Mapping) else chunk)
        if actions.ndim != 3 or (len(actions), actions.shape[2]) != (1, len(self.manifest.joints)):
            raise RobotStackError(
                f"LeRobot's {self._policy.name} policy gave actions of shape {tuple(actions.shape)}, which "
                "is no chunk of joint targets; wrap it in a function, and serve that with `api.serve`."
            )
        return np.asarray(actions[0].cpu().double().numpy())

    def _inputs(self, step: Observation) -> dict[str, Any]:
        manifest = self.manifest
        arrays = {
            key: np.array(fit_image(step.images[slot], manifest.image_shape(slot), manifest.resize))
            for slot, key in self._cameras.items()
        }
        frame = arrays | {STATE: step.state.astype(np.float32)}
        return dict(prepare_observation_for_inference(frame, self._device, step.instruction, "piper"))

    def _remember(self, batch: dict[str, Any]) -> None:
        """Adds a step to the history of a policy that keeps one, as `select_action` does before it infers."""
        queues = _queues(self._policy)
        if OBS_IMAGES in queues:
            batch[OBS_IMAGES] = torch.stack([batch[key] for key in self._policy.config.image_features], -4)
        batch.pop(ACTION, None)
        populate_queues(queues, batch)


def seed_of(observation: Observation) -> int:
    images = b"".join(image.tobytes() for image in observation.images.values())
    return zlib.crc32(images + observation.state.astype(np.float32).tobytes())


def load_lerobot(checkpoint: Checkpoint, manifest: Manifest) -> LeRobotPolicy:
    folder, device = checkpoint.folder, auto_select_torch_device().type
    with _explaining(f"LeRobot cannot load {folder}"):
        register_third_party_plugins()
        register_tiny_resnet()
        config = PreTrainedConfig.from_pretrained(folder)
        config.device = device
        if hasattr(config, "pretrained_backbone_weights"):
            config.pretrained_backbone_weights = None  # A pickle to download, which the weights replace.
        policy = _with_adapter(folder, config) if checkpoint.is_adapter else _with_weights(folder, config)
        overrides = {"device_processor": {"device": device}}
        processors = make_pre_post_processors(config, str(folder), preprocessor_overrides=overrides)
        return LeRobotPolicy(policy.to(device).eval(), processors[0], processors[1], manifest)


def _with_weights(folder: Path, config: Any) -> Any:
    files = weight_files(folder)
    policy = get_policy_class(config.type).from_pretrained(folder, config=config)
    _check_loaded(policy.state_dict(), files)
    return policy


def _with_adapter(folder: Path, config: Any) -> Any:
    from huggingface_hub import snapshot_download
    from peft import PeftConfig, PeftModel, get_peft_model_state_dict

    adapter = PeftConfig.from_pretrained(str(folder))
    name = adapter.base_model_name_or_path
    base = name if Path(name).is_dir() else snapshot_download(name, revision=adapter.revision)
    model = PeftModel.from_pretrained(_with_weights(Path(base), config), str(folder), config=adapter)
    _check_loaded(get_peft_model_state_dict(model, save_embedding_layers=False), [folder / ADAPTER_FILE])
    return model.get_base_model()


def _check_loaded(tensors: Mapping[str, torch.Tensor], files: Sequence[Path]) -> None:
    """Compares every tensor with its file, because LeRobot leaves one that it cannot load at random.

    Of tensors that share their memory, a file holds only one.
    """
    loaded = set()
    for path in files:
        with safe_open(path, "pt") as file:
            for stored in file.keys():  # noqa: SIM118 (it is no dict)
                # transformers 5.6 flattened its vision towers.
                name = stored if stored in tensors else stored.replace("_tower.vision_model.", "_tower.")
                if name in tensors and torch.equal(tensors[name], file.get_tensor(stored).to(tensors[name])):
                    loaded.add(tensors[name].data_ptr())
    if missing := [name for name, each in tensors.items() if each.numel() and each.data_ptr() not in loaded]:
        raise InputError(
            f"{files[0]} has no usable weights for {missing[0]}{and_more(len(missing) - 1)}, which would "
            "stay random; copy the whole checkpoint again, and use the release of LeRobot that trained it."
        )


def _queues(policy: Any) -> dict[str, Any]:
    queues = getattr(policy, "_queues", None)
    return queues if isinstance(queues, dict) else {}


def _check_history(policy: Any) -> None:
    config = policy.config
    kept = config.n_obs_steps if STATE in _queues(policy) else 1
    offsets = [getattr(config, f"{of}observation_delta_indices", None) for of in ("", "image_", "state_")]
    if config.n_obs_steps > kept or any(each and min(each) <= -kept for each in offsets):
        raise InputError(
            f"This {policy.name} policy keeps a memory of its own between steps, and is asked only once for "
            "each chunk here; train it without that memory, or serve a function with `api.serve`."
        )


@contextmanager
def _explaining(what: str) -> Iterator[None]:
    try:
        yield
    except RobotStackError:
        raise
    except Exception as error:  # Each policy has errors of its own.
        is_memory = isinstance(error, torch.OutOfMemoryError)
        fix = "Free the GPU" if is_memory else "Serve a whole copy of it in the environment that trained it"
        cause = f"{type(error).__name__}: {one_line(error).rstrip('.'):.400}"
        raise RobotStackError(f"{what} ({cause}). {fix}.") from error

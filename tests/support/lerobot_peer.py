"""Runs in LeRobot's environment. It makes a tiny SmolVLA to start from, or gives LeRobot's own actions."""

import sys
from pathlib import Path

import numpy as np
import torch
from lerobot.configs import FeatureType, PolicyFeature, PreTrainedConfig
from lerobot.datasets import LeRobotDataset
from lerobot.policies import make_policy, make_policy_config, make_pre_post_processors
from lerobot.policies.factory import get_policy_class

from robot_stack.datasets.observations import Observation
from robot_stack.policies.lerobot.policy import seed_of


def tiny_smolvla(folder):
    """It has random weights, and the base model's three camera names and six joints."""
    from transformers import AutoConfig, AutoProcessor

    name, vlm = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct", f"{folder}-vlm"
    sizes, heads = AutoConfig.from_pretrained(name), {"num_attention_heads": 4, "num_key_value_heads": 2}
    small = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2}
    sizes.text_config.update(small | heads | {"head_dim": 16})
    sizes.vision_config.update(small | {"num_attention_heads": 2, "image_size": 64})
    sizes.save_pretrained(vlm)
    AutoProcessor.from_pretrained(name).save_pretrained(vlm)
    cameras = {
        f"observation.images.camera{n}": PolicyFeature(FeatureType.VISUAL, (3, 256, 256)) for n in "123"
    }
    config = make_policy_config(
        "smolvla",
        vlm_model_name=vlm,
        num_vlm_layers=2,
        resize_imgs_with_padding=(64, 64),
        input_features=cameras | {"observation.state": PolicyFeature(FeatureType.STATE, (6,))},
        output_features={"action": PolicyFeature(FeatureType.ACTION, (6,))},
    )
    for part in (get_policy_class("smolvla")(config), *make_pre_post_processors(config)):
        part.save_pretrained(folder)


@torch.inference_mode()
def own_actions(checkpoint, export, out):
    """Steps `select_action` through frames of the dataset, as LeRobot's control loop would."""
    data, config = LeRobotDataset("lab/piper", root=export), PreTrainedConfig.from_pretrained(checkpoint)
    before, after = make_pre_post_processors(config, checkpoint)
    policy = make_policy(config, data.meta, rename_map=before.steps[0].rename_map).eval()
    keys, found = (*data.meta.camera_keys, "observation.state", "task"), []
    for row in (5, 30, len(data) - 20):
        frames = [{key: data[each][key] for key in keys} for each in (row - 1, row)]
        images = [[frame[key].permute(1, 2, 0).numpy() for key in data.meta.camera_keys] for frame in frames]
        pixels = np.rint(np.array(images) * 255).astype(np.uint8)
        states = np.array([frame["observation.state"].numpy() for frame in frames])
        policy.reset()
        policy.select_action(before(dict(frames[0])))
        policy.drop_queued_actions()
        torch.manual_seed(seed_of(Observation(dict(enumerate(pixels[1])), states[1], "")))
        chunk = [after(policy.select_action(before(dict(frames[1])))) for _ in range(config.n_action_steps)]
        found.append((pixels, states, frames[1]["task"], torch.cat(chunk).float().cpu().numpy()))
    np.savez(
        Path(out),
        **dict(zip(("images", "states", "tasks", "actions"), zip(*found, strict=True), strict=True)),
    )


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])

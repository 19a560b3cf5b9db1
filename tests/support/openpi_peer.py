"""Runs an export's `openpi_piper.py` in openpi's own environment: CHECK EXPORT POLICY.

It reads `tokenizer.model` and `request.npz` from the working folder, and writes `found.npz` there.
"""

import importlib.util
import json
import sys
from pathlib import Path
from unittest import mock

import lerobot
import numpy as np
import safetensors.torch
import torch

CHECK, EXPORT, POLICY = sys.argv[1:]
sys.path[0] = EXPORT
if not importlib.util.find_spec("lerobot.common"):  # 0.3.3 in place of openpi's commit.
    import lerobot.datasets.lerobot_dataset

    for name in ("", ".datasets", ".datasets.lerobot_dataset"):
        sys.modules["lerobot.common" + name] = sys.modules["lerobot" + name]
    lerobot.common = lerobot

import openpi_piper as piper  # noqa: E402
from openpi import transforms  # noqa: E402
from openpi.models import gemma, model, pi0_config, tokenizer  # noqa: E402
from openpi.models_pytorch import gemma_pytorch, pi0_pytorch  # noqa: E402
from openpi.shared import normalize  # noqa: E402
from openpi.training import data_loader  # noqa: E402

REQUEST = dict(np.load("request.npz"))
NOISE = REQUEST.pop("noise")
REQUEST["prompt"] = str(REQUEST["prompt"])
tokenizer.download = mock.Mock(maybe_download=lambda *_, **__: Path("tokenizer.model"))


def command(*words):
    sys.argv[1:] = words
    piper.main()


def serve(checkpoint):
    """The policy and the handshake that openpi's server would get."""
    script = piper.openpi_script("serve_policy")
    with (
        mock.patch.object(script, "socket"),
        mock.patch.object(script.websocket_policy_server, "WebsocketPolicyServer") as server,
    ):
        command("serve", str(checkpoint))
    return server.call_args.kwargs["policy"], server.call_args.kwargs["metadata"]


def boundary():
    """What openpi's loader gives the model, and what its server makes of a model that returns the noise."""
    choice = ["--policy", POLICY] if POLICY != "pi0" else []
    with mock.patch.object(piper.openpi_script("train"), "main") as train:
        command("train", *choice, "--exp-name", "first")
    with mock.patch.object(piper.openpi_script("train_pytorch"), "train_loop") as loop:
        command("train-pytorch", "--exp-name", "first", *choice)
    config = train.call_args.args[0]
    assert (config.model.paligemma_variant, config.num_train_steps) == ("gemma_2b_lora", 10_000)
    assert f"/{POLICY}_base/" in config.weight_loader.params_path
    assert loop.call_args.args[0].model.paligemma_variant == "gemma_2b"

    data = config.data.create(config.assets_dirs, config.model)
    raw = data_loader.create_torch_dataset(data, config.model.action_horizon, config.model)
    ready = data_loader.transform_dataset(raw, data)
    rows = [ready[row] for row in range(len(raw))]
    keys = ("state", "actions", "tokenized_prompt", "tokenized_prompt_mask")
    found = {key: np.array([row[key] for row in rows]) for key in keys}
    for key in ("image", "image_mask"):
        found[key] = np.array([[row[key][slot] for slot in model.IMAGE_KEYS] for row in rows])
    before_norm = transforms.compose([*data.repack_transforms.inputs, *data.data_transforms.inputs])
    rows = [before_norm(raw[row]) for row in range(len(raw))]
    for key in ("state", "actions"):
        running, values = normalize.RunningStats(), np.array([row[key] for row in rows])
        running.update(values)
        found |= {f"{key}_{name}": value for name, value in vars(running.get_statistics()).items()}
        found[f"{key}_bin"] = np.ptp(values.reshape(-1, 7), axis=0) / 5000

    handshakes, stand_in = [], mock.Mock(sample_actions=lambda *_: NOISE[None])
    for step in ("1000", "2000"):
        checkpoint = config.checkpoint_dir / step
        (checkpoint / "params").mkdir(parents=True)
        (checkpoint / "params" / "weights").write_text(step)
        normalize.save(checkpoint / "assets" / data.asset_id, data.norm_stats)
        with (
            mock.patch.object(model, "restore_params"),
            mock.patch.object(type(config.model), "load", return_value=stand_in),
            mock.patch("openpi.shared.nnx_utils.module_jit", lambda method: method),
        ):
            policy, handshake = serve(checkpoint)
        handshakes.append(handshake)
    return found | {"served": policy.infer(REQUEST)["actions"], "handshakes": json.dumps(handshakes)}


def shrink():
    """Makes openpi's class small, with the sizes in `sizes.json`, and keeps it in float32."""
    sizes, dummy = json.loads(Path("sizes.json").read_text()), gemma.get_config("dummy")
    paligemma, expert = gemma_pytorch.PaliGemmaForConditionalGeneration, gemma_pytorch.GemmaForCausalLM

    def small_paligemma(config):
        config.text_config.update(sizes["gemma"])
        config.vision_config.update(sizes["vision"] | {"projection_dim": dummy.width})
        return paligemma(config)

    def small_expert(config):
        config.update(sizes["gemma"])
        return expert(config)

    gemma.get_config = lambda _: dummy
    gemma_pytorch.PaliGemmaForConditionalGeneration = small_paligemma
    gemma_pytorch.GemmaForCausalLM = small_expert
    gemma_pytorch.PaliGemmaWithExpertModel.to_bfloat16_for_selected_params = lambda *_: None


def checkpoint():
    """openpi's trainer takes two steps from a random base and saves, and its server's policy answers."""
    shrink()
    torch.manual_seed(0)
    base = pi0_pytorch.PI0Pytorch(pi0_config.Pi0Config(pi05=POLICY == "pi05"))
    for parameter in base.parameters():  # Some start at zero, and would hide a mistake.
        parameter.data += 0.1 * torch.randn_like(parameter)
    (folder := Path(f"checkpoints/{POLICY}_base_pytorch")).mkdir(parents=True)
    safetensors.torch.save_model(base, folder / "model.safetensors")
    flags = "--exp-name first --num-train-steps 2 --save-interval 2 --batch-size 1 --num-workers 0"
    command("train-pytorch", "--policy", POLICY, *flags.split())
    policy, _ = serve(f"checkpoints/{POLICY}_piper_pytorch/first/2")
    changes = [{key: 0 * value} for key, value in REQUEST.items() if key != "prompt"] + [{"prompt": "the"}]
    served, *changed = (policy.infer(REQUEST | each, noise=NOISE)["actions"] for each in [{}, *changes])
    return {"served": served, "changed": changed}


np.savez("found.npz", **{"boundary": boundary, "checkpoint": checkpoint}[CHECK]())

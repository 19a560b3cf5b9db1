"""Writes tiny sources in other recorders' layouts."""

import io
import json
import runpy
import sys
from types import SimpleNamespace
from unittest import mock

import av
import cv2
import h5py
import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors.numpy import save_file
from standard_arm import HOME

STEPS = 6
RED = (200, 60, 20)
CAMERAS = ("cam_left_wrist", "cam_high")


def motion(seed, steps=STEPS):
    """One PIPER in our units. Its actions are 0.01 ahead."""
    states = np.tile(HOME, (steps, 1))
    states[:, 0] = seed / 100 + np.linspace(0, 0.5, steps)
    return states.astype(np.float32), (states + 0.01).astype(np.float32)


def images(seed=0, steps=STEPS):
    """Red above, and below a grey that tells the episode and the step."""
    frames = np.empty((steps, 32, 48, 3), np.uint8)
    frames[:, :16] = RED
    frames[:, 16:] = np.array([grey(seed, step) for step in range(steps)])[:, None, None, None]
    return frames


def grey(seed, step):
    return (20 + 70 * seed + 10 * step) % 256


def aloha(path, seed=0, *, moving=("right",), colour="rgb", jpeg=False, extra=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    still = (np.tile(HOME, (STEPS, 1)),) * 2
    left, right = (motion(seed) if side in moving else still for side in ("left", "right"))
    frames = images(seed) if colour == "rgb" else images(seed)[..., ::-1]
    if jpeg:
        coded = [cv2.imencode(".jpg", np.ascontiguousarray(frame))[1].ravel() for frame in frames]
        frames = np.array([np.pad(row, (0, max(map(len, coded)) + 9 - len(row))) for row in coded])
    content = {
        "observations/qpos": np.hstack([left[0], right[0]]).astype(np.float32),
        "action": np.hstack([left[1], right[1]]).astype(np.float32),
        **{f"observations/images/{name}": frames for name in CAMERAS},
    }
    with h5py.File(path, "w") as file:
        file.attrs["sim"] = False
        file.update(content | (extra or {}))
    return path


def robomimic(path, demos=2, *, libero=False):
    with h5py.File(path, "w") as file:
        data = file.create_group("data")
        data.attrs["env_args"] = json.dumps({"env_kwargs": {"control_freq": 20, "robots": ["Panda"]}})
        if libero:
            data.attrs["problem_info"] = json.dumps({"language_instruction": "open the drawer"})
            data.attrs["macros_image_convention"] = "opengl"
        for seed in range(demos):
            states, actions = motion(seed)
            joints, fingers, camera = (
                ("joint_states", "gripper_states", "agentview_rgb")
                if libero
                else ("robot0_joint_pos", "robot0_gripper_qpos", "agentview_image")
            )
            demo = data.create_group(f"demo_{seed}")
            demo.update({"actions": actions, f"obs/{joints}": states, f"obs/{fingers}": states[:, :2]})
            demo[f"obs/{camera}"] = images(seed)[:, ::-1] if libero else images(seed)
    return path


def lerobot_v3(root, *, video=True, episodes=3):
    """All episodes share one table and one video. Their tasks alternate."""
    key, seeds = "observation.images.top", range(episodes)
    frames = np.concatenate([images(seed) for seed in seeds])
    states, actions = (np.concatenate(each).tolist() for each in zip(*map(motion, seeds), strict=True))
    index = np.repeat(seeds, STEPS)
    table = {"observation.state": states, "action": actions, "episode_index": index, "task_index": index % 2}
    table["frame_index"] = np.tile(np.arange(STEPS), episodes)
    if video:
        write_video(root / f"videos/{key}/chunk-000/file-000.mp4", frames)
    else:
        table[key] = [{"bytes": png(frame), "path": None} for frame in frames]
    write_parquet(root / "data/chunk-000/file-000.parquet", table)
    listing = {
        "episode_index": list(seeds),
        "length": [STEPS] * episodes,
        f"videos/{key}/from_timestamp": [seed * STEPS / 30 for seed in seeds],
        f"videos/{key}/to_timestamp": [(seed + 1) * STEPS / 30 for seed in seeds],
        **{f"{a}/{b}_index": [0] * episodes for a in ("data", f"videos/{key}") for b in ("chunk", "file")},
    }
    write_parquet(root / "meta/episodes/chunk-000/file-000.parquet", listing)
    write_parquet(root / "meta/tasks.parquet", {"task_index": [0, 1], "__index_level_0__": ["lift", "push"]})
    info = {
        "codebase_version": "v3.0",
        "fps": 30,
        "total_episodes": episodes,
        "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
        "features": {
            key: {"dtype": "video" if video else "image", "shape": [32, 48, 3]},
            **{name: {"dtype": "float32", "shape": [7]} for name in ("observation.state", "action")},
        },
    }
    (root / "meta/info.json").write_text(json.dumps(info))
    return root


def lerobot_v2(root, *, frames=STEPS):
    """One episode, whose video has `frames` frames."""
    key = "observation.images.top"
    states, actions = motion(0)
    table = {"observation.state": states.tolist(), "action": actions.tolist(), "frame_index": range(STEPS)}
    table |= dict.fromkeys(("episode_index", "task_index"), [0] * STEPS)
    write_parquet(root / "data/chunk-000/episode_000000.parquet", table)
    write_video(root / f"videos/chunk-000/{key}/episode_000000.mp4", images(0, frames))
    info = {
        "codebase_version": "v2.1",
        "fps": 30,
        "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
        "features": {
            key: {"dtype": "video", "shape": [32, 48, 3]},
            **{name: {"dtype": "float32", "shape": [7]} for name in ("observation.state", "action")},
        },
    }
    (root / "meta").mkdir()
    for name, content in {
        "info.json": info,
        "tasks.jsonl": {"task_index": 0, "task": "lift"},
        "episodes.jsonl": {"episode_index": 0, "length": STEPS},
    }.items():
        (root / "meta" / name).write_text(json.dumps(content))
    return root


def openpi_config(export):
    """The names in an export's `openpi_piper.py`. Its own transforms run without openpi."""
    openpi = mock.MagicMock()
    openpi.config.DataConfigFactory = object
    with mock.patch.dict(sys.modules, dict.fromkeys(("openpi", "openpi.models", "openpi.training"), openpi)):
        return SimpleNamespace(**runpy.run_path(str(export / "openpi_piper.py")))


def write_parquet(path, columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, row_group_size=STEPS - 2)


def png(frame):
    content = io.BytesIO()
    PIL.Image.fromarray(frame).save(content, "PNG")
    return content.getvalue()


def write_video(path, frames):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=30, options={"crf": "4", "g": "5", "threads": "1"})
        stream.height, stream.width = frames.shape[1:3]
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())


def lerobot_checkpoint(output, stats, cameras, *, dataset=None, rename=None, **config):
    """The files that `lerobot-train` leaves in `output`, with weights that are not for loading."""
    folder = output / "checkpoints" / "000004" / "pretrained_model"
    folder.mkdir(parents=True)
    (output / "checkpoints" / "last").symlink_to("000004")
    tensors = {f"{key}.{name}": np.float32(value) for key in stats for name, value in stats[key].items()}
    save_file(tensors, folder / "stats.safetensors")
    (folder / "model.safetensors").write_text(output.name)
    renaming = {"registry_name": "rename_observations_processor", "config": {"rename_map": rename or {}}}
    steps = [renaming, {"registry_name": "normalizer_processor", "state_file": "stats.safetensors"}]
    inputs = {key: {"type": "VISUAL", "shape": [3, *size]} for key, size in cameras.items()}
    outputs = {"action": {"type": "ACTION", "shape": [len(stats["observation.state"]["mean"])]}}
    files = {
        "config.json": {"type": "act", "input_features": inputs, "output_features": outputs} | config,
        "train_config.json": {"dataset": {"repo_id": "lab/piper"} | (dataset or {})},
        "policy_preprocessor.json": {"steps": steps},
        "policy_postprocessor.json": {"steps": []},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return output / "checkpoints" / "last"

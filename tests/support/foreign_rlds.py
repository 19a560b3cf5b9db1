"""Writes tiny RLDS datasets, as TensorFlow Datasets lays them out."""

import json
import struct
import zlib

import numpy as np
from foreign import STEPS, images, motion, png

from robot_stack.datasets.importers.tfrecord import masked_crc


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


def strings(items):
    return field(1, b"".join(field(1, item) for item in items))


def tensor(rows, encoding="none"):
    """A feature's declaration and its content. So are the two below."""
    rows = np.asarray(rows)
    shape = {"dimensions": list(map(str, rows.shape[1:]))} if rows.ndim > 1 else {}
    declared = {"tensor": {"shape": shape, "dtype": rows.dtype.name, "encoding": encoding}}
    if encoding != "none":
        return declared, strings(
            (zlib.compress if encoding == "zlib" else bytes)(row.tobytes()) for row in rows
        )
    if rows.dtype.kind == "f":
        return declared, field(2, field(1, rows.astype("<f4").tobytes()))
    return declared, field(3, field(1, b"".join(varint(int(each)) for each in rows.ravel())))


def camera(frames):
    return {"image": {"shape": {"dimensions": ["32", "48", "3"]}, "dtype": "uint8"}}, strings(
        map(png, frames)
    )


def text(words):
    return {"text": {}}, strings([words.encode()] * STEPS)


def steps(seed, instruction="lift"):
    states, actions = motion(seed)
    return {
        "action": tensor(actions),
        "language_instruction": text(instruction),
        "observation/state": tensor(states),
        "observation/image": camera(images(seed)),
    }


def record(episode):
    entries = (field(1, f"steps/{key}".encode()) + field(2, content) for key, (_, content) in episode.items())
    message = field(1, b"".join(field(1, entry) for entry in entries))
    return b"".join(
        part + struct.pack("<I", masked_crc(part)) for part in (struct.pack("<Q", len(message)), message)
    )


def rlds(root, *shards):
    """Each shard is a list of episodes, and an episode has a feature for each key. Returns the folder."""
    (folder := root / "1.0.0").mkdir(parents=True)
    step = {}
    for key, (declared, _) in shards[0][0].items():
        node = step
        for name in key.split("/"):
            node = node.setdefault("featuresDict", {"features": {}})["features"].setdefault(name, {})
        node |= declared
    features = {"featuresDict": {"features": {"steps": {"sequence": {"feature": step, "length": "-1"}}}}}
    split = {"name": "train", "shardLengths": [str(len(shard)) for shard in shards]}
    (folder / "features.json").write_text(json.dumps(features))
    (folder / "dataset_info.json").write_text(json.dumps({"fileFormat": "tfrecord", "splits": [split]}))
    for number, shard in enumerate(shards):
        path = folder / f"tiny-train.tfrecord-{number:05}-of-{len(shards):05}"
        path.write_bytes(b"".join(map(record, shard)))
    return folder

"""Reads TFRecord files of `tf.train.Example` messages, without TensorFlow.

A record is its length (8 bytes), the length's checksum (4), the message, and the message's checksum (4).
"""

import os
import struct
from collections.abc import Iterator
from pathlib import Path

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from robot_stack.core.errors import InputError
from robot_stack.datasets.importers.source_files import check_has_data

_HEADER, _FOOTER = struct.Struct("<8sI"), struct.Struct("<I")
_BYTES_LIST, _FLOAT_LIST = 1, 2
_LENGTH_DELIMITED = 2


class Example:
    """A message's lists by name. Each is decoded only when asked for. Bad content raises a ValueError."""

    def __init__(self, message: bytes) -> None:
        self._lists: dict[str, tuple[int, memoryview]] = {}
        for _, features in _fields(memoryview(message)):
            for _, entry in _fields(features):
                parts = dict(_fields(entry))
                empty = (_BYTES_LIST, memoryview(b""))
                self._lists[str(parts[1], "utf-8")] = next(_fields(parts[2]), empty)

    def strings(self, name: str) -> list[bytes]:
        return [bytes(each) for _, each in _fields(self._lists[name][1])]

    def numbers(self, name: str) -> NDArray[np.float32] | NDArray[np.int64]:
        kind, packed = self._lists[name][0], b"".join(self.strings(name))
        return np.frombuffer(packed, "<f4") if kind == _FLOAT_LIST else _integers(packed)


def record_spans(path: Path) -> list[tuple[int, int]]:
    """The offset and length of each message, up to the first that is cut short or has a bad header."""
    check_has_data(path, path)
    spans, size = [], path.stat().st_size
    with path.open("rb", buffering=0) as file:
        while len(header := file.read(_HEADER.size)) == _HEADER.size:
            coded, checksum = _HEADER.unpack(header)
            length = int.from_bytes(coded, "little")
            if checksum != masked_crc(coded) or file.tell() + length + _FOOTER.size > size:
                break
            spans.append((file.tell(), length))
            file.seek(length + _FOOTER.size, os.SEEK_CUR)
    return spans


def read_example(path: Path, offset: int, length: int) -> Example:
    with path.open("rb") as file:
        file.seek(offset)
        message, footer = file.read(length), file.read(_FOOTER.size)
    if footer != _FOOTER.pack(masked_crc(message)):
        raise InputError(f"its record in {path} fails its checksum; download that file again.")
    return Example(message)


def masked_crc(content: bytes) -> int:
    """TFRecord's checksum, which is a CRC-32C that is rotated and offset."""
    crc: int = google_crc32c.value(content)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """The number and content of each field of a protobuf message. An Example's all have a length."""
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        length, at = _varint(message, at)
        if tag & 7 != _LENGTH_DELIMITED or at + length > len(message):
            raise ValueError("it is not a tf.train.Example")
        yield tag >> 3, message[at : at + length]
        at += length


def _varint(message: memoryview, start: int) -> tuple[int, int]:
    """The number at `start`, and where it ends. A byte has seven of its bits, and a flag for more."""
    value = 0
    for place, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, start + place + 1
    raise ValueError("it is not a tf.train.Example")


def _integers(packed: bytes) -> NDArray[np.int64]:
    """Decodes a run of varints at once, since a raw image has one for each of its values."""
    coded = np.frombuffer(packed, np.uint8)
    ends = np.flatnonzero(coded < 0x80)
    starts = np.r_[0, ends + 1][:-1]
    values = np.zeros(len(ends), np.uint64)
    for place in range((ends - starts).max(initial=0) + 1):
        longer = starts + place <= ends
        values[longer] |= (coded[starts[longer] + place] & 0x7F).astype(np.uint64) << np.uint64(7 * place)
    return values.view(np.int64)

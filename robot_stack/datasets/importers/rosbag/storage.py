"""Reads a bag's messages from MCAP, SQLite or ROS 1 files. MCAP needs no index, as a crash leaves none."""

import io
import shutil
import sqlite3
import struct
import tempfile
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import zstandard
from mcap import records
from mcap.exceptions import EndOfFile, McapError
from mcap.stream_reader import StreamReader
from rosbags import rosbag1
from rosbags.serde import SerdeError

from robot_stack.core import files
from robot_stack.core.errors import InputError, one_line
from robot_stack.datasets import ros_messages
from robot_stack.datasets.importers.rosbag import layout
from robot_stack.datasets.importers.source_files import check_has_data

_ZSTD_START = b"\x28\xb5\x2f\xfd"
_SQLITE_JOURNALS = ("-wal", "-journal")
_DAMAGE = (McapError, sqlite3.Error, zstandard.ZstdError, struct.error, ValueError, LookupError, RuntimeError)


@dataclass(frozen=True)
class Message:
    topic: str
    type_name: str
    encoding: str
    received_ns: int
    content: bytes

    def decode(self) -> Any:
        try:
            is_compressed = self.encoding == "cdr" and self.content.startswith(_ZSTD_START)
            content = zstandard.decompress(self.content) if is_compressed else self.content
            return ros_messages.decode(content, self.type_name, self.encoding)
        except (SerdeError, AssertionError, *_DAMAGE):
            raise InputError(
                f"a message on {self.topic} is not a whole {self.type_name}; "
                "copy the bag again, or leave it out."
            ) from None


class Bag:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.files = layout.files_of(path)
        self.is_cut_off = False
        """Whether a file ends before it was finished. It is known once the messages have been read."""

    def repairs(self) -> Iterator[str]:
        if self.is_cut_off:
            yield "the recording is cut off or damaged, so it is read up to there"
        if self.files[1:] and not layout.metadata(self.path):
            yield "there is no metadata.yaml, so the files are taken as the parts of one recording"

    def messages(self) -> Generator[Message, None, None]:
        readers = {layout.MCAP: _read_mcap, layout.SQLITE: _read_sqlite, layout.ROS1: _read_ros1}
        for file in self.files:
            if file != self.files[0] and not file.stat().st_size:  # The recorder died as it began this one.
                self.is_cut_off = True
                continue
            check_has_data(file, file.name)
            try:
                yield from readers[layout.storage_of(file)](file)
            except EndOfFile:
                self.is_cut_off = True
            except _DAMAGE as error:
                raise InputError(
                    f"{file.name} is damaged, or is not a bag ({one_line(error):.100}); "
                    "copy it again, or leave it out."
                ) from None


class _WholeReads(io.BufferedReader):
    """Raises at the file's end, where mcap's reader would take part of a message for all of it."""

    def read(self, size: int | None = -1) -> bytes:
        content = super().read(size)
        if len(content) < (size or 0):
            raise EndOfFile
        return content


@contextmanager
def _decompressed(file: Path) -> Iterator[Any]:
    with file.open("rb", buffering=0) as raw:
        is_compressed = file.suffix.lower() == layout.ZSTD
        yield (
            zstandard.ZstdDecompressor().stream_reader(raw, read_across_frames=True) if is_compressed else raw
        )


def _read_mcap(file: Path) -> Iterator[Message]:
    types: dict[int, str] = {}
    channels: dict[int, records.Channel] = {}
    with _decompressed(file) as raw:
        stream: IO[bytes] = _WholeReads(raw)
        for record in StreamReader(stream, validate_crcs=True).records:
            if isinstance(record, records.Schema):
                types[record.id] = (
                    record.name if "/msg/" in record.name else record.name.replace("/", "/msg/", 1)
                )
            elif isinstance(record, records.Channel):
                channels[record.id] = record
            elif isinstance(record, records.Message):
                channel = channels[record.channel_id]
                type_name = types.get(channel.schema_id, "")
                yield Message(
                    channel.topic, type_name, channel.message_encoding, record.log_time, record.data
                )


def _read_sqlite(file: Path) -> Iterator[Message]:
    with _opened_database(file) as database:
        database.execute("PRAGMA writable_schema = ON")  # SQLite otherwise refuses all of a truncated file.
        rows = database.execute("SELECT id, name, type, serialization_format FROM topics")
        topics = {number: described for number, *described in rows}
        try:
            for number, received_ns, content in database.execute(
                "SELECT topic_id, timestamp, data FROM messages ORDER BY id"
            ):
                name, type_name, encoding = topics[number]
                yield Message(name, type_name, encoding, received_ns, content or b"")
        except sqlite3.DatabaseError:
            raise EndOfFile from None


@contextmanager
def _opened_database(file: Path) -> Iterator[sqlite3.Connection]:
    """Opens a copy if the file is compressed or has a journal, since SQLite writes as it recovers one."""
    journals = [path for end in _SQLITE_JOURNALS if (path := file.with_name(file.name + end)).exists()]
    with ExitStack() as stack:
        address = f"{file.absolute().as_uri()}?immutable=1"
        if journals or file.suffix.lower() == layout.ZSTD:
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory())) / file.name
            with files.explaining_write_errors(copy.parent.parent, "or set TMPDIR to another folder"):
                with _decompressed(file) as source, copy.open("wb") as target:
                    shutil.copyfileobj(source, target)
                for journal in journals:
                    shutil.copyfile(journal, copy.with_name(journal.name))
            address = copy.as_uri()
        yield stack.enter_context(closing(sqlite3.connect(address, uri=True)))


def _read_ros1(file: Path) -> Iterator[Message]:
    try:
        with rosbag1.Reader(file) as reader:
            for connection, received_ns, content in reader.messages():
                yield Message(connection.topic, connection.msgtype, "ros1", received_ns, content)
    except rosbag1.ReaderError as error:
        raise InputError(
            f"it cannot be read as a ROS 1 bag ({one_line(error):.100}); "
            "if its recording was cut off, run `rosbag reindex` on it."
        ) from None

"""Fills a study quickly, with copies of a recorded demo."""

import uuid

import h5py
from helpers import FIXTURE

from robot_stack.datasets.episode import EpisodeFile
from robot_stack.datasets.writer import EpisodeWriter

_RECORDED = min((FIXTURE / "episodes").iterdir())


def add_demo(study, **changes):
    """Returns the name of a new demo with these changes to its info. `set_aside` puts it in that folder."""
    fresh = {"id": uuid.uuid4().hex, "index": len(study.store.kept())}
    info = EpisodeFile.open(_RECORDED).info.model_copy(update=fresh | changes)
    with EpisodeWriter(study.paths.drafts / "draft.h5") as writer, h5py.File(_RECORDED) as recorded:
        for name in ("state", "command", "cameras"):
            writer.copy(recorded[name])
        if not info.set_aside:
            return study.store.add_recording(writer, info).path.stem
        writer.commit(info, path := study.paths.set_aside / f"demo-{info.id[:8]}.h5")
        return path.stem

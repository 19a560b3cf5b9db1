import shutil

import pytest
from helpers import FIXTURE

from robot_stack.datasets import index
from robot_stack.datasets.episode import EpisodeFile
from robot_stack.design.spec import QualityLimits


def summaries(root):
    return {name: repr(each) for name, each in index.summaries(root / "episodes", QualityLimits()).items()}


@pytest.fixture
def copy(tmp_path):
    """An indexed study, after a plain `cp -r`."""
    summaries(shutil.copytree(FIXTURE, tmp_path / "study"))
    return shutil.copytree(tmp_path / "study", tmp_path / "copy", copy_function=shutil.copyfile)


def test_a_plain_copy_parses_no_episode_again(copy, monkeypatch):
    expected = summaries(copy.with_name("study"))
    monkeypatch.setattr(EpisodeFile, "open", None)
    assert summaries(copy) == expected


def test_a_file_that_changed_never_gets_its_old_summary(copy):
    path, store = min((copy / "episodes").iterdir()), copy / ".cache" / "episodes"
    whole, stale, before = path.read_bytes(), store.read_bytes(), summaries(copy)
    texts = (b"HDF", b"format_version", b"robot-stack/episode", b"5f0a4cc9", b"put the tissue")
    places = [*map(whole.index, texts), None]
    for place in places:
        changed = bytearray(whole[:-1] if place is None else whole)
        if place is not None:
            changed[place] ^= 1
        path.write_bytes(changed)
        store.write_bytes(stale)
        with_index = summaries(copy)
        store.unlink()
        assert with_index == summaries(copy) != before

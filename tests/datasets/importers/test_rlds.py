import json
from collections import Counter
from contextlib import suppress

import numpy as np
import pytest
from foreign import STEPS, images, motion
from foreign_rlds import camera, field, rlds, steps, tensor, text
from helpers import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st
from importing import assert_holds, episodes, steps_of

from robot_stack.datasets.importers import discovery
from robot_stack.datasets.importers.keys import Keys
from robot_stack.datasets.importers.tfrecord import Example, masked_crc

BRIDGE = ROOT.parent / "shared" / "data" / "rlds"


def test_episodes_come_in_order_across_shards(run, source, root):
    rlds(source, [steps(0), steps(1, "push é")], [steps(2)])
    assert run(source).status == 0
    for seed, episode in enumerate(episodes(root)):
        assert_holds(episode, seed)
    assert [each.info.instruction for each in episodes(root)] == ["lift", "push é", "lift"]
    assert episode.info.origin.name == "1.0.0/train/episode_2"


def test_the_forms_of_open_x_embodiment_are_read(run, source, root):
    states, actions = motion(0)
    words = np.pad(np.frombuffer("推 it".encode(), np.uint8), (0, 500)).astype(np.int32)
    episode = {
        "action/gripper": tensor(actions[:, 6]),
        "action/world_vector": tensor(actions[:, :6], "bytes"),
        "observation/gripper": tensor(states[:, 6:]),
        "observation/joints": tensor(states[:, :6].astype(np.float64), "zlib"),
        "observation/instruction": tensor([words] * STEPS),
        "observation/rgb": tensor(images(), "bytes"),
        "observation/image_1": camera(images() * 0),
    }
    assert "image_1 is a black placeholder" in run(rlds(source, [episode])).err
    (imported,) = episodes(root)
    assert_holds(imported, 0)
    assert (imported.info.instruction, imported.cameras()) == ("推 it", ["rgb"])


def test_steps_without_a_state_still_import(run, source, root):
    episode = {"action": tensor(motion(0)[1]), "observation/natural_language_instruction": text("wipe")}
    assert "have no state" in run(rlds(source, [episode])).err
    assert steps_of(*episodes(root)).states.tolist() == [[0]] * STEPS


@pytest.mark.parametrize(
    ("spoil", "kept", "expected"),
    [
        (lambda path: path.unlink(), 1, "1 of its 2 shards are missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), 2, "cut short or damaged after 1 records"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"push", b"pull")), 2, "fails its checksum"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1"), 1, "git lfs pull"),
    ],
)
def test_a_bad_shard_is_named_and_the_rest_is_imported(run, source, root, spoil, kept, expected):
    spoil(min(rlds(source, [steps(0), steps(1, "push")], [steps(2)]).glob("*.tfrecord*")))
    result = run(source)
    assert (result.status, len(episodes(root)), expected in result.err) == (1, kept, True)


def test_what_is_not_a_whole_rlds_dataset_gets_its_cause(refused, source):
    folder = rlds(source, [steps(0)])
    assert "cannot be read alone" in refused(*folder.glob("*.tfrecord*"))
    features = folder / "features.json"
    features.write_text(features.read_text().replace('"state"', '"pose"'))
    assert "does not fit features.json (no 'steps/observation/pose')" in refused(source)
    features.write_text("{}")
    assert "it is not RLDS" in refused(source)
    (folder / "dataset_info.json").write_text(json.dumps({"fileFormat": "array_record"}))
    assert "stored as array_record" in refused(source)


def test_the_checksum_is_crc32c_with_tensorflows_mask():
    assert masked_crc(b"123456789") == (0xE3069283 >> 15 | 0xE3069283 << 17) + 0xA282EAD8 & 0xFFFFFFFF


@settings(max_examples=50)
@given(st.lists(st.integers(-(2**63), 2**63 - 1)))
def test_integers_of_any_size_are_decoded(numbers):
    _, content = tensor(np.array(numbers, np.int64))
    assert Example(field(1, field(1, field(1, b"n") + field(2, content)))).numbers("n").tolist() == numbers


@settings(max_examples=100)
@given(st.binary(max_size=20))
def test_any_bytes_give_numbers_or_an_error_that_the_importer_reports(content):
    with suppress(ValueError):
        assert Example(field(1, field(1, field(1, b"n") + field(2, content)))).numbers("n").ndim == 1


@pytest.mark.skipif(not BRIDGE.exists(), reason="needs ../shared/data/rlds")
def test_a_real_dataset_has_what_tensorflow_datasets_reads_from_it():
    found = discovery.find(BRIDGE, Keys())
    assert [len(each) for each in found] == [10] * 50
    assert Counter(each.instruction for each in found[:25]) == {
        "put carrot on plate": 8,
        "put cup from counter or drying rack into sink": 6,
        "turn lever vertical to front": 6,
        "flip pot upright which is in sink": 5,
    }

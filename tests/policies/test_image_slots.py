"""Policies that see several images, and one-image policies in a study that has several."""

import shutil
import threading
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import FIXTURE, StillPolicy, edit, evaluate_in_process, manifest_for
from openpi_client import msgpack_numpy
from standard_arm import HOME
from websockets.sync.server import serve

from robot_stack import api
from robot_stack.analysis.metrics.open_loop_eval import evaluate_open_loop
from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.core.images import fit_square
from robot_stack.core.progress import ignore
from robot_stack.datasets.manifest import parse_manifest
from robot_stack.datasets.observations import blank_observation
from robot_stack.datasets.pi0_transforms import pi0_image_keys
from robot_stack.datasets.recorder import SessionContext
from robot_stack.datasets.steps import aligned_steps
from robot_stack.datasets.study import Study
from robot_stack.drivers.rig_file import Rig, load_rig
from robot_stack.policies.loading import load_policy
from robot_stack.policies.pi0 import network as networks
from robot_stack.policies.serving.client import RemotePolicy
from robot_stack.policies.serving.server import serving
from robot_stack.policies.training_set import trainable
from robot_stack.runtime.sessions.evaluation import EvaluationSession
from robot_stack.runtime.sessions.trial_schedule import check_admissible

pytestmark = pytest.mark.heavy

BOTH = ("observation/image", "observation/wrist_image")


def rig_of(study):
    return load_rig(str(study.root / "rig.yaml"))


@pytest.mark.parametrize(
    ("slots", "expected"),
    [
        (["front"], {"front": "base"}),
        (["main", "wrist", "top"], {"main": "base", "wrist": "left", "top": "right"}),
        (["main", "right_wrist"], {"main": "base", "right_wrist": "right"}),
        (["main", "top", "wrist_left"], {"main": "base", "wrist_left": "left", "top": "right"}),
    ],
)
def test_slots_fill_pi0s_keys_in_the_models_order(slots, expected):
    assert [(slot, key.split("_")[0]) for slot, key in pi0_image_keys(slots).items()] == [*expected.items()]


@pytest.mark.parametrize("keys", [[], ["wrist"], ["observation/main_image"], [BOTH[0], BOTH[0]]])
def test_a_manifest_names_each_image_once_by_its_key(keys):
    with pytest.raises(InputError, match="observation/SLOT_image"):
        parse_manifest(manifest_for().model_copy(update={"images": tuple(keys)}).to_json(), "manifest.json")


def test_the_first_slot_stands_in_for_main_unless_the_policy_takes_it_by_name():
    slots = {"front": "a", "wrist": "b"}
    assert manifest_for().cameras_from(slots) == {"main": "a"}
    assert [*manifest_for(images=BOTH[::-1]).cameras_from(slots).items()] == [("main", "a"), ("wrist", "b")]
    with pytest.raises(InputError, match="add main to `images`"):
        manifest_for(images=BOTH).cameras_from({"wrist": "b"})


def test_a_server_says_which_image_a_request_lacks():
    with serving(StillPolicy(images=BOTH)) as url, closing(RemotePolicy(url)) as client:
        assert client.infer(blank_observation(client.manifest, HOME, "stay")).shape == (16, 7)
        with pytest.raises(RobotStackError, match="no 'observation/wrist_image'"):
            client.infer(blank_observation(manifest_for(), HOME, "stay"))


def test_a_study_that_names_no_camera_offers_all_of_the_rigs(tmp_path):
    study = edit(Study.create(tmp_path / "custom", "custom"), images={}, camera_positions={})
    manifest = manifest_for(images=(BOTH[0], "observation/hand_image"))
    cameras = {name: {"driver": "realsense", "serial": name} for name in ("left", "right", "hand")}
    rig = Rig.model_validate({"arm": {"driver": "piper"}, "cameras": cameras})
    assert check_admissible(study, rig, {"mine": manifest}) == [
        "Caution: The policy 'mine' does not see the camera right, as it takes only the cameras left, hand."
    ]


def test_each_policy_gets_the_images_that_it_asks_for_and_the_user_is_told_once(with_wrist):
    study, rig, told = edit(with_wrist, trial_limit_s=0.2, held_out=[]), rig_of(with_wrist), []
    policies = {"one": StillPolicy(study), "two": StillPolicy(study, images=BOTH)}
    EvaluationSession.resume(SessionContext(study, rig, "simulated"), policies, told.append).close()
    (caution,) = (each.message for each in told if "does not see" in each.message)
    assert "'one' does not see the camera hand" in caution
    evaluate_in_process(study, rig, **policies)
    assert {tuple(each.images) for each in policies["one"].shown} == {("main",)}
    trials = [each for each in study.store.trials() if each.info.trial.policy == "two"]
    for seen, trial in zip(policies["two"].shown, trials, strict=True):
        for slot, camera in {"main": trial.info.tags["viewpoint"], "wrist": "hand"}.items():
            assert np.array_equal(seen.images[slot], fit_square(trial.image(camera), 32))


@pytest.mark.parametrize(
    "kind", [("--policy", "small"), *(("--policy", each, "--base", "tiny") for each in ("pi0", "pi05"))]
)
def test_a_policy_trains_on_both_images_and_blanking_either_changes_its_actions(cli, with_wrist, kind):
    study = edit(with_wrist, trial_limit_s=0.4, held_out=[])
    assert cli("train", study.root, "--name", "both", "--steps", 10, *kind).status == 0
    policy = load_policy(study.paths.checkpoint("both"))
    assert policy.manifest.images == BOTH
    seen, _ = next(aligned_steps(study.store.demos()[0], 10, 64, policy.manifest.resize))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("zlib.crc32", lambda _: 0)  # π0 seeds its noise from the images.
        actions = policy.infer(seen)
        assert np.array_equal(policy.infer(seen), actions)
        for slot, image in seen.images.items():
            blanked = policy.infer(replace(seen, images=seen.images | {slot: 0 * image}))
            assert np.abs(blanked - actions).max() > 1e-4
    with serving(policy) as url, closing(RemotePolicy(url)) as client:
        evaluate_in_process(study, rig_of(study), both=client)
    assert [list(each.info.image_slots) for each in study.store.trials()] == [["main", "wrist"]] * 2
    edit(study, images={})
    refused = cli("evaluate", study.root, "--rig", "sim", "--policy", "both")
    assert (refused.status, "add wrist to `images`" in refused.err) == (2, True)


@pytest.mark.parametrize("masked", [1, 2])
def test_leaving_an_image_out_equals_masking_it(masked):
    torch.manual_seed(0)
    network, noise = networks.tiny_network(8).eval(), torch.randn(1, 8, 8)
    images = np.random.default_rng(0).integers(0, 256, (1, 3, 64, 64, 3), np.uint8)
    ours = networks.inputs_for(network, np.delete(images, masked, axis=1), np.ones((1, 7)), [[1, 5]])
    three = networks.inputs_for(network, images, np.ones((1, 7)), [[1, 5]])
    three["pixel_attention_mask"][0, masked] = False
    three |= {key: ours[key] for key in ("input_ids", "attention_mask")}
    expected = network.sample_actions(noise=noise, **three).numpy()
    assert network.sample_actions(noise=noise, **ours).numpy() == pytest.approx(expected, abs=1e-5)


def test_training_refuses_four_images_for_pi0_and_demos_whose_slots_differ(cli, with_wrist):
    first, second = with_wrist.store.demos()
    lacking = replace(second, info=second.info.with_image_slots({"main": "right"}))
    with pytest.raises(InputError, match=r"has the images main, wrist, and .* has main;"):
        trainable(with_wrist.store, "new", [first, lacking])
    edit(with_wrist, images={"main": "{viewpoint}", "a": "left", "b": "right", "c": "hand"})
    refused = cli("train", with_wrist.root, "--name", "x", "--policy", "pi0")
    assert (refused.status, "three images at most" in refused.err) == (2, True)


def test_python_gets_every_slot_and_follows_the_studys_images(with_wrist):
    study = api.open_study(with_wrist.root)
    step, item = next(study.episodes[0].steps()), study.dataset()[0]
    demo = with_wrist.store.demos()[0]
    for slot, camera in {"main": "left", "wrist": "hand"}.items():
        assert np.array_equal(step.images[slot], demo.image(camera))
        assert (255 * item["images"][slot]).permute(1, 2, 0).numpy() == pytest.approx(step.images[slot])
    assert (step.image is step.images["main"], item["image"] is item["images"]["main"]) == (True, True)
    assert list(next(study.episodes[0].steps(camera="right")).images) == ["right"]
    edit(with_wrist, images={"close": "hand", "far": "{viewpoint}"})
    episode = api.open_study(with_wrist.root).episodes[0]
    assert (episode.camera, list(next(episode.steps()).images)) == ("hand", ["close", "far"])


def test_a_python_policy_gets_every_image_of_its_manifest(cli, with_wrist):
    class Theirs:
        def infer(self, obs):
            keys.add(tuple(obs))
            return {"actions": np.tile(HOME, (16, 1))}

    keys, path = set(), with_wrist.root / "manifest.json"
    path.write_bytes(manifest_for(with_wrist, images=BOTH).to_json())
    with api.serve(Theirs(), path) as url:
        edit(with_wrist, images={"main": "{viewpoint}", "wrist": "hand", "side": "right"})
        told = cli("serve", url, "--check", with_wrist.root).err
    assert (keys, told.count("does not see the camera right")) == (
        {(*BOTH, "observation/state", "prompt")},
        1,
    )


@pytest.fixture
def released(tmp_path):
    """A released study that has since gained a slot, and whose first slot is not called `main`."""
    study = Study.open(shutil.copytree(FIXTURE, tmp_path / "study"))
    shutil.copytree(FIXTURE.with_name("pi0-v1"), study.paths.checkpoint("pi"))
    return edit(study, images={"scene": "{viewpoint}", "side": "left"})


@pytest.mark.parametrize("name", ["tiny", "pi"])
def test_released_checkpoints_give_the_same_actions_in_a_study_with_more_slots(released, name):
    policy = load_policy(released.paths.checkpoint(name))
    after, before = (
        evaluate_open_loop(policy, each.store.demos()[1:], ignore)
        for each in (released, edit(released, images={}))
    )
    assert np.array_equal(after.errors, before.errors)


def test_a_one_image_openpi_server_is_sent_what_it_always_was(released):
    def converse(connection):  # It has only openpi's own codec.
        connection.send(msgpack_numpy.packb({}))
        for message in connection:
            keys.add(tuple(msgpack_numpy.unpackb(message)))
            connection.send(msgpack_numpy.packb({"actions": np.tile(HOME, (16, 1))}))

    keys = set()
    shutil.rmtree(released.paths.trials)  # They were run with smaller cameras.
    written = (
        '{"format_version": 1, "id": "x", "rate_hz": 5, "image_size": 64, "replan_steps": 5, "cells": []}'
    )
    with serve(converse, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"ws://127.0.0.1:{server.socket.getsockname()[1]}"
        with closing(RemotePolicy(url, parse_manifest(written, "manifest.json"))) as client:
            evaluate_in_process(released, theirs=client)
    assert keys == {("observation/image", "observation/state", "prompt")}
    assert sum(each.info.trial.policy == "theirs" for each in released.store.trials()) == 4


def test_a_slot_whose_camera_changed_since_training_gets_a_caution():
    manifest = manifest_for(cameras={"main": "scene"})
    assert manifest.unseen_caution({"main": "scene"}, "It") is None
    assert "trained with the camera scene as its image main" in manifest.unseen_caution(
        {"main": "wrist"}, "It"
    )

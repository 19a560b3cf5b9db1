"""Policies on their own terms: rate, image sizes, key names, units, history, resets and warm-up."""

import http.server
import socket
import threading
import time
from contextlib import closing, contextmanager

import numpy as np
import pytest
from helpers import StillPolicy, evaluate_in_process, manifest_for, obedient_and_contrary, small_study
from hypothesis import given
from hypothesis import strategies as st
from openpi_client import msgpack_numpy
from standard_arm import HOME
from websockets.sync.server import serve

from robot_stack import api
from robot_stack.analysis.metrics.assessment import Assessment
from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.core.images import encode_jpeg
from robot_stack.datasets.conventions import Conventions
from robot_stack.datasets.manifest import parse_manifest
from robot_stack.datasets.observations import Observation, blank_observation
from robot_stack.policies.serving import warm_up, wire
from robot_stack.policies.serving.client import RemotePolicy
from robot_stack.policies.serving.server import serving
from robot_stack.robot.messages import Frame, JointSample, Readings
from robot_stack.runtime.sessions.recent_readings import RecentReadings

FOREIGN = {
    "rate_hz": 30,
    "image_size": [48, 64],
    "keys": {"observation/image": ["images", "top"], "observation/state": "qpos", "actions": "action"},
    "conventions": {
        "joint_unit": "deg",
        "gripper_scale": {"closed": 1, "open": 0},
        "colour": "bgr",
        "image_layout": "chw",
    },
}


@contextmanager
def stock_server(answer):
    """Like openpi's: it announces nothing, and uses openpi's own codec."""

    def converse(connection):
        connection.send(msgpack_numpy.packb({}))
        for payload in connection:
            connection.send(msgpack_numpy.packb(answer(msgpack_numpy.unpackb(payload))))

    with serve(converse, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"


@given(
    st.sampled_from(["rad", "deg"]),
    st.sampled_from([{}, {"gripper_unit": "mm"}, {"gripper_scale": {"closed": 100, "open": -3}}]),
    st.lists(st.floats(-3, 3), min_size=7, max_size=7),
)
def test_converting_there_and_back_changes_nothing(unit, gripper, joints):
    conventions = Conventions(joint_unit=unit, **gripper)
    assert conventions.from_policy(conventions.to_policy(np.array(joints))) == pytest.approx(joints)


@pytest.mark.heavy
def test_a_policy_with_other_terms_moves_the_arm_alike_and_is_paired(tmp_path):
    study = small_study(tmp_path / "study", trial_limit_s=8, suites=["held_out"])
    plain, requests = obedient_and_contrary(study)[0], []

    def foreign(request):
        requests.append(request)
        chunk = plain.infer(Observation({}, HOME, request["prompt"]))
        fine = np.column_stack([np.interp(np.arange(178) / 3, np.arange(60), each) for each in chunk.T])
        return {"action": np.column_stack([np.degrees(fine[:, :6]), 1 - fine[:, 6] / 0.07])}

    manifest = manifest_for(study, id="foreign", replan_steps=3000, **FOREIGN)
    with stock_server(foreign) as url, closing(RemotePolicy(url, manifest)) as client:
        evaluate_in_process(study, plain=plain, foreign=client)

    assert [sorted(each) for each in requests] == [["images", "prompt", "qpos"]] * 2
    assert requests[0]["qpos"] == pytest.approx([*np.degrees(HOME[:6]), 0], abs=0.5)
    blue, _, red = requests[0]["images"]["top"].reshape(3, 48 * 64).mean(axis=1)
    assert red > blue + 10  # The table is the colour of wood.
    assessment = Assessment.of_study(study)
    for one, other in zip(*assessment.trials.values(), strict=True):
        assert one.episode.commands().values == pytest.approx(other.episode.commands().values, abs=1e-6)
    assert [each.ood.success for each in assessment.policies.values()] == [1, 1]
    assert (assessment.comparisons[0].pairs, assessment.caveats) == (2, [])


def test_a_function_gets_its_own_keys_and_its_history_and_a_reset_comes_first():
    calls = []

    class Mine:
        def reset(self):
            calls.append("reset")

        def __call__(self, request):
            calls.append([each["images"]["top"].shape for each in (*request[wire.HISTORY_KEY], request)])
            return {"action": [request["qpos"].tolist()] * 4}

    manifest = {"id": "mine", "replan_steps": 2, "cells": [], "history": 2, **FOREIGN}
    with api.serve(Mine(), manifest) as url, closing(RemotePolicy(url)) as client:
        observation = blank_observation(client.manifest, HOME, "stay")
        client.reset()
        chunks = [client.infer(observation) for _ in range(2)]
    assert calls == ["reset", [(3, 48, 64)] * 2, [(3, 48, 64)] * 2]
    assert client.manifest.conventions.from_policy(chunks[0][0]) == pytest.approx(HOME, abs=1e-6)


def test_the_history_is_spaced_at_the_policys_rate_and_starts_with_repeats():
    recent = RecentReadings(manifest_for(history=3, rate_hz=10), {"main": "left"})

    def shown_after(ticks):
        for tick in ticks:
            frame = Frame(tick * 2 * 10**7, tick, encode_jpeg(np.full((32, 32, 3), tick * 4, np.uint8)))
            recent.add(Readings(0, [JointSample(frame.stamp_ns, np.full(7, tick))], [], {"left": [frame]}))
        now = recent.observation("stay")
        return [(each.state[0], round(each.images["main"].mean() / 4)) for each in (*now.history, now)]

    assert shown_after([1]) == [(1, 1)] * 3
    assert shown_after(range(2, 41)) == [(30, 30), (35, 35), (40, 40)]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"keys": {"state": "qpos"}}, "unknown key 'state'"),
        ({"keys": {"prompt": ["observation/state", "text"]}}, "in one place"),
        ({"image_size": {"observation/wrist_image": 64}}, "one entry for each of observation/image"),
        ({"conventions": {"gripper_scale": {"closed": 1, "open": 1}}}, "one value for closed and open"),
        ({"conventions": {"gripper_unit": "mm", "gripper_scale": {"closed": 0, "open": 1}}}, "only one"),
    ],
)
def test_a_manifest_that_contradicts_itself_is_refused(changes, expected):
    with pytest.raises(InputError, match=expected):
        api.serve(print, manifest_for().model_dump() | changes)


def test_a_manifest_that_uses_no_later_key_is_written_as_the_first_release_reads_it():
    assert not any(key in manifest_for().to_json() for key in (b"keys", b"history", b"scale", b"layout"))
    foreign = manifest_for(history=2, **FOREIGN)
    assert parse_manifest(foreign.to_json(), "m.json") == foreign


def test_a_slow_first_call_is_a_warm_up_with_progress(monkeypatch):
    monkeypatch.setattr(warm_up, "_REPORT_EVERY_S", 0.05)
    said = []

    def compiling(request):
        time.sleep(1.2)
        return {"actions": np.tile([0, 450, -40, 0, 60, 0, 1.0], (1, 1))}

    with stock_server(compiling) as url, closing(RemotePolicy(url, manifest_for(), timeout_s=1)) as client:
        warm_up.warm_up(client, "slow", "stay", 0.1, lambda progress: said.append(progress.message))
    assert said[0].startswith("Warming up slow: ")
    cautions = " ".join(each for each in said if each.startswith("Caution"))
    assert all(words in cautions for words in ("450 rad", "gripper_scale", "over before they arrive"))


def test_another_program_on_the_port_is_named_as_such():
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(RobotStackError, match=r"Something answers at .* but is no policy server"):
            RemotePolicy(f"ws://127.0.0.1:{server.server_port}")


@pytest.mark.parametrize(
    ("greeting", "expected"), [(b"SSH-2.0-made-up\r\n", "is no policy server"), (b"", "does not answer")]
)
def test_a_program_that_is_not_http_and_a_tunnel_to_nothing_are_told_apart(greeting, expected):
    def answer():
        with listener.accept()[0] as connection:
            connection.recv(4096)
            connection.sendall(greeting)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, daemon=True).start()
        with pytest.raises(RobotStackError, match=expected):
            RemotePolicy(f"ws://127.0.0.1:{listener.getsockname()[1]}")


def test_a_reply_or_a_request_over_the_size_limit_is_named_and_not_sent_again(monkeypatch):
    monkeypatch.setattr(wire, "MAX_MESSAGE_BYTES", 2**20)
    policy = StillPolicy()
    policy.infer = lambda observation: policy.shown.append(observation) or np.zeros((2**16, 7))
    with serving(policy) as url:
        with (
            closing(RemotePolicy(url)) as client,
            pytest.raises(RobotStackError, match="reply over the limit"),
        ):
            client.infer(blank_observation(policy.manifest, HOME, "stay"))
        with (
            closing(RemotePolicy(url)) as client,
            pytest.raises(RobotStackError, match="request as too large"),
        ):
            client.infer(blank_observation(manifest_for(image_size=600), HOME, "stay"))
    assert len(policy.shown) == 1

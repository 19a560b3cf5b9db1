import http.client
import re
import threading
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from helpers import ROOT, StillPolicy, manifest_for
from standard_arm import HOME
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect
from websockets.sync.server import serve

from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.datasets.manifest import parse_manifest
from robot_stack.datasets.observations import Observation
from robot_stack.policies.execution import ChunkExecutor
from robot_stack.policies.serving import wire
from robot_stack.policies.serving.client import RemotePolicy
from robot_stack.policies.serving.server import serving

OBSERVATION = Observation({"main": np.zeros((32, 32, 3), np.uint8)}, HOME, "stay")
REQUEST = wire.observation_to_request(OBSERVATION, manifest_for())


@contextmanager
def foreign_server(reply):
    """Speaks the protocol, sends no manifest, and always gives the same reply."""

    def converse(connection):
        connection.send(wire.pack({}))
        for _ in connection:
            connection.send(reply)

    with serve(converse, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"


def test_the_server_speaks_first_and_times_its_replies():
    with serving(StillPolicy()) as url, connect(url, proxy=None) as connection:
        assert wire.unpack(connection.recv(10))[wire.MANIFEST_KEY]["id"] == "made-up"
        for keys in ({"infer_ms"}, {"infer_ms", "prev_total_ms"}):
            connection.send(wire.pack(REQUEST))
            reply = wire.unpack(connection.recv(10))
            assert (reply["actions"].shape, reply["server_timing"].keys()) == ((16, 7), keys)


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        (wire.pack({}), "observation/image"),
        (wire.pack(REQUEST | {"observation/image": np.zeros((3, 32, 32), np.uint8)}), "(height, width, 3)"),
        (wire.pack(REQUEST | {wire.STATE_KEY: np.full(7, np.nan)}), "7 finite"),
        (wire.pack(REQUEST | {wire.TAIL_KEY: np.zeros((5, 32))}), "shape (steps, 7)"),
        (b"\xc1", "msgpack"),
        ("hello", "text frame"),
    ],
    ids=["empty", "channels first", "nan", "tail", "garbage", "text"],
)
def test_a_bad_request_gets_text_and_code_1011_and_the_server_lives(payload, expected):
    with serving(StillPolicy()) as url, connect(url, proxy=None) as connection:
        connection.recv(10)
        connection.send(payload)
        assert expected in connection.recv(10)
        with pytest.raises(ConnectionClosedError, match="1011"):
            connection.recv(10)
        with closing(RemotePolicy(url)) as client:
            assert client.infer(OBSERVATION)[0] == pytest.approx(HOME)


@pytest.mark.e2e
def test_a_stuck_policy_times_the_client_out_and_leaves_the_health_check_alive():
    release, policy = threading.Event(), StillPolicy()
    policy.infer = lambda observation: release.wait(30) and np.zeros((1, 7))
    with serving(policy) as url, closing(RemotePolicy(url, timeout_s=1.5)) as client:
        with pytest.raises(RobotStackError, match=r"did not answer within 1\.5 s"):
            client.infer(OBSERVATION)
        with closing(http.client.HTTPConnection(url.removeprefix("ws://"), timeout=10)) as probe:
            probe.request("GET", "/healthz")
            assert probe.getresponse().read() == b"OK\n"
        release.set()


def test_the_manifests_columns_decide_the_width_of_states_and_actions():
    policy = StillPolicy(conventions={"columns": ("gripper", "lift", "turn")})
    policy.infer = lambda observation: observation.state + np.arange(4.0)[:, None]
    observation = replace(OBSERVATION, state=np.zeros(3))
    with serving(policy) as url, closing(RemotePolicy(url)) as client:
        worker = Mock()
        worker.submit.return_value = reply = Future()
        reply.set_result(client.infer(observation))
        executor = ChunkExecutor(client, 0, worker)
        executor.action(0, lambda: observation)
        assert executor.action(13 * 10**7, lambda: observation) == pytest.approx([1, 1.3, 1.3])
        with pytest.raises(RobotStackError, match="3 finite numbers"):
            client.infer(OBSERVATION)


def test_a_web_page_cannot_connect():
    with serving(StillPolicy()) as url, pytest.raises(InvalidStatus, match="403"):
        connect(url, proxy=None, origin="http://page.invalid").__enter__()


@pytest.mark.e2e
def test_a_port_in_use_and_a_server_that_is_gone_are_explained():
    with serving(StillPolicy()) as url:
        client = RemotePolicy(url, timeout_s=1)
        with pytest.raises(RobotStackError, match="--port"):
            serving(StillPolicy(), port=int(url.rpartition(":")[2])).__enter__()
    with closing(client), pytest.raises(RobotStackError, match="does not answer"):
        client.infer(OBSERVATION)
    with pytest.raises(RobotStackError, match="robot-stack serve"):
        RemotePolicy(url)


@pytest.mark.e2e
def test_a_lost_connection_is_made_again_but_only_to_the_same_checkpoint():
    with serving(StillPolicy()) as url:
        client, port = RemotePolicy(url), int(url.rpartition(":")[2])
    with closing(client):
        with serving(StillPolicy(), port=port):
            assert client.infer(OBSERVATION)[0] == pytest.approx(HOME)
        with (
            serving(StillPolicy(id="other"), port=port),
            pytest.raises(RobotStackError, match="another checkpoint"),
        ):
            client.infer(OBSERVATION)


@pytest.mark.e2e
def test_a_late_reply_never_passes_for_the_next_one():
    release, policy, calls = threading.Event(), StillPolicy(), iter(range(2))
    policy.infer = lambda observation: release.wait(30) and np.full((1, 7), next(calls))
    with serving(policy) as url, closing(RemotePolicy(url, timeout_s=1.5)) as client:
        with pytest.raises(RobotStackError, match="did not answer"):
            client.infer(OBSERVATION)
        release.set()
        assert client.infer(OBSERVATION)[0, 0] == 1


def test_an_api_key_is_checked_and_an_oversized_message_is_refused(monkeypatch):
    with serving(StillPolicy(), api_key="secret") as url:
        for wrong in ("", "secre"):
            monkeypatch.setenv(wire.API_KEY_VARIABLE, wrong)
            with pytest.raises(RobotStackError, match="needs its API key"):
                RemotePolicy(url)
        monkeypatch.setenv(wire.API_KEY_VARIABLE, "secret")
        with closing(RemotePolicy(url)) as client:
            assert client.infer(OBSERVATION).shape == (16, 7)
    monkeypatch.setattr(wire, "MAX_MESSAGE_BYTES", 1000)
    with serving(StillPolicy()) as url, connect(url, proxy=None) as connection:
        connection.recv(10)
        connection.send(wire.pack(REQUEST))
        with pytest.raises(ConnectionClosedError, match="1009"):
            connection.recv(10)


@pytest.mark.parametrize("offered", [True, False])
def test_the_tail_goes_only_to_a_server_that_offers_real_time_chunking(offered):
    policy = StillPolicy()
    policy.offers_rtc = offered
    with serving(policy) as url, closing(RemotePolicy(url)) as client:
        executor = ChunkExecutor(client, 150 * 10**6)
        for step in range(7):
            executor.action(step * 10**8, lambda: OBSERVATION)
    first, second = policy.shown
    assert (first.tail, executor.delays_ns) == (None, [2 * 10**8] * 2)
    assert (len(second.tail), second.delay_steps) == (12, 3) if offered else second.tail is None


def test_a_manifest_is_needed_once_and_must_agree():
    with foreign_server(b"") as url, pytest.raises(InputError, match="--manifest"):
        RemotePolicy(url)
    with serving(StillPolicy()) as url, pytest.raises(InputError, match="another checkpoint"):
        RemotePolicy(url, manifest_for(id="other"))


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (wire.pack({"actions": np.zeros((50, 32))}), r"shape \(50, 32\)"),
        (wire.pack({"actions": np.full((5, 7), np.inf)}), "not finite"),
        (wire.pack({"action": 1}), "no array"),
        ("Traceback (most recent call last):\nKeyError: 'image'\n", "KeyError: 'image'"),
    ],
    ids=["padded", "infinite", "missing", "traceback"],
)
def test_bad_actions_never_leave_the_client(reply, expected):
    with (
        foreign_server(reply) as url,
        closing(RemotePolicy(url, manifest_for())) as client,
        pytest.raises(RobotStackError, match=expected),
    ):
        client.infer(OBSERVATION)


@pytest.mark.parametrize(
    ("delay_ms", "horizon", "expected"),
    [
        (0, 16, [0, 1, 2, 3, 100, 101, 102, 103, 200]),
        (150, 16, [None, None, 2, 3, 4, 5, 102, 103, 104]),
        (150, 5, [None, None, 2, 3, 4, None, 102, 103, 104]),
    ],
)
def test_the_steps_that_pass_during_inference_are_dropped(delay_ms, horizon, expected):
    policy, calls = StillPolicy(), iter(range(0, 1000, 100))
    policy.infer = lambda observation: next(calls) + np.arange(horizon)[:, None] * np.ones(7)
    executor = ChunkExecutor(policy, delay_ms * 10**6)
    targets = [executor.action(step * 10**8, lambda: OBSERVATION) for step in range(9)]
    assert [None if each is None else each[0] for each in targets] == expected


def test_in_real_time_a_hold_drops_no_step():
    policy, worker, replies = StillPolicy(), Mock(), [Future(), Future()]
    worker.submit.side_effect = replies
    executor = ChunkExecutor(policy, 0, worker)

    def at(tenths):
        target = executor.action(tenths * 10**8, lambda: OBSERVATION)
        return None if target is None else target[0]

    assert [at(0), at(19)] == [None, None]
    replies[0].set_result(np.arange(8.0)[:, None] * np.ones(7))
    assert [at(20), at(24), at(27), at(40)] == [0, 4, 7, None]
    replies[1].set_result(np.arange(100.0, 116)[:, None] * np.ones(7))
    assert at(50) == 103  # It was asked for at 24, and the arm moved until 27.


@pytest.mark.e2e
def test_a_server_that_stops_reading_does_not_block_the_client_for_ever():
    release = threading.Event()

    def deaf(connection):
        connection.send(wire.pack({}))
        with connection.recv_flow_control:
            release.wait(60)

    with serve(deaf, "127.0.0.1", 0, max_size=None, close_timeout=0.1) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"ws://127.0.0.1:{server.socket.getsockname()[1]}"
        with (
            closing(RemotePolicy(url, manifest_for(), timeout_s=0.5)) as client,
            pytest.raises(RobotStackError),
        ):
            client.infer(Observation({"main": np.zeros((3000, 3000, 3), np.uint8)}, HOME, "stay"))
        release.set()


def test_the_documented_manifest_reads_and_a_misspelt_key_does_not():
    text = re.search(r"```json\n(.*?)```", (ROOT / "docs/reference/manifest.md").read_text(), re.DOTALL)[1]
    assert parse_manifest(text, "m.json").image_shape("wrist") == (224, 224)
    with pytest.raises(InputError, match="did you mean 'actions'"):
        parse_manifest(text.replace('"joint_unit"', '"action"'), "m.json")

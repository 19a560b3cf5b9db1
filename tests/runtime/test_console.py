"""The console on a study with no robot: who may use it, and what it shows."""

import http.client
import http.server
import json
import re
import socket
import threading
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from browser import chromium, click, console, sees, tab
from helpers import ROOT, collect_in_process, edit, replace_text, small_study
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from robot_stack.core import extras
from robot_stack.core.errors import InputError, RobotStackError
from robot_stack.datasets import log
from robot_stack.datasets.study import Study
from robot_stack.runtime.console.auth import MAX_MESSAGE_BYTES
from robot_stack.runtime.console.listen import TOKEN_VARIABLE, listen, token_for
from robot_stack.runtime.console.messages import without_flags
from robot_stack.runtime.launch.planning import plan_console

MARKUP = "<img src=x onerror=\"document.title='hit'\"><b>"
JSON = {"Content-Type": "application/json"}


def ask(url, path, body=None, **headers):
    """Sends the path as it is written."""
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=30)) as connection:
        headers = (JSON if body is not None else {}) | {
            name.replace("_", "-"): text for name, text in headers.items()
        }
        connection.request(
            "GET" if body is None else "POST", path, None if body is None else json.dumps(body), headers
        )
        answer = connection.getresponse()
        answer.text = answer.read().decode(errors="replace")
        return answer


def opens_socket(url, host=None, **options):
    address = urlsplit(url)
    try:
        with (
            socket.create_connection((address.hostname, address.port), 30) as connection,
            connect(f"ws://{host or address.netloc}/_api/live", sock=connection, **options),
        ):
            return True
    except InvalidStatus:
        return False


def test_other_origins_and_other_names_are_refused(trained):
    body = {"ids": [trained.store.kept()[0].id]}
    with console(trained) as url:
        port = urlsplit(url).port
        for origin in ("http://elsewhere.example", "null", f"http://127.0.0.1:{port + 1}", f"{url}.example"):
            assert ask(url, "/_api/reject", body, Origin=origin).status == 403
            assert not opens_socket(url, origin=origin)
        for host in (f"elsewhere.example:{port}", "127.0.0.1.example", "x@localhost", "["):
            assert ask(url, "/", Host=host).status == 403
            assert ask(url, "/_api/reject", body, Host=host, Origin=f"http://{host}").status == 403
        assert not opens_socket(url, "elsewhere.example", origin="http://elsewhere.example")
        assert ask(url, "/_api/episodes", Sec_Fetch_Site="same-site").status == 403
        assert ask(url, "/_api/reject", body, Content_Type="text/plain").status == 415
        assert ask(url, "/_api/reject", body, Content_Length=str(MAX_MESSAGE_BYTES + 1)).status == 413
        assert len(trained.store.kept()) == 4
        assert opens_socket(url, origin=url)
        assert ask(url, "/", Host="localhost:9000").status == 200
        assert ask(url, "/_api/reject", body, Origin=url).status == 200
    assert len(trained.store.kept()) == 3


def test_a_token_is_needed_beyond_this_machine(study, monkeypatch):
    assert (token_for("127.0.0.1"), token_for("::1")) == (None, None)
    assert len({token_for("0.0.0.0"), token_for("0.0.0.0"), token_for("192.0.2.1"), None}) == 4
    monkeypatch.setenv(TOKEN_VARIABLE, "short")
    with pytest.raises(InputError, match="too weak"):
        token_for("0.0.0.0")
    monkeypatch.setenv(TOKEN_VARIABLE, token := "made-up-for-this-test")
    with console(study) as url:
        for path in (
            "/",
            "/main.js",
            "/_api/episodes",
            "/?token=wrong",
            "/?token=%C3%A9",
            f"/_api/episodes?token={token}",
        ):
            assert ask(url, path).status == 401
        assert ask(url, "/_api/undo", {"change": "x"}).status == 401
        assert not opens_socket(url, origin=url)
        cookie, *flags = ask(url, f"/?token={token}").headers["Set-Cookie"].split("; ")
        assert "HttpOnly" in flags
        assert ask(url, "/_api/episodes", Cookie=cookie, Host="lab-pc:8765").status == 200
        assert opens_socket(url, origin=url, additional_headers={"Cookie": cookie})
        assert not opens_socket(url, origin="http://elsewhere.example", additional_headers={"Cookie": cookie})


def test_no_request_reaches_a_file_and_bad_ones_are_explained(trained, tmp_path):
    entry = trained.store.kept()[0]
    (outside := tmp_path / "outside.h5").write_bytes(entry.path.read_bytes())
    (tmp_path / "0001.jpg").write_text("private")
    with console(trained) as url:
        for path in (
            "/../app.py",
            "/%2e%2e/app.py",
            f"/{outside}",
            "/_api/episodes/../../../outside.h5",
            "/_api/episodes/..%2F..%2Foutside.h5",
            "/_api/episodes/outside",
            "/_api/reference?camera=../..",
            f"/_api/episodes/{entry.id}/frame?camera=../state&row=0",
            f"/_api/episodes/{entry.id}/frame?camera=left&row=-1",
            f"/_api/trials/{entry.id}/views",
            "/_api/bridge?budget=1000000000",
        ):
            assert ask(url, path).status in (400, 404), path
        assert "no episode" in ask(url, "/_api/reject", {"ids": [str(outside)]}).text
        assert (
            "unknown object value"
            in ask(url, "/_api/retag", {"ids": [entry.id], "tags": {"object": "cup"}}).text
        )
        assert "no longer" in ask(url, "/_api/undo", {"change": "x"}).text
        proposal = json.loads(ask(url, "/_api/bridge?budget=6").text) | {"budget": 6}
        assert [ask(url, "/_api/bridge", proposal).status for _ in range(2)] == [200, 409]
        entry.path.write_bytes(b"cut")
        assert "is damaged" in json.loads(ask(url, "/_api/episodes").text)["problems"][0]
    assert (trained.log.bridges().total(), trained.log.decisions().in_force) == (6, [])


def test_the_address_is_checked_before_a_run_starts(cli, study, monkeypatch):
    with closing(listen("localhost", 0)) as listening:
        for command in (("console",), ("collect", "--rig", "sim")):
            result = cli(*command, study.root, "--port", listening.port)
            assert (result.status, "already in use" in result.err) == (2, True)
        monkeypatch.setattr("robot_stack.runtime.console.listen.DEFAULT_PORT", listening.port)
        with closing(listen("localhost", None)) as other:
            assert other.port != listening.port
    assert "give an IP address" in cli("console", study.root, "--host", "lab pc").err
    assert "switched off" in cli("collect", study.root, "--rig", "sim", "--no-console", "--port", 1).err
    monkeypatch.setattr(extras, "installed", lambda extra: False)
    assert plan_console(None, None) is None
    with pytest.raises(RobotStackError, match=r"\[console\]"):
        plan_console(None, 0)


def test_the_page_has_no_way_to_turn_text_into_markup_or_to_reach_another_host():
    for path in (ROOT / "robot_stack/runtime/console/static").iterdir():
        text = path.read_text().replace("http://www.w3.org/2000/svg", "")
        assert [word for word in ("innerHTML", "insertAdjacentHTML", "://") if word in text] == [], path


@pytest.mark.e2e
def test_review_in_the_browser_with_hostile_text_and_a_hostile_site(tmp_path):
    study = small_study(tmp_path / "s")
    replace_text(study, "snack_bag", json.dumps(MARKUP))
    study = edit(Study.open(study.root), instruction="<script>alert(1)</script> {object}")
    collect_in_process(study, 3)
    study = edit(study, takes={"min_brightness": 0.99})
    first, *_ = entries = study.store.kept()
    study.log.append(log.Rejected(episodes=(first.id,), reason=MARKUP))
    other_site = http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler)
    threading.Thread(target=other_site.handle_request, daemon=True).start()
    with console(study) as url, chromium() as window, closing(other_site.socket):
        page = tab(window, url)
        sees(page, f"Rejected: {MARKUP}")
        sees(page, "was dark")
        hostile = next(entry for entry in entries if entry.tags["object"] == MARKUP)
        click(page, f"Play {hostile.name}")
        assert page.get_by_label("instruction").input_value().startswith("<script>")
        page.locator(".traces svg").first.click()
        expect(page.locator(".transport output")).to_have_text(re.compile(r"2\.[45] / 4\.9 s"))
        assert page.evaluate("[...document.querySelectorAll('canvas')].map(each => each.dataset.row)") == [
            "24",
            "24",
        ]
        click(page, "Close")
        for box in page.locator(".episode.kept input").all():
            box.check()
        click(page, "✕ Reject")
        sees(page, "Rejected 2 episodes", "#toast")
        assert study.store.kept() == []
        click(page, "Undo the rejection of 2")
        sees(page, "Not counted 1")
        page.get_by_role("link", name="Audit").click()
        sees(page, MARKUP, ".coverage")
        assert (page.locator("main :is(img, b, script)").count(), page.title()) == (0, "s · robot-stack")

        attempts = tab(window, f"http://127.0.0.1:{other_site.server_port}").evaluate(
            """async ([url, id]) => {
                const body = JSON.stringify({ids: [id]});
                await fetch(`${url}/_api/reject`, {method: "POST", mode: "no-cors", body}).catch(() => {});
                const connection = new WebSocket(`${url.replace("http", "ws")}/_api/live`);
                const image = new Image();
                image.src = `${url}/_api/episodes/${id}/thumbnails?camera=left`;
                const outcome = (each) => new Promise((done) => {
                    each.onopen = each.onload = each.onerror = (event) => done(event.type);
                });
                return Promise.all([connection, image].map(outcome));
            }""",
            [url, hostile.id],
        )
        assert (attempts, len(study.store.kept())) == (["error", "error"], 2)


def test_the_review_screen_shows_a_trimmed_demo(cli, trained):
    cli("episodes", "trim", trained.root, 0, "--start", 1, "--end", 3)
    path = f"/_api/episodes/{trained.store.kept()[0].id}"
    with console(trained) as url:
        shown = json.loads(ask(url, path).text)
        assert ask(url, f"{path}/thumbnails?camera={shown['camera']}").status == 200
    assert (shown["durationS"], shown["states"]["timesS"][-1]) == (2, 2)
    assert shown["frames"][0]["timesS"][0] == pytest.approx(-1, abs=0.11)


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("bridge?budget=2.5", None, "The budget must be a whole number."),
        ("bridge?budget=20000", None, "The budget must be at most 10,000."),
        ("reject", {"ids": []}, "Nothing was chosen, so nothing was changed."),
        ("reject", [], "The console cannot use this request; reload the page."),
    ],
)
def test_a_refused_request_is_explained_in_plain_words(study, path, body, message):
    with console(study) as url:
        assert json.loads(ask(url, f"/_api/{path}", body).text) == {"error": message}


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("--tag: a value is too long; shorten it.", "A value is too long; shorten it."),
        ("--rater 'x' cannot name a rater; give another.", "'x' cannot name a rater; give another."),
        ("It is off the table; check it. With --at, x comes first.", "It is off the table; check it."),
        ("This changes scores; give --replace to allow it.", "This changes scores."),
        ("It is empty; run `robot-stack init --template custom`.", None),
    ],
)
def test_the_page_is_told_no_flag_outside_a_whole_command(message, shown):
    assert without_flags(message) == (shown or message)

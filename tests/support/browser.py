"""Real Chromium, and a console in this process."""

import shutil
import threading
from contextlib import closing, contextmanager

from playwright.sync_api import expect, sync_playwright

from robot_stack.runtime.console.app import server_of
from robot_stack.runtime.console.listen import LOOPBACK, listen

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
LAPTOP = {"width": 1366, "height": 768}

expect.set_options(timeout=60_000)


@contextmanager
def chromium(viewport=LAPTOP):
    """Gives a window to open tabs in. A script's error in any of them fails the test."""
    errors = []
    with sync_playwright() as playwright:
        window = playwright.chromium.launch(executable_path=BROWSER).new_context(viewport=viewport)
        window.set_default_timeout(60_000)
        window.on("weberror", lambda error: errors.append(f"{error.error}\n{error.error.stack}"))
        try:
            yield window
        finally:
            assert not errors, errors


def tab(window, url):
    page = window.new_page()
    page.goto(url)
    return page


def sees(page, text, where="main"):
    expect(page.locator(where)).to_contain_text(text)


def click(page, name, where="body"):
    page.locator(where).get_by_role("button", name=name).click()


def go(page):
    """Enter, once the page no longer takes it for a pedal's bounce."""
    expect(page.locator(".actions .primary")).to_be_enabled()
    page.wait_for_timeout(750)
    page.keyboard.press("Enter")


def url_of(job):
    return job.says(r"The console is at (\S+)\n")[1]


@contextmanager
def console(study, run_id=None):
    """Gives its address."""
    with closing(listen(LOOPBACK, 0)) as door:
        url, server = f"http://{LOOPBACK}:{door.port}", server_of(door, study.root, run_id)
        thread = threading.Thread(target=server.run, args=([door.listener],), daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join(10)

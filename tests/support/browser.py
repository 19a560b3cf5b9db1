"""Real Chromium, and a console in this process."""

import shutil
import threading
from contextlib import closing, contextmanager

from playwright.sync_api import expect, sync_playwright
from running import wait_for

from robot_stack.runtime.console.app import make_server
from robot_stack.runtime.console.listen import LOOPBACK, listen

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
LAPTOP = {"width": 1366, "height": 768}
_PROMPT_AND_LATE_KEYS = """({
    prompt: [document.querySelector(".banner").dataset.stage, document.querySelector(".question").innerText],
    late: document.body.innerText.split("came late").length,
})"""

expect.set_options(timeout=60_000)


@contextmanager
def chromium(viewport=LAPTOP):
    """Yields a browser context to open tabs in. A script error in any tab fails the test."""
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


def reaches(page, stage):
    expect(page.locator(".banner")).to_have_attribute("data-stage", stage)


def click(page, name, where="body"):
    page.locator(where).get_by_role("button", name=name).click()


def go(page):
    """Presses Enter, after the page's debounce time, and again if a busy machine made the key come late."""

    def shown():
        return page.evaluate(_PROMPT_AND_LATE_KEYS)

    def is_answered():
        expect(page.locator(".actions .primary")).to_be_enabled()
        page.wait_for_timeout(750)
        page.evaluate("document.getElementById('toast').replaceChildren()")
        before = shown()
        page.keyboard.press("Enter")
        return wait_for(lambda: (now := shown()) != before and now, 60)["prompt"] != before["prompt"]

    wait_for(is_answered, 60)


def url_of(job):
    return job.says(r"The console is at (\S+)\n")[1]


@contextmanager
def console(study, run_id=None, port=0):
    """Runs a console for the study in a thread, and yields its URL."""
    with closing(listen(LOOPBACK, port)) as listening:
        url, server = f"http://{LOOPBACK}:{listening.port}", make_server(listening, study.root, run_id)
        thread = threading.Thread(target=server.run, args=([listening.listener],), daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join(10)

"""What the emulated arm's commands lose to a browser, and its trials to other programs, on the same cores.

To measure without real-time priority, run it as a user who may not have that, or as root behind
`setpriv --bounding-set -sys_nice`.
"""

import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import can
import numpy as np
import yaml
from common import CHECKOUT, COMMAND, checkout, emulating_environment, parser_for, write_emulated_rig
from holds import Swing
from playwright.sync_api import sync_playwright

from robot_stack.drivers.piper import ids
from robot_stack.policies.serving.server import serving

TIMEOUT_S = 900


@contextmanager
def command(root, folder, tiny, name, *arguments, **settings):
    """Runs a command of the checkout `root` on a new study. Gives its process, and a wait for its output."""
    options = {"env": emulating_environment(root, folder), "cwd": folder}
    subprocess.run([*COMMAND, "init", "study"], **options, check=True, capture_output=True, timeout=TIMEOUT_S)
    path, output = folder / "study" / "study.yaml", folder / "output.txt"
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | settings, sort_keys=False))
    arguments = [*COMMAND, name, "study", "--rig", write_emulated_rig(folder, tiny), *arguments]

    def says(pattern):
        deadline_s = time.monotonic() + TIMEOUT_S
        while not (found := re.search(pattern, output.read_text())):
            if run.poll() is not None or time.monotonic() > deadline_s:
                sys.exit(output.read_text())
            time.sleep(0.2)
        return found[0]

    with output.open("w") as sink, subprocess.Popen(arguments, stdout=sink, stderr=sink, **options) as run:
        try:
            yield run, says
        finally:
            run.send_signal(signal.SIGINT)


def command_rates(root, folder, browser, seconds, tiny):
    """While the scripted operator records demos, the page is closed and opened in turn."""
    windows = {"closed": [], "open": []}
    with command(root, folder, tiny, "collect", "--auto", "--port", "0") as (run, says):
        url, log = says(r"http://\S+"), folder / "bus.log"
        while run.poll() is None and not (log.exists() and log.stat().st_size):
            time.sleep(0.2)
        for state in ("closed", "open") * (1 if tiny else 3):
            page = browser.new_page()
            if state == "open":
                page.goto(url)
                page.wait_for_selector(".camera", timeout=90_000)
            start_s = time.time()
            time.sleep(seconds)
            if run.poll() is None:
                windows[state].append(start_s)
            page.close()
    stamps_s = np.array(
        [f.timestamp for f in can.CanutilsLogReader(log) if f.arbitration_id == ids.TARGETS[0]]
    )
    counts = {
        state: [np.histogram(stamps_s, start_s + np.arange(seconds + 1))[0] for start_s in starts_s]
        or [np.nan]
        for state, starts_s in windows.items()
    }
    closed, opened = np.mean(counts["closed"]), np.mean(counts["open"])
    print(
        f"  {closed:.1f} setpoints a second, and {opened:.1f} with the page open "
        f"(ratio {opened / closed:.3f}); its worst second had {np.min(counts['open']):.0f}"
    )
    print_stops(folder)


def trials(root, folder, rivals):
    """Runs a suite while `rivals` programs spin, each in a session of its own as in another terminal."""
    policy, settings = Swing(None), {"trials_per_cell": 3, "trial_limit_s": 4}
    with ExitStack() as stack:
        url = stack.enter_context(serving(policy, "127.0.0.1", 0))
        for _ in range(rivals):
            rival = subprocess.Popen([sys.executable, "-c", "while True: pass"], start_new_session=True)
            stack.callback(stack.enter_context(rival).kill)
        run, _ = stack.enter_context(
            command(root, folder, False, "evaluate", "--policy", f"it={url}", **settings)
        )
        run.wait(TIMEOUT_S)
    kept = len(list(folder.glob("study/trials/*.h5")))
    print(f"  beside {rivals} busy programs, {kept} of {4 * settings['trials_per_cell']} trials were kept")
    print_stops(folder)


def print_stops(folder):
    causes = re.findall(
        r"The arm stopped because ([a-z0-9 ]+?)(?: for| \d|[;.])", (folder / "output.txt").read_text()
    )
    print(f"    the arm stopped {len(causes)} times", dict(Counter(causes)) or "", flush=True)


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--rivals", type=int, default=6, help="how many busy programs run beside the trials")
    parser.add_argument("--against", type=checkout, help="another checkout, such as the last release")
    arguments = parser.parse_args()
    tiny = arguments.tiny
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    for root in filter(None, (CHECKOUT, arguments.against)):
        print(root)
        with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
            chromium = playwright.chromium.launch(executable_path=browser)
            command_rates(root, Path(name), chromium, 1 if tiny else 8, tiny)
        if not tiny:
            with tempfile.TemporaryDirectory() as name:
                trials(root, Path(name), arguments.rivals)


if __name__ == "__main__":
    main()

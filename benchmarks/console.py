"""What a browser costs the recorder, and how soon Review shows a large study."""

import re
import shutil
import signal
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
from common import COMMAND, collect_in_process, parser_for
from listing import fill
from long_episode import answer_until, write_rig
from playwright.sync_api import sync_playwright

from robot_stack.datasets.study import Study


@contextmanager
def command(*arguments):
    """Gives the process and its console's address."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | {"text": True, "bufsize": 1}
    with subprocess.Popen([*COMMAND, *arguments, "--port", "0"], **pipes) as run:
        try:
            lines = run.stdout if arguments[0] == "console" else run.stderr
            yield run, next(found[0] for line in lines if (found := re.search(r"http://\S+", line)))
        finally:
            run.send_signal(signal.SIGINT)
            run.communicate(timeout=30)


@contextmanager
def frozen(processes):
    for each in processes:
        each.suspend()
    try:
        yield
    finally:
        for each in processes:
            each.resume()


def children(word):
    return [each for each in psutil.Process().children(recursive=True) if word in " ".join(each.cmdline())]


def recording(folder, browser, seconds, tiny):
    study = Study.create(folder / "recording")
    page = browser.new_page()

    @contextmanager
    def slowed(rate):
        page.context.new_cdp_session(page).send("Emulation.setCPUThrottlingRate", {"rate": rate})
        yield

    conditions = {
        "no page": lambda: frozen([]),
        "a page": lambda: frozen([]),
        "a frozen browser": lambda: frozen(children("chrom")),
        "a frozen console": lambda: frozen(children("robot_stack.runtime.console")),
        "a page slowed 20 times": lambda: slowed(20),
    }
    rig = write_rig(folder, tiny, width=320, height=240, rate_hz=15)  # Drawing is not what is measured.
    with command("collect", study.root, "--rig", rig) as (run, url):
        for name, condition in conditions.items():
            if name == "a page":
                page.goto(url)
                page.wait_for_selector(".camera")
            answer_until(run, "Recording.")
            with condition():
                time.sleep(seconds)
                run.stdin.write("\n")
                answer_until(run, "Kept")
    page.close()
    alone = None
    for name, episode in zip(conditions, study.store.demos(), strict=True):
        found = episode.info.measurements
        rate = sum(each.samples for each in found.cameras.values()) / found.duration_s
        lost, alone = sum(each.lost for each in found.cameras.values()), alone or rate
        print(f"{name:24} {rate:.2f} frames a second, ratio {rate / alone:.3f}, {lost} lost")


def review(folder, browser, counts, settle_s, repeats):
    study = collect_in_process(Study.create(folder / "review"), 1)
    info, have, times = study.store.demos()[0].info, 1, []

    def seconds(url):
        page = browser.new_page()
        start_s = time.monotonic()
        page.goto(url)
        page.wait_for_selector(f"text=All {have}")
        taken_s = time.monotonic() - start_s
        page.close()
        return taken_s

    for count in counts:
        fill(study, info, range(have, count))
        have = count
        shutil.rmtree(study.root / ".cache", ignore_errors=True)
        with command("console", study.root) as (_, url):
            time.sleep(settle_s)
            unindexed_s = seconds(url)
        with command("console", study.root) as (_, url):
            time.sleep(settle_s)
            first_s, *later_s = (seconds(url) for _ in range(1 + repeats))
        times.append(first_s)
        print(
            f"{count:5} episodes: {first_s:.2f} s from a new console, "
            f"then {statistics.median(later_s):.2f} s; {unindexed_s:.2f} s with the index deleted"
        )
    print(f"{counts[1] // counts[0]} times the episodes cost {times[1] / times[0]:.1f} times as much")


def main():
    parser = parser_for(__doc__)
    parser.add_argument("seconds", nargs="?", type=float, default=20, help="the length of each episode")
    arguments = parser.parse_args()
    seconds, sizes = (1, ((2, 4), 0, 1)) if arguments.tiny else (arguments.seconds, ((20, 2000), 3, 5))
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with tempfile.TemporaryDirectory(dir=".") as name, sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=browser)
        recording(Path(name), chromium, seconds, arguments.tiny)
        review(Path(name), chromium, *sizes)


if __name__ == "__main__":
    main()

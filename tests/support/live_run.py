"""A session on the emulated rig and its console, both in this process, for a browser to drive without ROS."""

import queue
import threading
import time
import uuid
from contextlib import ExitStack, closing, contextmanager

from bench import SessionBench
from browser import console
from running import wait_for

from robot_stack.core.clock import HostClock
from robot_stack.core.errors import RobotStackError
from robot_stack.runtime.operator.console_bridge import ConsoleBridge
from robot_stack.runtime.operator.console_socket import ConsoleSocket
from robot_stack.runtime.operator.ending import concluding


class LiveRun:
    """Takes the turns of a session's node in a thread. Time races ahead while the arm is prepared."""

    def __init__(self, rig, begin, run_id, **options):
        self.said, self.error, self.turn_s = [], None, 0.02
        self._bridge = ConsoleBridge(
            ConsoleSocket(run_id), rig, HostClock(0), self._hear, auto=options.get("auto", False)
        )
        self.bench = SessionBench(rig, lambda _: begin(self._bridge.tell), **options)
        self._is_closed, self._keys = False, queue.Queue()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def press(self, key):
        """Presses a key as a pedal would, and returns when the session has had it."""
        self._keys.put(key)
        wait_for(lambda: not self._keys.unfinished_tasks, 60)

    def wait(self):
        """Gives the error that the run ended with, if any."""
        self._thread.join(60)
        assert not self._thread.is_alive()
        return self.error

    def close(self):
        self._is_closed = True
        self.wait()

    def _hear(self, progress):
        self.said.append(progress.message)

    def _run(self):
        bench, bridge = self.bench, self._bridge
        try:
            with bench, closing(bridge), concluding(bench.session, bridge.show_ending):
                while not (bench.ended or self._is_closed):
                    if self._keys.empty():
                        bench.turn(bridge.read(0))
                    else:
                        bench.press(self._keys.get())
                        self._keys.task_done()
                    prompt = bench.sequencer.prompt()
                    bridge.show(bench.session.status, prompt, bench.readings, bench.status)
                    time.sleep(self.turn_s if prompt.keys or prompt.stage == "running" else 0)
        except RobotStackError as error:
            self.error = error


@contextmanager
def live_run(study, rig, begin, **options):
    """Yields the run, with its console's `url`. `close_console` ends that early."""
    run_id = uuid.uuid4().hex
    with ExitStack() as server, closing(LiveRun(rig, begin, run_id, **options)) as run:
        run.url, run.close_console = server.enter_context(console(study, run_id)), server.close
        yield run

"""Runs jobs in this process, in local processes or on a Ray cluster, and returns results in order.

A job is a module-level function. It must be safe to run twice, because Ray retries it if its worker dies.
"""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import TimeoutError as FutureTimeoutError
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

from robot_stack.core import parent_process
from robot_stack.core.errors import InputError, RobotStackError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_MOST_DEFAULT_JOBS = 8
_JOB_TIMEOUT_S = 4 * 3600
_WAITING_PER_WORKER = 4


class Pool(Protocol):
    size: int

    def submit(self, job: Callable[[Any], Any], item: Any) -> Callable[[float], Any]:
        """Starts `job(item)`. Returns a function that takes a timeout in seconds and waits for the result."""

    def close(self) -> None: ...


class Workers:
    """A parallel `map`. Processes start on first use, and are reused until the `with` block ends."""

    def __init__(self, jobs: int = 1, pool: Pool | None = None) -> None:
        self._jobs, self._pool = jobs, pool

    @classmethod
    def of(cls, jobs: int | None, ray_address: str | None, *folders: Path) -> "Workers":
        """The workers that `--jobs` or `--ray` ask for. Every node of a cluster must see `folders`."""
        if ray_address is None:
            return cls(jobs or min(os.cpu_count() or 1, _MOST_DEFAULT_JOBS))
        if jobs is not None:
            raise InputError("--jobs counts local processes, and Ray has its own; leave out one of the two.")
        from robot_stack.core.ray_pool import RayPool

        return cls(pool=RayPool(ray_address, folders))

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *error: object) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.close()

    def map(self, job: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
        """Yields `job(item)` for each item, in order. Only a few items are read ahead of the results."""
        rest = iter(items)
        first = list(itertools.islice(rest, 2))
        if self._pool is None and (self._jobs == 1 or len(first) < 2):
            yield from map(job, itertools.chain(first, rest))
            return
        pool = self._pool = self._pool or _LocalPool(self._jobs)
        waiting: deque[Callable[[float], _Result]] = deque()
        with _explaining_death("run the command again with fewer --jobs"):
            for item in itertools.chain(first, rest):
                waiting.append(pool.submit(job, item))
                if len(waiting) >= _WAITING_PER_WORKER * pool.size:
                    yield _result(waiting.popleft())
            while waiting:
                yield _result(waiting.popleft())

    def start(self, job: Callable[[_Item], _Result], item: _Item) -> Callable[[], _Result]:
        """Starts `job(item)` in a worker, beside this process. Returns a function that waits for it."""
        self._pool = self._pool or _LocalPool(self._jobs)
        with _explaining_death("run the command again"):
            wait = self._pool.submit(job, item)
        return _explaining_death("run the command again")(partial(_result, wait))


IN_PROCESS = Workers()


@contextmanager
def _explaining_death(fix: str) -> Iterator[None]:
    try:
        yield
    except BrokenProcessPool:
        raise RobotStackError(f"A worker died, perhaps from lack of memory; {fix}.") from None


def _result(wait: Callable[[float], _Result]) -> _Result:
    try:
        return wait(_JOB_TIMEOUT_S)
    except (TimeoutError, FutureTimeoutError):
        raise RobotStackError(
            f"A job has taken over {_JOB_TIMEOUT_S // 3600} hours; check its machine, and run this again."
        ) from None


class _LocalPool:
    def __init__(self, size: int) -> None:
        self.size = size
        self._executor = parent_process.worker_pool(size)

    def submit(self, job: Callable[[Any], Any], item: Any) -> Callable[[float], Any]:
        return self._executor.submit(job, item).result

    def close(self) -> None:
        """Terminates the workers. Jobs write their files atomically, so a running one can be dropped."""
        workers = list(self._executor._processes.values())  # Python 3.14 is the first to offer this.
        self._executor.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.terminate()
        for worker in workers:
            worker.join(10)

"""Run independent tasks under Dask, with progress and prompt cancellation."""

import signal
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from typing import Any, Literal, TypeVar
from uuid import uuid4

import dask.system
import dask.threaded

from plaque_core.errors import Cancelled, PlaqueError

T = TypeVar("T")
Progress = Callable[[str, int, int], None]
"""Receives (step, done, total) on the caller's thread several times a second. Whatever it raises stops the work."""

_POLL_SECONDS = 0.1
_TASKS_A_PROCESS = 40  # a process takes as long to start as this many scans take to measure
JOBS_AT_ONCE = 4  # each holds a slide's mask and table
_CLIENTS: dict[str, Any] = {}
_CONNECTING = threading.Lock()


def _silent(step: str, done: int, total: int) -> None:
    pass


@dataclass(frozen=True)
class Workers:
    """Where tasks run and who hears of them. No result depends on it."""

    count: int = dask.system.CPU_COUNT
    """Cores to use on this machine."""
    progress: Progress = _silent
    scheduler: str | None = None
    """Address of a dask.distributed scheduler, whose workers see the files under the same paths as this machine."""
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """Where a task runs its network, if it has one."""

    def map(self, step: str, tasks: Sequence[Callable[[], T]]) -> list[T]:
        """Return each task's result, in order. An interruption does not wait for the tasks in flight."""
        self.progress(step, 0, len(tasks))
        return self._on_cluster(self.scheduler, step, tasks) if self.scheduler else self._on_threads(step, tasks)

    def map_apart(self, step: str, tasks: Sequence[Callable[[], T]]) -> list[T]:
        """Like `map`, for tasks that hold the GIL. If there are enough, they run in other processes."""
        if self.scheduler or (count := self._processes_for(tasks)) < 2:
            return self.map(step, tasks)
        with _processes(count) as pool:  # with two threads to a process, its next task is always waiting
            return replace(self, count=2 * count).map(step, [partial(_within, pool, task) for task in tasks])

    def side_by_side(self, step: str, jobs: Sequence[Callable[["Workers"], T]], *, apart: bool = False) -> list[T]:
        """Like `map`, for jobs on this machine that have tasks of their own, so that their serial parts overlap.

        Jobs may write files, so an interruption waits until each has reached its next report of progress. With
        `apart`, they share no state and hold the GIL, so that many of them run in other processes.
        """
        if apart and self._processes_for(jobs) > 1:
            return Workers(self.count, self.progress).map_apart(step, [partial(job, Workers(1)) for job in jobs])
        if len(jobs) == 1:
            self.progress(step, 0, 1)
            return [jobs[0](self)]
        stopped, count = threading.Event(), min(self.count, JOBS_AT_ONCE)

        def unless_stopped(*_: object) -> None:
            if stopped.is_set():
                raise Cancelled

        own, pool = replace(self, progress=unless_stopped), ThreadPoolExecutor(count)
        try:
            return Workers(count, self.progress).map(step, [partial(_within, pool, partial(job, own)) for job in jobs])
        finally:
            stopped.set()
            pool.shutdown(cancel_futures=True)

    def check(self) -> None:
        """Raise now if the scheduler cannot be reached."""
        if self.scheduler:
            _client(self.scheduler)

    def within(self, context: str) -> "Workers":
        """Return the same workers, with something said before the name of each step."""
        return replace(self, progress=lambda step, done, total: self.progress(f"{context}{step}", done, total))

    def _processes_for(self, tasks: Sequence[object]) -> int:
        return min(self.count, len(tasks) // _TASKS_A_PROCESS)

    def _on_threads(self, step: str, tasks: Sequence[Callable[[], T]]) -> list[T]:
        finished: list[object] = []
        graph = {f"task-{len(tasks) - n:09}": (task,) for n, task in enumerate(tasks)}  # Dask starts at the last name
        callbacks = [(None, None, None, lambda key, *_: finished.append(key), None)]
        with _abandoned_on_exit(1) as scheduler, _abandoned_on_exit(self.count) as pool:
            results = scheduler.submit(dask.threaded.get, graph, list(graph), pool=pool, callbacks=callbacks)
            while wait([results], _POLL_SECONDS).not_done:
                self.progress(step, len(finished), len(tasks))
            return list(results.result())

    def _on_cluster(self, address: str, step: str, tasks: Sequence[Callable[[], T]]) -> list[T]:
        import distributed

        client, batch = _client(address), uuid4().hex
        futures: list[distributed.Future] = []
        try:
            futures.extend(client.submit(task, key=f"plaque-{batch}-{index}") for index, task in enumerate(tasks))
            while (states := Counter(future.status for future in futures))["finished"] < len(futures):
                if states["error"] or states["cancelled"]:
                    break  # gathering raises it, without waiting for the rest
                self.progress(step, states["finished"], len(tasks))
                with suppress(TimeoutError):  # `distributed.wait` would need the client to be Dask's default
                    min(reversed(futures), key=distributed.Future.done).exception(_POLL_SECONDS)
            return client.gather(futures)
        except distributed.KilledWorker as error:
            cause = "every worker that took one of its tasks died, perhaps for lack of memory"
            raise PlaqueError(f"{step} failed on {address}: {cause}.", "scheduler") from error
        except (CancelledError, distributed.client.ClosedClientError) as error:
            raise PlaqueError(f"The Dask scheduler at {address} dropped the work.", "scheduler") from error
        finally:
            for future in futures:
                future.release()  # the scheduler forgets a task that nobody wants


def _within(pool: Executor, task: Callable[[], T]) -> T:
    return pool.submit(task).result()


@contextmanager
def _processes(count: int) -> Iterator[Executor]:
    """loky does not run the user's script again in each process, and ends them if this one is killed."""
    from loky import ProcessPoolExecutor

    deaf = signal.SIGINT, signal.SIG_IGN
    single = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
    pool = ProcessPoolExecutor(count, timeout=60, initializer=signal.signal, initargs=deaf, env=single)
    try:
        yield pool
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    pool.shutdown()  # killed processes would leave their locks behind, and a warning of that


def _client(address: str) -> Any:
    """A client that has lost its scheduler never comes back, and napari outlives many."""
    with _CONNECTING:
        if address not in _CLIENTS or _CLIENTS[address].status != "running":
            _CLIENTS[address] = _connect(address)
        return _CLIENTS[address]


def _connect(address: str) -> Any:
    if not find_spec("distributed"):
        raise PlaqueError('A scheduler needs dask.distributed: install napari-plaque with its "cluster" extra.')
    from distributed import Client

    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise PlaqueError(f"No Dask scheduler answers at {address}: {error}.") from error


@contextmanager
def _abandoned_on_exit(threads: int) -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(threads)
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)

"""Shares one accelerator and a fixed time among jobs, each in a process of its own.

A job is a generator of results. Up to its first it only prepares, which is mostly compiling, so
jobs do that side by side. It then has the accelerator to itself, and is sent its seconds.
"""

import multiprocessing
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

Result = dict[str, Any]
Work = Generator[Result, float, None]


class Job(NamedTuple):
    work: Callable[[], Work]
    share: float  # Of the accelerator's time. A job with none only prepares.


class Turns:
    """`jobs` are in order of worth. `save` gets each result as it comes, one at a time."""

    def __init__(
        self, jobs: Mapping[str, Job], end: float, save: Callable[[str, Result], None]
    ) -> None:
        self._jobs, self._end, self._save = jobs, end, save
        self._unfinished, self._ready = list(jobs), set[str]()
        self._is_taken, self._changed = False, threading.Condition()

    def run(self, alive: int, preparing: int) -> None:
        cores = threading.Semaphore(preparing)
        with ThreadPoolExecutor(alive) as threads:
            try:
                list(threads.map(lambda name: self._do(name, cores), self._jobs))
            finally:  # After Ctrl-C, the threads must not wait for their jobs.
                self._end = 0

    def _do(self, name: str, cores: threading.Semaphore) -> None:
        job = self._jobs[name]
        try:
            with _Worker(lambda: self._end) as worker:
                with cores:
                    self._add(name, worker.ask(job.work) or {})
                if job.share:
                    with self._turn(name) as seconds:
                        while (result := worker.ask(seconds)) is not None:
                            self._add(name, result)
            self._add(name, {"done": True})
        except TimeoutError:
            pass
        except ChildProcessError as error:
            self._add(name, {"error": str(error)})
        finally:
            with self._changed:
                self._unfinished.remove(name)

    def _add(self, name: str, result: Result) -> None:
        with self._changed:
            self._save(name, result)

    @contextmanager
    def _turn(self, name: str) -> Iterator[float]:
        """Of the jobs that are ready, the worthiest goes first. Unused time passes to the rest."""

        def is_next() -> bool:
            return not self._is_taken and name == next(n for n in self._jobs if n in self._ready)

        with self._changed:
            self._ready.add(name)
            self._changed.wait_for(is_next)
            self._ready.remove(name)
            self._is_taken = True
            shares = sum(self._jobs[other].share for other in self._unfinished)
        try:
            yield (self._end - time.monotonic()) * self._jobs[name].share / shares
        finally:
            with self._changed:
                self._is_taken = False
                self._changed.notify_all()


class _Worker:
    def __init__(self, end: Callable[[], float]) -> None:
        context = multiprocessing.get_context("spawn")
        self._end, (self._pipe, self._theirs) = end, context.Pipe()
        self._process = context.Process(target=_serve, args=(self._theirs,), daemon=True)

    def __enter__(self) -> "_Worker":
        return self

    def __exit__(self, *_: Any) -> None:
        if self._process.pid:
            self._process.kill()
            self._process.join()

    def ask(self, message: Any) -> Result | None:
        if time.monotonic() > self._end():
            raise TimeoutError
        if not self._process.pid:
            self._process.start()
            self._theirs.close()
        try:
            self._pipe.send(message)
            while not self._pipe.poll(0.1):
                if time.monotonic() > self._end():
                    raise TimeoutError
            answer = self._pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            answer = f"its process ended with status {self._process.exitcode}"
        if isinstance(answer, str):
            raise ChildProcessError(answer)
        return answer


def _serve(pipe: Any) -> None:
    try:
        work = pipe.recv()()
        pipe.send(next(work))
        while True:
            pipe.send(work.send(pipe.recv()))
    except StopIteration:
        pipe.send(None)
    except Exception as error:
        pipe.send(f"{type(error).__name__}: {error}")
        raise

"""Works on many items at once, without reading ahead of the work."""

from collections.abc import Callable, Iterable, Iterator
from queue import SimpleQueue
from threading import Thread
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")

MAX_JOBS = 512


def in_parallel(work: Callable[[A], B], items: Iterable[A], jobs: int) -> Iterator[tuple[A, B]]:
    """Each item with its result, as they finish. If `work` raises, no further item starts.

    The threads are daemons: an executor's would make Ctrl-C wait for the model.
    """
    waiting: SimpleQueue[tuple[A] | None] = SimpleQueue()
    finished: SimpleQueue[tuple[A, B] | BaseException] = SimpleQueue()
    failures: list[BaseException] = []
    threads = busy = 0

    def serve() -> None:
        while job := waiting.get():
            try:
                finished.put((job[0], work(job[0])))
            except BaseException as error:
                finished.put(error)

    def collect() -> Iterator[tuple[A, B]]:
        nonlocal busy
        busy -= 1
        if isinstance(result := finished.get(), BaseException):
            failures.append(result)
        else:
            yield result

    try:
        for item in items:
            if busy == threads:
                Thread(target=serve, daemon=True).start()
                threads += 1
            waiting.put((item,))
            busy += 1
            if busy == jobs:
                yield from collect()
            if failures:
                break
        while busy:
            yield from collect()
        if failures:
            raise failures[0]
    finally:
        for _ in range(threads):
            waiting.put(None)

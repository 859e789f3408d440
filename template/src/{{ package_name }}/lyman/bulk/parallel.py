"""Works on many items at once, without reading ahead of the work."""

from collections.abc import Callable, Generator, Iterable, Iterator
from queue import SimpleQueue
from threading import Thread

from ..scope import Cancellation, next_from, running_cancellation

MAX_JOBS = 512


def in_parallel[A, B](
    work: Callable[[A], B], items: Iterable[A], jobs: int
) -> Generator[tuple[A, B]]:
    """Each item with its result, as they finish. If `work` raises, no further item starts.

    Ctrl-C, or closing this generator, cancels the turns that `work` has under way.
    """
    crew = _Crew(work)
    try:
        for item in items:
            crew.start(item)
            if crew.busy == jobs:
                yield from crew.collect()
            if crew.failure:
                break
        while crew.busy:
            yield from crew.collect()
        if crew.failure:
            raise crew.failure
    finally:
        crew.dismiss()


class _Crew[A, B]:
    """Its threads are daemons: an executor's would make Ctrl-C wait for the model."""

    def __init__(self, work: Callable[[A], B]) -> None:
        self.busy = self._threads = 0
        self.failure: BaseException | None = None  # the first that `work` raised
        self._work = work
        self._cancellation = Cancellation(running_cancellation.get())
        self._waiting: SimpleQueue[tuple[A] | None] = SimpleQueue()
        self._finished: SimpleQueue[tuple[A, B] | BaseException] = SimpleQueue()

    def start(self, item: A) -> None:
        if self.busy == self._threads:
            Thread(target=self._serve, daemon=True).start()
            self._threads += 1
        self._waiting.put((item,))
        self.busy += 1

    def collect(self) -> Iterator[tuple[A, B]]:
        """The next item to finish, unless its work raised."""
        result = next_from(self._finished)
        self.busy -= 1
        if isinstance(result, BaseException):
            self.failure = self.failure or result
        else:
            yield result

    def dismiss(self) -> None:
        if self.busy:
            self._cancellation.cancel()
        for _ in range(self._threads):
            self._waiting.put(None)

    def _serve(self) -> None:
        running_cancellation.set(self._cancellation)
        while job := self._waiting.get():
            try:
                self._finished.put((job[0], self._work(job[0])))
            except BaseException as error:
                self._finished.put(error)

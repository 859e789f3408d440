"""Daemon threads for tools, so that neither Ctrl-C nor the end of the program waits for one."""

import os
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from threading import Lock, Thread

MAX_IDLE = 64

# Starting a thread is a tenth of a round's work, so those that have finished are used again.
_idle: list[SimpleQueue[tuple[Callable[[], object], Lock]]] = []
os.register_at_fork(after_in_child=_idle.clear)


def start(work: Callable[[], object]) -> Lock:
    """Runs `work` at once, in a copy of this context. The lock is released when it has ended."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        Thread(target=_serve, args=[inbox], daemon=True).start()
    running = Lock()
    running.acquire()
    inbox.put((partial(copy_context().run, work), running))
    return running


def _serve(inbox: SimpleQueue[tuple[Callable[[], object], Lock]]) -> None:
    wanted = True
    while wanted:
        work, running = inbox.get()
        try:
            work()
            if wanted := len(_idle) < MAX_IDLE:
                _idle.append(inbox)
        finally:
            del work  # which holds a whole conversation
            running.release()

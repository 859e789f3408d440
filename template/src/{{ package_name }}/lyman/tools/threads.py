"""Threads for tools. They are daemons, so that a second Ctrl-C can end a program whose tool hangs.

They are used again, as starting one for each call puts a round well above a bare HTTP loop.
"""

import os
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from threading import Thread

MAX_IDLE = 64

Inbox = SimpleQueue[Callable[[], object]]

_idle: list[Inbox] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def start(work: Callable[[], object]) -> None:
    """Runs `work` at once, in a copy of this context."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        Thread(target=_serve, args=[inbox], daemon=True).start()
    inbox.put(partial(copy_context().run, work))


def _serve(inbox: Inbox) -> None:
    while True:
        inbox.get()()
        if len(_idle) >= MAX_IDLE:
            return
        _idle.append(inbox)

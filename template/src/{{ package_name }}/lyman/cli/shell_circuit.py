"""Finds the circuit that a shell really runs, by starting it and stopping it at its first Runner.

A shell is the user's own file, and may splice in anything, so there is no other way to know.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from tempfile import TemporaryDirectory
from unittest.mock import patch

from ..host import setting
from ..runner import Agent, Runner, Splice
from ..shells.command import empty_stdin
from .project import PACKAGE, Refusal, load_agent

_MODULES = {"celery": "worker"}  # an extra whose file has another name
_ENTRIES = ("main", "make_runner")
_NEEDED = {"batch": ["items.txt", "--out", "results.jsonl"]}  # arguments; neither file is opened


class _Built(BaseException):
    """Not an Exception, so that no shell takes it for a failure and goes on."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner


def runner_of(shell: str, arguments: Sequence[str]) -> Runner:
    """The Runner that the package's module `shell` builds when it is given `arguments`."""
    module = f"{PACKAGE}.{_MODULES.get(shell, shell)}"
    if not shell.isidentifier() or not find_spec(module):
        raise Refusal(f"There is no shell {shell!r}. `lyman list` shows those that are planted.")
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        trace = os.path.join(scratch, "trace.jsonl")
        variables = {
            "LYMAN_STATE_DIR": scratch,
            "LYMAN_TRACE": trace if setting("LYMAN_TRACE") else "",
            "LYMAN_BROKER_URL": "",  # with one, batch builds no Runner and sends its items away
        }
        argv = [shell, *(arguments or _NEEDED.get(shell, ()))]
        with patch.dict(os.environ, variables), patch.object(sys, "argv", argv):
            load_agent()  # first, as a sub-agent's Runner may be built as agent.py is imported
            try:
                with _cut_off(), _stopping_at_a_runner(trace):
                    _start(module)
            except _Built as built:
                return built.runner
    raise Refusal(f"{module} built no Runner, on import or in a function main().")


def _start(name: str) -> None:
    module = import_module(name)
    entries = [getattr(module, each) for each in _ENTRIES if hasattr(module, each)]
    if not entries:
        return
    try:
        entries[0]()
    except SystemExit as stopped:
        if stopped.code:  # the shell has said why
            raise


@contextmanager
def _stopping_at_a_runner(trace: str) -> Iterator[None]:
    build, depth = Runner.__init__, 0

    def build_and_stop(runner: Runner, agent: Agent, *splices: Splice) -> None:
        nonlocal depth
        depth += 1  # a circuit builds the Runners of its sub-agents
        try:
            build(runner, agent.replace(trace=agent.trace and trace), *splices)
        finally:
            depth -= 1
        if not depth:
            raise _Built(runner)

    with patch.object(Runner, "__init__", build_and_stop):
        yield


@contextmanager
def _cut_off() -> Iterator[None]:
    """In the block there is no input to read, and no socket can connect or listen."""
    is_cut_off = True

    def refuse_sockets(event: str, details: object) -> None:
        if is_cut_off and event in ("socket.bind", "socket.connect", "socket.sendto"):
            raise PermissionError("A diagram sends and serves nothing. Build the Runner first.")

    sys.addaudithook(refuse_sockets)  # which cannot be taken away again
    empty_stdin()
    try:
        yield
    finally:
        is_cut_off = False

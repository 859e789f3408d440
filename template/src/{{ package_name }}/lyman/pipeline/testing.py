"""Helpers for testing a worker on its own."""

import pickle
from collections.abc import Iterable
from copy import copy
from typing import Any

from .handoff import PolicyViolation, isolate
from .pipeline import source_worker
from .stages import Stage


def run_worker[A, B](worker: Stage[A, B], inputs: Iterable[A]) -> list[B]:
    """All that `worker` hands on for `inputs`."""
    return list(source_worker(list(inputs)) | worker)


def mutates_input[A](worker: Stage[A, Any], item: A) -> bool:
    """Whether `worker` changes what it is handed, whatever its policy. `item` stays as it is."""
    handed = isolate(item)
    before = _state(handed)
    try:
        run_worker(_sharing(worker), [handed])
    except PolicyViolation:  # an assignment to a frozen record
        return True
    return bool(_state(handed) != before)


def _state(item: Any) -> Any:
    # Objects that define no `==` differ from every copy of themselves, so compare their bytes.
    snapshot = isolate(item)
    return snapshot if snapshot == item else pickle.dumps(item)


def _sharing(stage: Stage[Any, Any]) -> Stage[Any, Any]:
    stage = copy(stage)
    stage.policy, stage.stages = "shared", tuple(map(_sharing, stage.stages))
    return stage

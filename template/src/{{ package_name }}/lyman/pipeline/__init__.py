"""Linear pull pipelines: workers joined with `|`. Nothing here knows about models."""

from .blame import culprit
from .handoff import Immutable, Policy, PolicyViolation, freeze
from .pipeline import Pipeline, SourceEmpty, source_worker
from .stages import Gang, Node, SpliceError, Stage, Worker
from .workers import (
    batch_worker,
    filter_worker,
    gather_worker,
    group_worker,
    relay_worker,
    side_worker,
    splitter_worker,
    trailing_worker,
)

__all__ = [
    "Gang",
    "Immutable",
    "Node",
    "Pipeline",
    "Policy",
    "PolicyViolation",
    "SourceEmpty",
    "SpliceError",
    "Stage",
    "Worker",
    "batch_worker",
    "culprit",
    "filter_worker",
    "freeze",
    "gather_worker",
    "group_worker",
    "relay_worker",
    "side_worker",
    "source_worker",
    "splitter_worker",
    "trailing_worker",
]

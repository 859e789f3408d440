"""Linear pull pipelines: workers joined with `|`. Nothing here knows about models."""

from .handoff import Immutable, Policy, PolicyViolation, freeze
from .pipeline import Pipeline, SourceEmpty, source_worker
from .run import culprit
from .stages import Gang, SpliceError, Stage, Worker
from .traits import Node, Options, Role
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
    "Options",
    "Pipeline",
    "Policy",
    "PolicyViolation",
    "Role",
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

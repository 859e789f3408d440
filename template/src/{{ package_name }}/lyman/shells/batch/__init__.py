"""The batch shell: a file of items in, a file of results out, and a rerun does what is left."""

from .answerers import celery_workers, this_process
from .restarts import outlast_restarts
from .run import parse_arguments, run_batch

__all__ = ["celery_workers", "outlast_restarts", "parse_arguments", "run_batch", "this_process"]

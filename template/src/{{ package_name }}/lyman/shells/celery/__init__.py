"""Events on Celery workers, through Redis. This folder is the only importer of Celery."""

from .app import make_app
from .sending import remote
from .task import event_task, note_outages

__all__ = ["event_task", "make_app", "note_outages", "remote"]

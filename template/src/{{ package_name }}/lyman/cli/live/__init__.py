"""`lyman doctor --live`: examines the user's server and model, with probes of its own."""

from .examination import examine

__all__ = ["examine"]

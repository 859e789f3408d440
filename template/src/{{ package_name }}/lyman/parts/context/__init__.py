"""Context fitting: old turns are left out of the request, and the conversation stays whole."""

from .fitting import fit_context

__all__ = ["fit_context"]

"""The one exception that every shell and command reports as a plain message."""


class SetupError(Exception):
    """A setting, a tool or a file is wrong. The message says which, and what to do."""

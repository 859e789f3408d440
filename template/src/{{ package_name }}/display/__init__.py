"""How a turn looks in the REPL. This folder is yours: edit it, add to it or delete it.

A widget takes the circuit and the screen, and returns the circuit with side workers spliced in.
"""

from .notices import notices
from .reply import reply
from .spinner import spinner
from .stats import stats
from .thinking import thinking
from .tool_calls import tool_calls

WIDGETS = [spinner, notices, thinking, reply, tool_calls, stats]

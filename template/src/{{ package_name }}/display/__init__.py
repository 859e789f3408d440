"""How a turn looks in the REPL. This folder is yours: edit it, add to it or delete it.

A widget takes the circuit and the screen, and splices side workers into it.
To change a stock widget, copy it here from lyman/shells/repl/widgets.py.
"""

from ..lyman.shells.repl.widgets import Widget, notices, reply, spinner, stats, thinking, tool_calls

WIDGETS: list[Widget] = [spinner, notices, thinking, reply, tool_calls, stats]

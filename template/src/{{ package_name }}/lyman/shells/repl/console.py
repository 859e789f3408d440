"""Colours and the cursor, on any system's terminal."""

import os
import sys
from functools import cache
from math import ceil
from typing import TextIO

from prompt_toolkit.output import ColorDepth, create_output
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import Attrs, Style
from prompt_toolkit.utils import get_cwidth


class Console:
    def __init__(self, out: TextIO) -> None:
        if sys.platform == "win32":
            import ctypes
            import msvcrt

            # prompt_toolkit keeps the standard handle, and stdout's own is about to be closed.
            handle = ctypes.c_void_p(msvcrt.get_osfhandle(out.fileno()))
            ctypes.windll.kernel32.SetStdHandle(-11, handle)
        self.output = create_output(out)
        if isinstance(self.output, Vt100_Output):
            # Only menus need the cursor's position, and not every terminal answers when asked.
            self.output.enable_cpr = False

    @property
    def size(self) -> os.terminal_size:
        rows, columns = self.output.get_size()
        return os.terminal_size((columns, rows))

    def write(self, text: str, style: str) -> None:
        self.output.set_attributes(_attributes(style), ColorDepth.DEPTH_4_BIT)
        self.output.write(text)
        self.output.reset_attributes()
        self.output.flush()

    def erase(self, rows: int) -> None:
        """Clears the cursor's row and those above it, `rows` in all."""
        self.output.write("\r")
        self.output.cursor_up(rows - 1)
        self.output.erase_down()
        self.output.flush()

    def rows_of(self, text: str) -> int:
        """How many rows `text` takes, with the one that the cursor ends on."""
        widths = [get_cwidth(line.expandtabs()) for line in text.split("\n")]
        return sum(max(1, ceil(width / self.size.columns)) for width in widths)


@cache
def _attributes(style: str) -> Attrs:
    return Style([]).get_attrs_for_style_str(style if style in ("bold", "dim") else f"ansi{style}")

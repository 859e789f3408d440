"""Loads the user's own modules: the display if there is one, and all of them again on /reload."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module, invalidate_caches
from pathlib import Path
from types import ModuleType

from ...host import SetupError
from ...host.state import PACKAGE_DIR
from ...runner import Circuit, Splice
from .screen import Screen

PACKAGE = __name__.partition(".")[0]


def display(screen: Screen) -> list[Splice]:
    """A splice for each of the WIDGETS in `display/`. With that folder deleted there are none."""

    def on_screen(widget: Callable[[Circuit, Screen], Circuit]) -> Splice:
        def add_widget(circuit: Circuit) -> Circuit:
            return widget(circuit, screen)

        return add_widget

    if not (PACKAGE_DIR / "display" / "__init__.py").exists():
        return []
    return [on_screen(widget) for widget in import_module(f"{PACKAGE}.display").WIDGETS]


@contextmanager
def read_afresh() -> Iterator[None]:
    """Imports in the block run the files as they are now. If it fails, the old modules stay.

    The old modules are set aside and never changed, so no error leaves them half new.
    """
    old = _forget()
    # Bytecode counts as fresh if its source has the same size, and the same time to the second.
    writing, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    for module in old.values():
        with suppress(OSError):
            if module.__spec__ and module.__spec__.cached:
                Path(module.__spec__.cached).unlink()
    invalidate_caches()
    try:
        yield
    except BaseException:
        _forget()
        sys.modules.update(old)
        children = {name.partition(".")[2]: m for name, m in old.items() if name.count(".") == 1}
        vars(sys.modules[PACKAGE]).update(children)
        raise
    finally:
        sys.dont_write_bytecode = writing


def _forget() -> dict[str, ModuleType]:
    """Takes the package's modules out of the import system, but for those under lyman/."""
    forgotten = {}
    for name in list(sys.modules):
        package, _, rest = name.partition(".")
        if package == PACKAGE and (child := rest.partition(".")[0]) not in ("", "lyman"):
            forgotten[name] = sys.modules.pop(name)
            vars(sys.modules[PACKAGE]).pop(child, None)  # where `from . import child` looks first
    return forgotten


def located(error: BaseException) -> str:
    """The error, under the last line of the user's own code that it passed through."""
    if isinstance(error, SetupError):
        return str(error)
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if (file := Path(frame.filename).resolve()).is_relative_to(PACKAGE_DIR)
        and not file.is_relative_to(PACKAGE_DIR / "lyman")
    ]
    place = [] if isinstance(error, SyntaxError) else traceback.format_list(frames[-1:])
    return "".join(place + traceback.format_exception_only(error))

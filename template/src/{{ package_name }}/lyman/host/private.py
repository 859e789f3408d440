"""Keeps files from other users of the machine: by their mode, or on Windows by an access list."""

import os
import sys
from pathlib import Path

from . import SetupError


def open_private(path: str | Path, flags: int) -> int:
    """An `opener` for `open`. A file that it makes is private, and any other stays as it is."""
    needs_access_list = sys.platform == "win32" and not os.path.exists(path)
    descriptor = os.open(path, flags, 0o600)
    if needs_access_list:
        make_private(path)
    return descriptor


def save_private(path: Path, text: str, suffixes: tuple[str, ...]) -> None:
    """Replaces only a file with one of `suffixes`. A new one is private, as a trace is."""
    try:
        if path.suffix.lower() not in suffixes and path.is_file() and path.stat().st_size:
            raise SetupError(f"{path} exists, and was left as it is. Choose another name.")
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "wb", opener=open_private) as file:
            file.write(text.encode())
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None


def make_private(path: str | Path) -> None:
    if sys.platform == "win32":
        _set_access_list(str(path))
    else:
        os.chmod(path, 0o700 if os.path.isdir(path) else 0o600)


if sys.platform == "win32":
    from ctypes import WinDLL, byref, c_ulong, c_void_p, c_wchar_p, create_string_buffer

    _security, _kernel = WinDLL("advapi32"), WinDLL("kernel32")
    _OUR_TOKEN, _ITS_USER, _ACCESS_LIST = c_void_p(-4), 1, 4

    def _set_access_list(path: str) -> None:
        """Lets in the user, the system and administrators. A FAT drive has no such lists."""
        entries = "".join(f"(A;OICI;FA;;;{who})" for who in (_user_id(), "SY", "BA"))
        parse, rules = _security.ConvertStringSecurityDescriptorToSecurityDescriptorW, c_void_p()
        if parse(f"D:P{entries}", 1, byref(rules), None):  # P: inherit nothing from the folder
            _security.SetFileSecurityW(path, _ACCESS_LIST, rules)
            _kernel.LocalFree(rules)

    def _user_id() -> str | None:
        """Not the file's owner: in an elevated terminal, that is the group of administrators."""
        user, text = create_string_buffer(256), c_wchar_p()
        _security.GetTokenInformation(_OUR_TOKEN, _ITS_USER, user, len(user), byref(c_ulong()))
        _security.ConvertSidToStringSidW(c_void_p.from_buffer(user), byref(text))
        user_id = text.value
        _kernel.LocalFree(text)
        return user_id

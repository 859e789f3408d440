"""Self-contained web pages: one file that holds its style, its scripts and its data."""

from base64 import b64encode
from hashlib import sha256
from html import escape
from pathlib import Path
from string import Template

from ...codec import to_text
from ...host.private import save_private
from ...text import well_formed

ASSETS = Path(__file__).parent


def page(title: str, data: object, *assets: str) -> str:
    """A page that runs `assets`, the names of .css and .js files here, after page.css and page.js.

    Scripts find `data` in `DATA`. The page's policy lets it load nothing and run no other script.
    """

    def joined(suffix: str) -> str:
        names = [name for name in (f"page{suffix}", *assets) if name.endswith(suffix)]
        return "\n".join((ASSETS / name).read_text("utf-8") for name in names)

    style, script = joined(".css"), joined(".js")
    return Template((ASSETS / "page.html").read_text("utf-8")).substitute(
        title=escape(well_formed(title)),
        data=to_text(data).replace("<", "\\u003c"),  # so that no text can close the element
        style=style,
        script=script,
        style_hash=_hash(style),
        script_hash=_hash(script),
    )


def write_page(path: Path, title: str, data: object, *assets: str) -> None:
    save_private(path, page(title, data, *assets), (".html", ".htm"))


def _hash(text: str) -> str:
    return b64encode(sha256(text.encode()).digest()).decode()

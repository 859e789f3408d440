"""Opens a page's file in headless Chromium, offline. Import both fixtures into a test module."""

import atexit
import json
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from .planting import wait_until

FLAGS = [
    *("--headless", "--no-sandbox", "--no-first-run", "--disable-dev-shm-usage", "--disable-gpu"),
    *("--disable-quic", "--disable-background-networking", "--disable-component-update"),
    *("--disable-sync", "--disable-extensions", "--host-resolver-rules=MAP * ~NOTFOUND"),
    "--remote-debugging-port=0",
]
MARKUP = '</script><script>window.ran=1</script><img src=x onerror="window.ran=1"><!-- $style'

LEFT_OF = """([selector, word]) => {
  const texts = document.createTreeWalker(document.querySelector(selector), NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const at = texts.currentNode.data.indexOf(word), range = new Range();
    if (at < 0) continue;
    range.setStart(texts.currentNode, at);
    range.setEnd(texts.currentNode, at + word.length);
    return range.getBoundingClientRect().left;
  }
  throw new Error(`There is no ${word}.`);
}"""


def left_of(page, selector, word):
    """Where on the screen the first `word` inside `selector` is drawn."""
    return page.evaluate(LEFT_OF, [selector, word])


def fits_the_window(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@cache
def running_chromium():
    """The address of the one browser that all test modules share."""
    profile = Path(tempfile.mkdtemp(prefix="lyman-chromium-"))
    command = ["chromium", *FLAGS, f"--user-data-dir={profile}", "about:blank"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    @atexit.register
    def stop():
        process.terminate()
        process.wait()
        shutil.rmtree(profile, ignore_errors=True)

    note = profile / "DevToolsActivePort"
    port, path = wait_until(lambda: note.exists() and note.read_text().split(), 120)
    return f"ws://127.0.0.1:{port}{path}"


@pytest.fixture(scope="module")
def chromium():
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:  # its event loop must not outlive the module
        yield playwright.chromium.connect_over_cdp(running_chromium(), timeout=120_000)


@pytest.fixture
def visit(chromium):
    """`visit(path)` gives the page. The test fails if it errs, loads anything or runs MARKUP."""
    context = chromium.new_context(offline=True, viewport={"width": 1280, "height": 900})
    context.set_default_timeout(60_000)
    page, problems = context.new_page(), []
    page.on("pageerror", problems.append)
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda r: r.is_navigation_request() or problems.append(r.url))

    def visit(path, fragment=""):
        page.goto(path.as_uri() + fragment)
        return page

    yield visit
    assert page.evaluate("window.ran") is None
    context.close()
    assert not problems


@contextmanager
def firefox(profile):
    """Headless Firefox. It gives a function that sends one WebDriver command, over Marionette."""
    if not (path := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("firefox is not on PATH")
    profile.mkdir()
    settings = {"marionette.port": 0, "network.dns.disabled": True}
    lines = [f'user_pref("{name}", {json.dumps(value)});\n' for name, value in settings.items()]
    (profile / "user.js").write_text("".join(lines))
    command = [path, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            note = profile / "MarionetteActivePort"
            port = int(wait_until(lambda: note.exists() and note.read_text(), 180))
            with (
                socket.create_connection(("127.0.0.1", port), 180) as link,
                link.makefile("rb") as file,
            ):

                def receive():
                    size = b"".join(iter(lambda: file.read(1) or b":", b":"))
                    return json.loads(file.read(int(size)))

                def send(name, **parameters):
                    message = json.dumps([0, 1, f"WebDriver:{name}", parameters]).encode()
                    link.sendall(b"%d:%b" % (len(message), message))
                    _, _, error, result = receive()
                    assert not error, error
                    return result.get("value")

                receive()  # its greeting
                send("NewSession")
                yield send
        finally:
            process.terminate()

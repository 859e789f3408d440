"""Opens a page's file in headless Chromium, offline. Import both fixtures into a test module."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
MARKUP = '</script><script>window.ran=1</script><img src=x onerror="window.ran=1"><!-- $style'


@pytest.fixture(scope="module")
def chromium():
    if not (path := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:  # its event loop must not outlive the module
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def visit(chromium):
    """`visit(path)` gives the page. The test fails if it errs, loads anything or runs MARKUP."""
    context = chromium.new_context(offline=True, viewport={"width": 1280, "height": 900})
    context.set_default_timeout(60_000)
    page, problems = context.new_page(), []
    page.on("pageerror", problems.append)
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda r: r.is_navigation_request() or problems.append(r.url))

    def visit(path):
        page.goto(path.as_uri())
        return page

    yield visit
    assert page.evaluate("window.ran") is None
    context.close()
    assert not problems

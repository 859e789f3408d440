import compileall
import os
import shutil
import signal
import sys
import types

import pytest
from support.planting import PACKAGE, Project, all_extras, plant, snapshot
from support.server import Server

# The runtime is imported in place, as `my_agent.lyman`.
sys.modules["my_agent"] = types.ModuleType("my_agent")
sys.modules["my_agent"].__path__ = [str(PACKAGE)]

for name in list(os.environ):
    if name.startswith("LYMAN_") and not name.startswith("LYMAN_LIVE_"):
        del os.environ[name]

# A background job ignores these signals, and so would each process that a test sends them to.
signal.signal(signal.SIGINT, signal.default_int_handler)
if sys.platform != "win32":
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture
def server():
    with Server() as server:
        yield server
    assert not server.refused


@pytest.fixture(scope="session")
def template_url(tmp_path_factory):
    return snapshot(tmp_path_factory.mktemp("template"))


@pytest.fixture(scope="session")
def planted(template_url, tmp_path_factory):
    """The folder of a project with every extra. Read it; change a copy."""
    root = tmp_path_factory.mktemp("planted") / "my-agent"
    plant(template_url, root, archetype="script", base_url="demo", extras=all_extras())
    compileall.compile_dir(root / "src", quiet=2)
    return root


@pytest.fixture
def project(planted, server, tmp_path):
    """A copy of the planted project for this test alone, pointed at `server`."""
    return Project(shutil.copytree(planted, tmp_path / "my-agent"), server.url)


@pytest.fixture
def live():
    """The environment that points a project at a real server."""
    url, model = os.environ["LYMAN_LIVE_URL"], os.environ["LYMAN_LIVE_MODEL"]
    return {"LYMAN_BASE_URL": url, "LYMAN_MODEL": model, "LYMAN_TEMPERATURE": "0"}


def pytest_collection_modifyitems(config, items):
    if not os.environ.get("LYMAN_LIVE_URL"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("live")])
        items[:] = [item for item in items if not item.get_closest_marker("live")]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"In CI a skip fails: {report.longrepr}"
    return report


@pytest.fixture
def waits(monkeypatch):
    """Retries in this process do not sleep. This lists the seconds that they would have."""
    seconds = []
    monkeypatch.setattr("my_agent.lyman.model.retry.sleep", seconds.append)
    return seconds


@pytest.fixture(autouse=True)
def no_secrets_yet(monkeypatch):
    """A key that one test gives to a model in this process is not hidden in the next."""
    monkeypatch.setattr("my_agent.lyman.host.secrets._secrets", [])
    monkeypatch.setattr("my_agent.lyman.host.secrets._environment_read", {})

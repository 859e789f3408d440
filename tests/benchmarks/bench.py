"""What the benchmarks stand on: environments, the scripted server and a stopwatch."""

import os
import resource
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent))

from support.planting import plant, snapshot  # noqa: E402

WORK_TOOL = '''
import time

from .lyman.tools import tool


@tool
def work(size: int, sleep: float, padding: str = "") -> str:
    """Do some work."""
    if sleep:
        time.sleep(sleep)
    return "@result".ljust(size, "x")


TOOLS = [work]
'''


class Cost(NamedTuple):
    cpu: float
    wall: float
    megabytes: float


def environment(folder, *requirements):
    """A virtual environment of its own, with bytecode compiled. Returns its Python."""
    uv = [sys.executable, "-m", "uv", "-q"]
    subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
    install = ["pip", "install", "--compile-bytecode", "--python", folder, *requirements]
    subprocess.run([*uv, *install], check=True)
    return folder / "bin" / "python"


def planted(folder, **answers):
    """A project with the `work` tool, from the template as it is on disk."""
    root = folder / "my-agent"
    plant(snapshot(folder / "template"), root, archetype="script", base_url="demo", **answers)
    (root / "src/my_agent/tools.py").write_text(WORK_TOOL)
    return root


@contextmanager
def workshop():
    """A scratch folder, with the scripted server running and the environment pointing at it."""
    command = [sys.executable, HERE / "model.py"]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
    ):
        os.environ["LYMAN_BASE_URL"] = f"http://127.0.0.1:{server.stdout.readline().strip()}/v1"
        os.environ["LYMAN_MAX_ROUNDS"] = "10000"
        try:
            yield Path(folder)
        finally:
            server.kill()


def measure(command, *, stdin="", cwd=None, limit=120, during=None, **variables):
    """One process's cost and output. Raises TimeoutError if it runs for `limit` seconds."""
    with (
        tempfile.TemporaryFile("w+") as given,
        tempfile.TemporaryFile("w+") as out,
        tempfile.TemporaryFile("w+") as err,
        tempfile.NamedTemporaryFile("r") as report,
    ):
        given.write(stdin)
        given.seek(0)
        env = os.environ | {name: str(value) for name, value in variables.items()}
        timed = [sys.executable, "-S", HERE / "stopwatch.py", report.name, limit, *command]
        with subprocess.Popen(
            [*map(str, timed)], stdin=given, stdout=out, stderr=err, cwd=cwd, env=env
        ) as process:
            if during:
                during(process)
        status, *figures = map(float, report.read().split())
        if (cost := Cost(*figures)).wall >= limit:
            raise TimeoutError
        out.seek(0)
        err.seek(0)
        assert status == 0, f"{command} failed:\n{err.read()[-2000:]}{out.read()[-2000:]}"
        return cost, out.read()


def cpu_of_children():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def least(costs):
    return Cost(*map(min, zip(*costs, strict=True)))


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)

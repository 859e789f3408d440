"""The shape of the source: which way imports run, who may use which package, and style."""

import ast
import graphlib
import subprocess
import sys

from support.planting import PACKAGE, ROOT

# Each folder or module of lyman/ may import only from those after it.
LAYERS = [
    *("cli", "shells", "testing", "replay", "parts", "bulk", "runner", "trace", "events", "model"),
    *("tools", "turn", "scope", "roles", "conversation", "host", "text", "codec", "pipeline"),
]
# Each package has one job, and is imported only under these paths.
HOMES = {
    "anyio": ["tools/portal"],
    "httpx": ["model/wire/transport"],
    "msgspec": ["codec"],
    "fastjsonschema": ["codec"],
    "click": ["cli"],
    "packaging": ["cli"],
    "yaml": ["cli"],
    "mcp": ["parts/mcp", "shells/mcp_server"],  # as a client, and as a server
    "hatchling": ["cli/build_hook"],
    "pathspec": ["cli"],
    "openpyxl": ["bulk/workbook"],
    "filelock": ["trace/writer", "shells/batch/results", "cli/add"],  # three kinds of file
    "httpx2": ["parts/mcp"],
    "numpy": ["parts/examples"],
    "opentelemetry": ["parts/otel"],
    "celery": ["shells/celery"],
    "kombu": ["shells/celery"],
    "redis": ["shells/celery"],
    "prompt_toolkit": ["shells/repl"],
    "starlette": ["shells/webhook"],
    "uvicorn": ["shells/webhook"],
}


def modules():
    """The source of each module, by its path in the package."""
    files = {file.relative_to(PACKAGE).with_suffix(""): file for file in PACKAGE.rglob("*.py")}
    return {path.as_posix(): ast.parse(file.read_text()) for path, file in files.items()}


def imports(path, tree):
    """What a module imports, at its top or later: `/ours/name`, or `theirs/name`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (each.name.replace(".", "/") for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = ["", *path.split("/")[: -node.level]] if node.level else []
            start += filter(None, (node.module or "").split("."))
            yield from ("/".join([*start, each.name]) for each in node.names)


def our_imports():
    """Each module with those of the package that it imports."""
    sources = modules()

    def module_of(name):
        places = (f"{name}/__init__", name, f"{name.rpartition('/')[0]}/__init__")
        return next((place for place in places if place in sources), name.rpartition("/")[0])

    return {
        path: {module_of(name[1:]) for name in imports(path, tree) if name.startswith("/")}
        for path, tree in sources.items()
    }


def layer(path):
    folder, name, *_ = [*path.split("/"), ""]
    return LAYERS.index(name) if folder == "lyman" else -1  # owned files stand above all of lyman/


def test_imports_run_one_way():
    graph = our_imports()
    assert "lyman/model/__init__" in graph["agent"]
    pairs = [(here, there) for here in graph for there in graph[here]]
    assert [(here, there) for here, there in pairs if layer(here) > layer(there)] == []
    graphlib.TopologicalSorter(graph).prepare()  # raises if they run in a circle within a folder


def test_each_third_party_package_has_its_home():
    used, strays = set(), []
    for path, tree in modules().items():
        for package in {name.partition("/")[0] for name in imports(path, tree)}:
            if package and package not in sys.stdlib_module_names:
                used.add(package)
                homes = tuple(f"lyman/{home}/" for home in HOMES.get(package, ()))
                strays += [] if f"{path}/".startswith(homes) else [(package, path)]
    assert (strays, used) == ([], set(HOMES))


def test_only_the_model_knows_the_wire():
    graph = our_imports()
    outside = [path for path in graph if not path.startswith("lyman/model/")]
    assert [path for path in outside if any("model/wire" in each for each in graph[path])] == []


def test_no_stock_splice_goes_by_a_stages_name():
    splices = ("before", "after", "wrap")
    by_name = [
        f"{path}:{node.lineno}"
        for path, tree in modules().items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call)
        and getattr(node.func, "attr", "") in (*splices, "replace", "remove")
        and (
            any(option.arg == "every" for option in node.keywords)
            or (node.func.attr in splices and isinstance(node.args[0], ast.Constant))
        )
    ]
    assert by_name == []


def test_the_script_imports_nothing_that_it_does_not_use(project):
    program = "import sys, my_agent.script; print(*sys.modules)"
    loaded = set(project.python("-c", program).stdout.split())

    assert "my_agent.lyman.model.wire.transport" in loaded
    unused = ("parts.structured", "parts.context", "cli", "trace", "replay", "bulk")
    assert not loaded & {f"my_agent.lyman.{name}" for name in unused}
    assert not loaded & {"anyio", "asyncio", "fastjsonschema", "filelock", "sqlite3"}


def test_importing_an_agent_changes_nothing_in_its_host(project):
    program = """
import gc, logging, signal, sys, threading, warnings
import httpx

def state():
    handlers = [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)]
    blocked = [name for name, module in sys.modules.items() if module is None]
    hooks = (sys.excepthook, sys.stdout, list(sys.path), list(warnings.filters), vars(httpx).copy())
    counts = (threading.active_count(), gc.get_freeze_count(), len(logging.root.handlers))
    return handlers, blocked, hooks, counts, logging.root.level

before = state()
from my_agent.agent import AGENT
assert state() == before
"""
    blocked = "import sys, my_agent.agent; assert None not in sys.modules.values()"
    for each in (program, blocked):
        done = project.python("-c", each)
        assert done.returncode == 0, done.stderr


def test_all_of_the_repository_passes_ruff():
    for check in (["check"], ["format", "--check"]):
        command = [sys.executable, "-m", "ruff", *check, "--no-cache"]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

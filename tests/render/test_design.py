"""The shape of the source: which way imports run, who may use which package, and style."""

import ast
import subprocess
import sys

from support.planting import PACKAGE, ROOT

# Each folder or module of lyman/ may import only from those after it.
LAYERS = [
    *("cli", "shells", "bulk", "testing", "replay", "parts", "runner", "trace", "model", "tools"),
    *("turn", "conversation", "host", "text"),
    *("codec", "pipeline"),
]
HOMES = {
    "tools/portal": ["anyio"],
    "model/wire/transport": ["httpx"],
    "codec": ["msgspec", "fastjsonschema"],
    "cli": ["click", "packaging", "yaml"],
    "parts/mcp": ["mcp", "httpx2"],
    "parts/otel": ["opentelemetry"],
    "shells/celery": ["celery", "kombu", "redis"],
    "shells/repl/prompt": ["prompt_toolkit"],
    "shells/webhook": ["starlette", "uvicorn"],
}


def statements(node):
    """Every node that runs, which those under `if TYPE_CHECKING` do not."""
    for child in ast.iter_child_nodes(node):
        if not (isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING"):
            yield child
            yield from statements(child)


def imports():
    """Each importer with what it imports, both as the parts of a dotted name."""
    for file in PACKAGE.rglob("*.py"):
        here = ["my_agent", *file.relative_to(PACKAGE).with_suffix("").parts]
        for node in statements(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from ((here, each.name.split(".")) for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                start = [*here[: -node.level or 0], *filter(None, (node.module or "").split("."))]
                yield from ((here, [*start, each.name]) for each in node.names)


def test_imports_run_one_way():
    def depth(module):  # owned files stand above all of lyman/
        return LAYERS.index(module[2]) if module[1] == "lyman" else -1

    ours = [(here, there) for here, there in imports() if there[0] == "my_agent"]

    assert len(ours) > 500
    assert [pair for pair in ours if depth(pair[0]) > depth(pair[1])] == []


def test_each_third_party_package_has_one_home():
    known = {*sys.stdlib_module_names, "my_agent"}
    found = {}
    for here, (package, *_) in imports():
        if package not in known:
            path = "/".join(here[2:]) + "/"
            home = next((home for home in HOMES if path.startswith(f"{home}/")), path)
            found.setdefault(home, set()).add(package)

    assert found == {home: set(packages) for home, packages in HOMES.items()}


def test_the_script_imports_nothing_that_it_does_not_use(project):
    program = "import sys, my_agent.script; print(*sys.modules)"
    loaded = set(project.python("-c", program).stdout.split())

    assert "my_agent.lyman.model.wire.transport" in loaded
    unused = [f"my_agent.lyman.{name}" for name in ("parts", "cli", "trace", "replay", "bulk")]
    assert not loaded & {*unused, "click", "anyio", "asyncio", "fastjsonschema", "sqlite3"}


def test_all_of_the_repository_passes_ruff():
    for check in (["check"], ["format", "--check"]):
        command = [sys.executable, "-m", "ruff", *check, "--no-cache"]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

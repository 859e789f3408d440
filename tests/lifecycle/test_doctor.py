"""`lyman doctor` finds each kind of damage, and nothing else."""

import shutil

import pytest
from support.planting import git
from support.server import Server


def test_doctor_calls_no_server_runs_no_tool_and_writes_no_trace(site, server):
    site.edit("tools.py", "    return datetime", "    open('ran', 'w')\n    return datetime")
    site.commit()

    site.ok("doctor", LYMAN_BASE_URL=server.url, LYMAN_TRACE="run.jsonl", LYMAN_MAX_ROUNDS=1)

    assert not server.requests and not site.status()


def test_a_circuit_with_stock_parts_passes_every_time(site):
    site.append(
        "agent.py",
        """
from .lyman.parts.cache import cached
from .lyman.parts.fallback import fallback
from .lyman.parts.structured import structured_output
from .lyman.parts.text_tools import text_tools

def spliced(rounds, model):
    parts = structured_output(list[int]), text_tools(), fallback("other")
    return circuit(rounds, model).splice(*parts).wrap("send", cached("replies.sqlite"))

AGENT = AGENT.replace(circuit=spliced)
""",
    )

    assert site.ok("doctor") == site.ok("doctor")


NESTED = """
from .lyman.parts.structured import structured_output
from .lyman.parts.subagent import consult, subagent
from .lyman.pipeline import side_worker
from .lyman.runner import Runner

HELPER = Agent(circuit, MODEL).from_env()
SORTER = HELPER.splice(structured_output(list[int]))

def reply(conversation):
    assert Runner(HELPER).ask("Is this spam?").answer

def spliced(rounds, model):
    stock = circuit(rounds, model).splice(subagent(HELPER, name="helper", description="Helps."))
    return stock.starting_with({stage})

AGENT = AGENT.replace(circuit=spliced)
"""


@pytest.mark.parametrize("stage", ["side_worker(reply)", "consult(SORTER, 'numbers')"])
def test_an_agent_with_agents_inside_passes_with_no_request(site, server, stage):
    site.append("agent.py", NESTED.format(stage=stage))

    site.ok("doctor", LYMAN_BASE_URL=server.url)
    assert not server.requests


def test_a_circuit_with_agents_inside_still_fails_when_it_lacks_a_stage(site):
    site.append("agent.py", NESTED.format(stage="side_worker(reply)"))
    site.edit("agent.py", "| tool_execution(TOOLS)", "")

    assert "FAIL  circuit()" in site.refused("doctor", code=1)


def test_a_circuit_that_answers_from_examples_passes_with_no_request(project, server):
    rows = "".join(f"What time is it in {n}?,late\nAny apples {n}?,none\n" for n in range(9))
    (project.root / "cases.csv").write_text("input,equals\n" + rows)
    project.append("agent.py", "from .lyman.parts.examples import examples")
    project.append("agent.py", "AGENT = AGENT.splice(examples('cases.csv', vote=0.5))")

    done = project.lyman("doctor", LYMAN_EMBED_MODEL="embedder")

    assert done.returncode == 0 and not server.requests, done.stdout


def test_live_fails_with_the_server_and_only_then(site):
    site.ok("doctor", "--live")

    with Server() as gone:
        pass
    assert "1 of 10 checks failed" in site.refused(
        "doctor", "--live", code=1, LYMAN_BASE_URL=gone.url
    )


def test_the_users_own_choices_are_no_failure(site):
    for name in ("README.md", "src/my_agent/script.py"):
        (site.root / name).unlink()
    shutil.rmtree(site.root / ".git")
    site.edit("agent.py", "chat_completion(model, TOOLS)", "chat_completion(model)")
    site.edit("agent.py", "| tool_execution(TOOLS)", "")

    assert "git init" in site.ok("doctor")


@pytest.mark.parametrize(
    ("file", "addition", "expected"),
    [
        ("lyman/pipeline/run.py", "def broken(:", "src/my_agent/lyman/pipeline/run.py, line"),
        ("lyman/host/__init__.py", "def broken(:", "src/my_agent/lyman/host/__init__.py, line"),
        ("lyman/sample/clash.py", "'''\n<<<<<<< before\n'''", "clash.py, line 23: resolve"),
        ("lyman/sample/clash.py.rej", "@@", "clash.py.rej holds edits"),
        ("lyman/shells/tcp.py", "", "updates pass it by. Move it away, and run `lyman add daemon`"),
        ("lyman/.gitignore", "turn.py", "Git ignores src/my_agent/lyman/turn.py"),
        ("script.py", "import no_such_module", "script: src/my_agent/script.py, line"),
        ("script.py", "raise SystemExit(0)", "FAIL  every shell imports"),
        ("tools.py", "TOOLS.append(current_time)", "Two tools are called 'current_time'"),
        ("agent.py", "del AGENT", "Cannot load AGENT"),
        ("../../.copier-answers.yml", "<<<<<<< HEAD\n: [", ".copier-answers.yml does not parse"),
        ("../../.copier-answers.yml", "ledger: 3", ".copier-answers.yml is damaged"),
        ("lyman/cli/manifest.lock", "}", "Cannot read src/my_agent/lyman/cli/manifest.lock"),
        ("../../.copier-answers.yml", "model: other", "model was edited"),
    ],
)
def test_damage_is_named(site, file, addition, expected):
    site.append(file, addition)

    assert expected in site.refused("doctor", code=1)


@pytest.mark.parametrize(
    "stage", ["tool_execution(TOOLS)", "requeue(rounds)", "relay_worker(finish_if_done)"]
)
def test_a_circuit_that_lacks_a_stage_fails(site, stage):
    site.edit("agent.py", f"| {stage}", "")

    assert "FAIL  circuit()" in site.refused("doctor", code=1)


def test_missing_files_and_dependencies_are_named(site):
    (site.package / "lyman/turn.py").unlink()
    site.edit("lyman/cli/manifest.lock", '"needs": [', '"needs": ["anyio>=999", "not-installed", ')

    said = site.refused("doctor", code=1)

    assert "lyman add turn" in said and "uv add 'anyio>=999' not-installed" in said


def test_a_missing_development_dependency_is_a_plain_message(site):
    without_yaml = (
        "import sys; sys.modules['yaml'] = None; import my_agent.lyman.cli as c; c.main()"
    )

    assert site.python("-c", without_yaml, "--help").returncode == 0
    said = site.python("-c", without_yaml, "list").stderr
    assert "uv sync" in said and "Traceback" not in said
    said = site.python("-c", without_yaml.replace("yaml", "click"), "list").stderr
    assert "uv sync" in said and "Traceback" not in said


def test_an_ejected_module_that_a_new_package_hides_is_named(site):
    site.ok("eject", "sample/ejected")
    site.edit("lyman/cli/manifest.lock", "sample/ejected.py", "sample/ejected/__init__.py")

    assert "ejected.py no longer runs: it is hidden by the new" in site.refused("doctor", code=1)


@pytest.mark.parametrize("ignored", [False, True])
def test_update_will_not_risk_a_module_of_yours_that_git_does_not_show(site, ignored):
    git(site.root, "config", "status.showUntrackedFiles", "no")
    (site.root / ".git/info/exclude").write_text("arrived.py" * ignored)
    site.append("lyman/sample/arrived.py", "mine = 1")

    assert "arrived.py" in site.refused("update")

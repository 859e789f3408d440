import json
import subprocess
from functools import cache
from pathlib import Path

import pytest
from my_agent.lyman.cli.diagram import mermaid, tree
from my_agent.lyman.cli.pages import write_page
from my_agent.lyman.model import on_delta
from my_agent.lyman.parts.subagent import consult, hand_off, subagent
from my_agent.lyman.pipeline import filter_worker, relay_worker
from my_agent.lyman.roles import REQUEST
from my_agent.lyman.runner import Runner
from my_agent.lyman.trace.outline import outline, walk
from support.browser import MARKUP, chromium, fits_the_window, visit  # noqa: F401
from support.planting import ROOT
from support.traces import echoing, first, spliced

NAME = 'x"] --> evil["<b>*a*</b> `b` \x1b[2J\nend'


@pytest.fixture
def odd(project):
    """A project with a worker whose name and docstring look like markup, and which must not run."""
    worker = f"relay_worker(odd, name={NAME!r})"
    project.edit("agent.py", "| requeue(rounds)", f"| {worker} | requeue(rounds)")
    project.append("agent.py", f"def odd(item):\n    {MARKUP!r}\n    raise SystemExit(9)")
    project.append("tools.py", "print('Loading tools.')")
    return project


def test_the_tree_shows_each_stage_with_the_back_edge_and_the_exit(odd, server):
    lines = odd.lyman("diagram").stdout.splitlines()
    assert "loops until is_finished" in lines[0]
    [send] = [line for line in lines if "─ send " in line]
    assert send.startswith("│  │  ") and "Posts the request" in send
    assert "\\x1b[2J end" in lines[-3] and MARKUP in lines[-3]
    assert "requeue" in lines[-2] and "back-edge" in lines[-2]
    assert lines[-1].startswith("└─ is_finished") and "exit" in lines[-1]
    assert not server.requests


def test_json_names_the_source_line_of_each_worker(odd):
    root = json.loads(odd.lyman("diagram", "--format", "json").stdout)
    assert (root["format"], root["loop"]) == (1, "until is_finished")
    *_, worker, back, out = root["stages"]
    assert (worker["name"], back["tags"], out["tags"]) == (NAME, ["back-edge"], ["exit"])
    file, line = worker["source"].split(":")
    assert (odd.root / "src" / file).read_text().splitlines()[int(line) - 1] == "def odd(item):"


def test_mermaid_keeps_a_name_inside_its_label(odd):
    text = odd.lyman("diagram", "--format", "mermaid").stdout
    assert "n_5 -. back-edge .-> n_0" in text and "n_6 == exit ==>" in text
    [line] = [line.strip() for line in text.splitlines() if "evil" in line]
    assert line.startswith('n_4["x#34;#93; #45;#45;#62; evil') and line.count('"') == 2
    assert not set(line) & set("<>*`\x1b")


def test_the_page_opens_from_one_node_down_to_the_workers(odd, visit):  # noqa: F811
    assert odd.lyman("diagram", "--out", "circuit.html").returncode == 0
    page = visit(odd.root / "circuit.html")
    assert page.locator(".stage:visible").count() == 1
    page.get_by_text("loops until is_finished").click()
    shown = page.inner_text("main")
    assert all(text in shown for text in ("back-edge", "exit", MARKUP, "<b>*a*</b>"))
    assert "Posts the request" not in shown
    page.get_by_text("chat_completion", exact=True).click()
    assert page.get_by_text("reply", exact=True).is_visible()
    page.get_by_text("Open all").click()
    send = page.locator(".worker", has_text="Posts the request").inner_text()
    assert "relay" in send and "my_agent/lyman/model/gang.py:" in send


def test_a_miswired_circuit_and_a_wrong_target_get_plain_messages(project):
    done = project.lyman("diagram", "--out", "src/my_agent/agent.py")
    assert done.returncode == 2 and "left as it is" in done.stderr
    project.edit("agent.py", "tool_execution(TOOLS)", "tool_execution(TOOLS).remove('nope')")
    done = project.lyman("diagram")
    assert done.returncode == 2 and "No stage is called 'nope'" in done.stderr
    assert "Traceback" not in done.stderr


def names_in(project, *options, **variables):
    done = project.lyman("diagram", "--format", "json", *options, **variables)
    assert done.returncode == 0, done.stderr
    return [node["name"] for node in walk(json.loads(done.stdout))]


@pytest.mark.parametrize(
    ("shell", "its_own"),
    [
        ("repl", {"ask_the_user"}),
        ("script", {"save_turn"}),
        ("webhook", {"log_call", "save_turn"}),
        ("celery", {"note_outage"}),
        ("mcp_server", set()),
    ],
)
def test_a_shell_is_drawn_with_all_that_it_adds_and_nothing_is_touched(
    project, server, shell, its_own
):
    trace = project.root / "run.jsonl"
    names = names_in(project, "--shell", shell, LYMAN_TRACE=trace, LYMAN_PORT=server.port)
    assert {*its_own, "send", "trace_begin", "trace_request", "trace_end"} <= {*names}
    assert not (server.connections or trace.exists() or (project.root / ".lyman").exists())


def test_the_diagram_of_a_shell_is_the_circuit_that_its_turn_goes_through(project):
    trace = project.root / "run.jsonl"
    project.run("script", "--verbose", "hi", LYMAN_TRACE=trace)
    recorded = json.loads(trace.read_text().splitlines()[1])["value"]["circuit"]
    drawn = names_in(project, "--shell", "script", "--", "--verbose")
    assert drawn == [node["name"] for node in walk(recorded)] and "report_call" in drawn


@pytest.mark.parametrize("shell", ["script", "repl", "daemon", "batch"])
def test_a_shell_file_of_the_first_release_is_drawn(project, server, shell):
    released = f"f7bc9af:template/src/{{{{ package_name }}}}/{shell}.py"
    source = subprocess.check_output(["git", "show", released], cwd=ROOT)
    (project.package / f"{shell}.py").write_bytes(source)
    broker = f"redis://127.0.0.1:{server.port}"
    names = names_in(project, "--shell", shell, LYMAN_PORT=server.port, LYMAN_BROKER_URL=broker)
    assert "send" in names and not server.connections


def test_a_shell_that_cannot_be_drawn_gets_a_plain_message(project, server):
    connects = f"import socket\nsocket.create_connection(('127.0.0.1', {server.port}))\n"
    (project.package / "eager.py").write_text(connects)
    for shell, message in [
        ("eager", "sends and serves nothing"),
        ("tools", "built no Runner"),
        ("a.b", "no shell"),
    ]:
        done = project.lyman("diagram", "--shell", shell)
        assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr
    assert not server.connections


@cache
def decorated(conversation):
    """Checks the order, in
    three steps:
    - that it exists,
      and is paid
    - that it was sent

    1. first
    2. second
    """


class Counter:
    def __call__(self, conversation):
        return conversation


def is_polite(conversation):
    return True


def show_text(delta):
    pass


@pytest.fixture
def rich():
    inner = echoing("demo")
    agent = spliced(
        inner,
        lambda c: c.before("is_finished", filter_worker(is_polite)),
        lambda c: c.after(REQUEST, on_delta(show_text)),
        subagent(inner, name="helper"),
        *map(first, [hand_off(inner), consult(inner, "topic")]),
        *map(first, map(relay_worker, [decorated, Counter()])),
    )
    return outline(agent.circuit, Runner(agent).circuit)


def test_each_circuit_inside_another_has_its_own_loop_and_exit(rich):
    loops = {node["name"]: node["loop"] for node in walk(rich) if "loop" in node}
    assert loops.keys() == {"circuit", "consult_topic", "hand_off", "subagent_helper_calls"}
    assert {*loops.values()} == {"until is_finished"}
    assert [node["name"] for node in walk(rich) if "exit" in node["tags"]] == ["is_finished"] * 4
    edges = [line.split() for line in mermaid(rich) if "back-edge" in line]
    assert len(edges) == 4 and all(edge[-1] == edge[0].rpartition("_")[0] + "_0" for edge in edges)
    assert sum("== exit" in line for line in mermaid(rich)) == 1


def test_a_listener_stands_aside_from_the_flow(rich):
    lines = [line.strip() for line in mermaid(rich)]
    [key] = [line.partition("[")[0] for line in lines if "show_text" in line]
    [arrow] = [line for line in lines if key in line.split()]
    assert arrow.endswith(f"-. as the reply arrives .-> {key}")
    assert any("show_text" in line and "hears the reply" in line for line in tree(rich))


def test_the_page_gives_true_lines_and_lists_by_keyboard_in_a_narrow_window(rich, visit, tmp_path):  # noqa: F811
    write_page(tmp_path / "d.html", "d", rich, "diagram.css", "diagram.js", "diagram_page.js")
    page = visit(tmp_path / "d.html")
    page.set_viewport_size({"width": 400, "height": 800})
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    lines = Path(__file__).read_text().splitlines()
    for name, starts in {"decorated": "@cache", "Counter": "    def __call__"}.items():
        file, _, line = (
            page.locator(".worker", has_text=name).locator(".source").inner_text().rpartition(":")
        )
        assert file.endswith("test_diagram.py") and lines[int(line) - 1].startswith(starts)
    assert page.locator(".doc", has_text="Checks the order").inner_text().splitlines() == [
        "Checks the order, in three steps:",
        "- that it exists, and is paid",
        "- that it was sent",
        "1. first",
        "2. second",
    ]
    assert "exit" not in page.locator(".worker", has_text="is_polite").inner_text()
    page.get_by_text("Open all").press("Enter")
    assert page.locator(".flow.loop").count() == 4 and page.locator(".listener").is_visible()
    assert fits_the_window(page)

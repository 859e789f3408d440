import json

import pytest
from support.browser import MARKUP, chromium, visit  # noqa: F401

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
    assert lines[5].startswith("│  │  └─ send ") and "Posts the request" in lines[5]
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
    for name in ("chat_completion", "retry"):
        page.get_by_text(name, exact=True).click()
    send = page.locator(".worker", has_text="Posts the request").inner_text()
    assert "relay" in send and "my_agent/lyman/model/wire/send.py:" in send


def test_a_miswired_circuit_and_a_wrong_target_get_plain_messages(project):
    done = project.lyman("diagram", "--out", "src/my_agent/agent.py")
    assert done.returncode == 2 and "left as it is" in done.stderr
    project.edit("agent.py", "tool_execution(TOOLS)", "tool_execution(TOOLS).remove('nope')")
    done = project.lyman("diagram")
    assert done.returncode == 2 and "No stage is called 'nope'" in done.stderr
    assert "Traceback" not in done.stderr

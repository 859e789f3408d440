"""`lyman list`, `add`, `eject`, `diff` and `update`."""

import re
import shutil
import subprocess
import sys

import pytest
from support.planting import GIT_IDENTITY, ROOT, git, plant


def edit_answers(site, old, new):
    file = site.root / ".copier-answers.yml"
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_list_gives_each_role_and_state_without_the_template(site, history):
    edit_answers(site, str(history), "/no/such/template")
    assert {state for _, state in site.states().values()} == {"pristine", "available"}
    site.append("lyman/turn.py", "# mine")
    site.append("settings.py", "# mine")
    (site.package / "lyman/sample/deleted.py").unlink()
    crlf = site.package / "lyman/conversation.py"
    crlf.write_bytes(crlf.read_bytes().replace(b"\n", b"\r\n"))
    site.ok("eject", "transport")

    assert {
        "conversation": ("managed", "pristine"),
        "turn": ("managed", "modified"),
        "sample/deleted": ("managed", "missing"),
        "model/wire/transport": ("ejected", "ejected"),
        "settings": ("owned", "modified"),
        "pyproject.toml": ("owned", "pristine"),
        "claude_skill": ("owned", "pristine"),
        "daemon": ("owned", "available"),
        "mcp": ("managed", "available"),
    }.items() <= site.states().items()
    table = site.ok("list", "--all")
    assert "forked at v1.0.0" in table and len(table.splitlines()) == len(site.states()) + 1
    *rows, rest = site.ok("list").splitlines()[1:]
    differing = {name for name, (_, state) in site.states().items() if state != "pristine"}
    assert {row.split()[0] for row in rows} == differing and "--all" in rest


def test_add_plants_an_extra_without_upgrading_and_updates_then_manage_it(site):
    site.append("agent.py", "# not committed")

    said = site.ok("add", "daemon", "src/my_agent/lyman/parts/mcp")

    assert "uv add 'mcp>=2.4'" in said
    assert site.answers()["_commit"] == "v1.0.0"
    assert "upstream" not in site.read("lyman/sample/pristine.py")
    assert site.read("agent.py").endswith("# not committed\n")
    assert site.states()["daemon"] == ("owned", "pristine")
    assert site.states()["shells/tcp"] == site.states()["mcp"] == ("managed", "pristine")

    assert site.ok("eject", "mcp").count("Ejected src/my_agent/lyman/parts/mcp/") > 1
    site.edit("lyman/shells/tcp.py", '"""', '# mine\n"""')
    (site.package / "daemon.py").unlink()
    site.commit()
    site.ok("update")
    merged = site.read("lyman/shells/tcp.py")
    assert merged.startswith("# mine\n") and merged.endswith("# from v2\n")
    assert not site.has("daemon.py")


def test_add_restores_deleted_files_and_overwrites_nothing(site):
    (site.package / "lyman/turn.py").unlink()
    (site.package / "settings.py").unlink()
    site.ok("add", "turn", "settings.py")
    assert not site.status()

    site.append("agent.py", "# mine")
    assert "move it away" in site.refused("add", "agent")
    (site.package / "daemon.py").write_text("mine = 1\n")
    assert "daemon.py exists and is untracked" in site.refused("add", "daemon")
    assert site.read("daemon.py") == "mine = 1\n" and not site.has("lyman/shells/tcp.py")
    assert ".copier-answers.yml" not in site.status()


def test_add_asks_before_it_replaces_an_ejected_file(site):
    site.append("lyman/turn.py", "# mine")
    site.ok("eject", "turn")

    assert "Replace it" in site.ok("add", "turn", stdin="n\n")
    assert site.read("lyman/turn.py").endswith("# mine\n")

    site.ok("add", "turn", stdin="y\n")
    assert not site.status()


def test_diff_keeps_your_changes_and_upstreams_apart_even_after_updates(site):
    for name in ("lyman/sample/ejected.py", "own/edited.py"):
        site.edit(name, "line_18 = 18", "line_18 = 'mine'")
    site.ok("eject", "sample/ejected")
    site.commit()
    site.update("v3.0.0")

    for name in ("sample/ejected", "src/my_agent/own/edited.py"):
        yours, theirs = site.ok("diff", name).split("upstream's changes")
        assert "+line_18 = 'mine'" in yours and "upstream" not in yours
        assert "+line_2 = 'upstream'" in theirs and "mine" not in theirs
    yours, theirs = site.ok("diff", "pyproject").split("upstream's changes")
    assert "(none)" in yours and '+    "idna>=1",' in theirs


def test_update_deletes_only_unedited_leftovers_and_fails_until_a_moved_edit_is_seen_to(site):
    site.append("lyman/sample/moved.py", "# mine")
    site.commit()

    said = site.refused("update", code=1)

    assert "ok    circuit() completes a tool round" in said
    assert "moved.py no longer runs: that code is now in src/my_agent/lyman/sample/arrived" in said
    assert not site.has("lyman/sample/dropped.py") and not site.has("lyman/folded/__init__.py")
    assert site.states()["sample/moved"] == ("retired", "modified")
    assert site.python("-c", "from my_agent.lyman.folded import line_1").returncode == 0
    assert "+# mine" in site.ok("diff", "sample/moved")

    (site.package / "lyman/sample/moved.py").unlink()
    site.ok("doctor")


def test_what_was_added_on_a_branch_gets_the_upgrade_that_it_missed(site):
    site.ok("add", "otel")
    (site.package / "lyman/sample/pristine.py").unlink()
    site.commit()
    git(site.root, "checkout", "-qb", "feature")
    site.ok("add", "daemon", "sample/pristine")
    site.edit("lyman/shells/serving.py", '"""', '# mine\n"""')
    site.commit()
    git(site.root, "checkout", "-q", "-")
    assert "pristine.py is missing" in site.refused("update", "--vcs-ref=v2.0.0", code=1)
    site.commit()
    git(site.root, "merge", "-q", "--no-edit", "feature")

    assert site.states()["shells/tcp"] == ("managed", "outdated")
    assert "tcp.py has missed an upgrade" in site.refused("doctor", code=1)
    said = site.update("v3.0.0")
    assert "daemon was added at v1.0.0" in said and "otel" not in said
    site.commit()
    site.ok("update")

    states = site.states()
    assert states["shells/tcp"] == states["sample/pristine"] == ("managed", "pristine")
    assert site.read("lyman/shells/tcp.py").endswith("# from v2\n")
    serving = site.read("lyman/shells/serving.py")
    assert serving.startswith("# mine\n") and serving.endswith("# from v2\n")


def test_commands_that_start_together_plant_their_extra_once_and_need_no_git(site):
    shutil.rmtree(site.root / ".git")
    assert "eval" in site.ok("--help") and not site.has("lyman/cli/eval")
    site.run("script", "what time is it?", LYMAN_TRACE="run.jsonl")

    commands = [["eval", "--help"], ["view", "run.jsonl"], ["doctor", "--live"]]
    running = [site.start("lyman.cli", *arguments) for arguments in commands]
    said = [process.communicate(timeout=120) for process in running]

    assert [process.returncode for process in running] == [0, 0, 0], said
    assert sum("needs the extra lab" in stderr for _, stderr in said) == 1
    assert not any("extra lab" in stdout for stdout, _ in said)
    assert site.answers()["_commit"] == "v1.0.0" and "lab" in site.answers()["extras"]
    assert site.states()["bulk/rows"] == ("managed", "pristine")


def test_a_diagram_plants_the_pages_only_when_it_is_to_be_one(site):
    site.ok("diagram", "--out", "circuit.mmd")
    assert not site.has("lyman/cli/pages")

    site.ok("diagram", "--out", "circuit.html")

    assert "finish_if_done" in (site.root / "circuit.html").read_text(encoding="utf-8")


def test_a_command_whose_extra_cannot_be_planted_says_why(site, history):
    edit_answers(site, str(history), "/no/such/template")

    said = site.refused("eval", "cases.jsonl")

    assert "needs the extra lab" in said and "/no/such/template" in said


def test_update_fails_on_a_conflict(site):
    site.edit("lyman/sample/clash.py", "line_2 = 2", "line_2 = 'mine'")
    site.commit()

    said = site.refused("update", code=1)

    assert "conflict with upstream's in src/my_agent/lyman/sample/clash.py" in said
    assert "clash.py, line 2: resolve the conflict" in said


def test_update_says_what_to_do_about_git(site):
    site.append("agent.py", "# mine")
    assert "(src/my_agent/agent.py). Commit or stash" in site.refused("update")

    (site.package / "lyman/.gitignore").write_text("turn.py\n")
    site.commit()
    assert "Git ignores src/my_agent/lyman/turn.py" in site.refused("update")

    shutil.rmtree(site.root / ".git")
    assert "git init" in site.refused("update")


@pytest.mark.parametrize(
    ("source", "command"),
    [
        ("/no/such/template", ["update"]),
        ("/no/such/template", ["add", "daemon"]),
        ("git+file:///no/such/template", ["diff", "turn"]),
    ],
)
def test_a_missing_template_is_a_plain_message(site, history, source, command):
    edit_answers(site, str(history), source)
    site.commit()

    said = site.refused(*command, COPIER_CACHE_DIR=site.root.parent / "cache")

    assert source in said and "_src_path" in said


def test_a_version_that_the_template_never_had_is_a_plain_message(site):
    edit_answers(site, "v1.0.0", "v1.0.0-1-gabcdef0")
    site.commit()

    assert "planted from uncommitted changes" in site.refused("update")


def test_wrong_names_get_the_next_step(site):
    assert "Did you mean conversation" in site.refused("eject", "conversaton")
    assert "Did you mean daemon" in site.refused("add", "deamon")
    assert "lyman list" in site.refused("diff", "../elsewhere.py")
    assert "Give its path" in site.refused("eject", "pristine")
    assert "already yours" in site.refused("eject", "turn", "agent")
    assert "lyman add mcp" in site.refused("eject", "mcp")
    assert "doctor" in site.refused("docter")
    assert not site.status()


def test_a_newer_ledger_is_refused_and_left_alone(site):
    edit_answers(site, "format: 2", "format: 3")
    site.commit()

    assert "format 3" in site.refused("eject", "turn")
    assert "newer" in site.copier("recopy", "--defaults", "--overwrite").stderr
    assert not site.status()


def test_the_command_acts_on_the_project_that_it_is_run_in(site, history, tmp_path):
    other = tmp_path / "other"
    plant(history, other, archetype="script", package_name="other")

    def installed_lyman(folder, *arguments):
        argv = [sys.executable, "-m", "my_agent.lyman.cli", *arguments]
        return subprocess.run(argv, cwd=folder, env=site.env(), capture_output=True, text=True)

    assert "src/other/lyman/turn.py" in installed_lyman(other / "tests", "eject", "turn").stdout
    assert "not inside a lyman project" in installed_lyman(tmp_path, "eject", "turn").stderr
    assert not site.status()

    twin = site.copy_to(tmp_path / "twin")
    twin.append("agent.py", "raise RuntimeError('only in the twin')")
    assert "only in the twin" in installed_lyman(twin.root, "doctor").stdout

    said = installed_lyman(site.package / "lyman/tools", "eject", "gang.py").stdout
    assert "Ejected src/my_agent/lyman/tools/gang.py" in said


def test_the_example_in_the_manual_runs(site):
    example = re.search(r"```sh\n(.*?)```", (ROOT / "docs/updating.md").read_text(), re.DOTALL)[1]
    script = f'lyman() {{ "{sys.executable}" -m my_agent.lyman.cli "$@"; }}\n{example}'

    subprocess.run(["sh", "-ec", script], cwd=site.root, env=site.env(**GIT_IDENTITY), check=True)

    assert site.answers()["_commit"] == "v4.0.0"
    assert site.states()["model/wire/transport"] == ("ejected", "ejected")

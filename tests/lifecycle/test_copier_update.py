"""What plain `copier update` does to each role, with no help from the `lyman` command."""

import shutil
import sys

import pexpect
import pytest
from support.planting import commit_all, git

MINE, THEIRS = "line_18 = 'mine'", "line_2 = 'upstream'"


def contents(folder):
    files = (f for f in folder.rglob("*") if f.is_file() and "__pycache__" not in f.parts)
    return {file: file.read_bytes() for file in files if ".git" not in file.parts}


def test_each_role_through_four_releases(site):
    for name in ("merged", "ejected", "dropped", "moved", "ejected_gone"):
        site.edit(f"lyman/sample/{name}.py", "line_18 = 18", MINE)
    site.edit("lyman/sample/clash.py", "line_2 = 2", "line_2 = 'mine'")
    site.edit("own/edited.py", "line_2 = 2", "line_2 = 'mine'")
    (site.package / "lyman/sample/deleted.py").unlink()
    (site.package / "lyman/sample/my_own.py").write_text("mine = 1\n")
    (site.package / "own/deleted.py").unlink()
    (site.package / "own/renamed.py").rename(site.package / "own/new_name.py")
    (site.package / "own/arrived.py").write_text("here_first = 1\n")
    shutil.rmtree(site.package / "widgets")
    with (site.root / ".gitignore").open("a") as file:
        file.write("CLAUDE.md\n")
    (site.root / "CLAUDE.md").write_text("Private notes.\n")
    (site.root / ".env").write_text("LYMAN_API_KEY=secret\n")
    git(site.root, "rm", "-q", "--cached", "-f", "CLAUDE.md")
    # Copier replays the whole project as one patch, so no odd file may spoil it.
    (site.root / "logo.png").write_bytes(bytes(range(256)))
    (site.root / 'café "1".csv').write_bytes(b"caf\xe9;\r\n\xff\r\n\xe9")
    (site.root / "link").symlink_to("README.md")
    site.ok("eject", "sample/ejected", "ejected_gone")
    site.commit()
    lyman = site.package / "lyman"
    kept = [lyman / f"sample/{name}.py" for name in ("ejected", "ejected_gone", "dropped", "moved")]
    kept += [lyman / "sample/my_own.py"]

    def yours():
        return {
            file: content
            for file, content in contents(site.root).items()
            if (file in kept or lyman not in file.parents) and file.name != ".copier-answers.yml"
        }

    before = yours()

    said = site.update("v2.0.0")

    assert THEIRS in site.read("lyman/sample/pristine.py")
    assert {MINE, THEIRS} <= set(site.read("lyman/sample/merged.py").splitlines())
    clash = site.read("lyman/sample/clash.py")
    assert "<<<<<<<" in clash and THEIRS in clash and "line_2 = 'mine'" in clash
    assert "UU src/my_agent/lyman/sample/clash.py" in site.status()
    assert THEIRS in site.read("lyman/sample/arrived.py")
    assert not site.has("lyman/sample/deleted.py") and not site.has("widgets")
    assert yours() == before
    assert said.count("sample/ejected.py") == 1
    assert "changed src/my_agent/lyman/sample/ejected.py, which you ejected at v1.0.0" in said
    assert "removed src/my_agent/lyman/sample/ejected_gone.py" in said
    assert "lyman/sample/moved.py. Its code is now in lyman/sample/arrived.py" in said
    assert "newer src/my_agent/script.py" in said
    assert "Your own src/my_agent/own/arrived.py was kept" in said
    assert "uv add 'idna>=1'" in said

    (lyman / "sample/clash.py").write_text("resolved = 1\n")
    site.commit()
    said = site.update("v3.0.0")

    assert "'v3'" in site.read("lyman/sample/pristine.py")
    assert site.read("lyman/sample/clash.py") == "resolved = 1\n"
    assert "src/my_agent" not in said and "uv add" not in said
    assert "folded.py is hidden by the old package" in site.refused("doctor", code=1)
    assert yours() == before

    site.commit()
    said = site.update("v4.0.0")

    assert said.count("src/my_agent") == said.count("sample/ejected.py") == 1
    assert yours() == before


def test_ticking_at_the_prompt_plants_and_unticking_deletes_nothing(site):
    arguments = ["-m", "copier", "update", "--vcs-ref=v2.0.0"]
    prompt = pexpect.spawn(
        sys.executable, arguments, cwd=site.root, env=site.env(), encoding="utf-8", timeout=120
    )
    prompt.expect("What else do you want planted")
    assert "Which of its models" not in prompt.before
    prompt.expect("claude_skill")
    # Up wraps round to claude_skill, the last. Two down from there is daemon.
    prompt.send("k jj \r")
    prompt.expect(pexpect.EOF)

    assert site.answers()["extras"] == ["daemon"]
    assert site.has("daemon.py") and site.has("lyman/shells/tcp.py")
    assert (site.root / ".claude/skills/lyman/SKILL.md").exists()
    assert site.has("own/arrived.py"), "a new owned file is planted once"

    site.append("lyman/shells/tcp.py", "# mine")
    site.commit()
    said = site.update("v3.0.0", "-d", "extras=[mcp]")

    assert site.has("daemon.py") and site.read("lyman/shells/tcp.py").endswith("# mine\n")
    assert site.has("lyman/parts/mcp") and "uv add 'mcp>=2.4'" in said
    assert "pyproject.toml" not in site.status()

    for name in ("daemon.py", "lyman/shells/tcp.py"):
        (site.package / name).unlink()
    (site.package / "lyman/folded/__init__.py").unlink()
    assert "pyproject.toml does not list all that is needed" in site.ok("doctor")


@pytest.mark.parametrize(
    ("answer", "advice"),
    [
        ("package_name=other", "plant a new project"),
        ("model=other", "settings.py"),
        ("base_url=http://127.0.0.1:9/v1", "settings.py"),
    ],
)
def test_an_answer_that_could_not_take_effect_is_refused(site, answer, advice):
    said = site.refused("update", "--data", answer)

    assert "cannot be changed" in said and advice in said
    assert not site.status()


def test_another_archetype_is_planted_and_said_not_to_be_the_command(site):
    said = site.update(":current:", "-d", "archetype=daemon")

    assert site.has("daemon.py") and site.has("script.py")
    assert 'my-agent = "my_agent.daemon:main"' in said and "has not changed" in said
    assert (site.answers()["archetype"], site.answers()["extras"][-1]) == ("script", "daemon")


def test_recopy_also_leaves_owned_and_ejected_files(site):
    site.append("agent.py", "# mine")
    site.append("lyman/turn.py", "# mine")
    (site.root / "README.md").unlink()
    site.ok("eject", "turn")
    site.commit()

    done = site.copier("recopy", "--defaults", "--overwrite", "--vcs-ref=v1.0.0")

    assert done.returncode == 0, done.stderr
    assert not site.status(), "Copier and `lyman` also write the answers file alike"


def test_an_existing_project_keeps_its_files_and_is_told_what_to_add(site, history, tmp_path):
    site.root = tmp_path / "big [repo]" / "my-agent"
    site.root.mkdir(parents=True)
    names = ["CLAUDE.md", "pyproject.toml", "README.md", ".gitignore", ".copier-answers.yml"]
    for name in names:
        (site.root / name).write_text("# ours\n" if "answers" not in name else "ours: true\n")
    before = contents(site.root)
    copy = ["copy", "--defaults", "--overwrite", "-r", "v1.0.0", "-d", "archetype=script"]

    refused = site.copier(*copy, history, ".")
    assert "--answers-file .copier-answers.lyman.yml" in refused.stderr
    assert contents(site.root) == before

    said = site.copier(*copy, "-a", ".copier-answers.lyman.yml", history, ".").stderr
    for advice in ("@AGENTS.md", "uv add 'anyio>=", "my_agent.lyman.cli:main", "*.sqlite*"):
        assert advice in said
    assert "lyman add claude_skill" in site.refused("add", "claude_md")

    commit_all(site.root.parent)
    site.ok("update")
    assert THEIRS in site.read("lyman/sample/pristine.py")
    assert before.items() <= contents(site.root).items()


def test_a_template_given_by_a_relative_path_is_found_again(site, history, tmp_path):
    (tmp_path / "lyman").symlink_to(history)
    site.root = tmp_path
    said = site.copier("copy", "--defaults", "-d", "archetype=script", "lyman", "bot").stderr
    site.root = tmp_path / "bot"

    assert "cd bot" in said and "git init" in said and "pyproject.toml, and" not in said
    assert site.answers()["_src_path"] == str(history.resolve())
    assert site.answers()["_commit"] == "v4.0.0"


def test_an_untagged_template_updates_from_a_git_url(site, history, tmp_path, monkeypatch):
    monkeypatch.setenv("COPIER_CACHE_DIR", str(tmp_path / "cache"))
    template = tmp_path / "template"
    git(tmp_path, "clone", "-q", "--no-tags", history, template)
    site.root = tmp_path / "other" / "my-agent"
    site.root.mkdir(parents=True)
    site.copier("copy", "--defaults", "-d", "archetype=script", f"git+file://{template}", ".")
    site.commit()
    (template / "template/src/{{ package_name }}/lyman/sample/pristine.py").write_text("new = 1\n")
    commit_all(template)

    site.ok("update")

    assert site.read("lyman/sample/pristine.py") == "new = 1\n"


def test_a_release_that_was_not_regenerated_cannot_delete_a_file(site, history, tmp_path):
    template = tmp_path / "template"
    git(tmp_path, "clone", "-q", history, template)
    (template / "template/src/{{ package_name }}/lyman/sample/merged.py").unlink()
    commit_all(template)
    answers = site.root / ".copier-answers.yml"
    answers.write_text(answers.read_text().replace(str(history), str(template)))
    site.commit()

    assert "regenerate.py" in site.refused("update", "--vcs-ref=HEAD")
    assert not site.status()

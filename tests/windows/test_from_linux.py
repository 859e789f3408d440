"""What a Linux machine can check of other systems."""

import shutil

import pytest
from support.planting import git, give_crlf_line_ends, plant


def test_the_runtimes_tests_pass_under_wine(repository, tmp_path):
    options = ["-q", "-pwindows.without_planting", "-pno:cacheprovider", f"--basetemp={tmp_path}"]
    variables = {"PYTHONPATH": "tests", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}
    # -B, as pytest's bytecode would hold Windows paths, and be read on Linux too.
    done = repository.python("-Bm", "pytest", "tests/runtime", *options, timeout=900, **variables)
    assert done.returncode == 0, done.stdout + done.stderr


def test_what_holds_a_conversation_is_closed_to_other_users(checkout):
    """Wine turns an access list into a mode. The system's own account becomes the group."""
    checkout.write("items.txt", "hello\n")
    checkout.ok("script", "--session=work", "hello", LYMAN_TRACE="trace.jsonl")
    checkout.ok("batch", "items.txt", "--out=results.csv")

    names = [".lyman", ".lyman/sessions.sqlite", "trace.jsonl", "results.csv"]
    modes = {name: (checkout.root / name).stat().st_mode & 0o777 for name in names}
    assert modes == dict.fromkeys(names, 0o770)


def test_a_celery_worker_says_that_it_cannot_run(checkout, server):
    broker = f"redis://127.0.0.1:{server.port}"  # never reached
    done = checkout.python(
        "-m", "celery", "-A", "my_agent.worker", "worker", LYMAN_BROKER_URL=broker
    )
    assert done.returncode == 2 and "Windows" in done.stderr and "Traceback" not in done.stderr


def test_a_command_to_copy_comes_through_cmd_whole(checkout):
    program = """
import os, sys
from my_agent.lyman.cli.project import for_shell
words = for_shell("anyio>=4", "celery[redis]>=5.7", "my cases.csv")
os.system(f"{sys.executable} show.py {words}")
"""
    checkout.write("show.py", "import sys; print(sys.argv[1:])")
    done = checkout.python("-c", program)
    assert done.stdout == "['anyio>=4', 'celery[redis]>=5.7', 'my cases.csv']\n", done.stderr


def test_copier_plants_the_same_project_from_a_crlf_template(repository, template_url, tmp_path):
    template = tmp_path / "template"
    git(tmp_path, "clone", "-q", template_url.removeprefix("git+"), template)
    shutil.rmtree(template / ".git")  # which Copier could not read without Git for Windows
    give_crlf_line_ends(template)
    options = ["-m", "copier", "copy", "-lq", "-d", "archetype=script", template]
    done = repository.python(*options, tmp_path / "windows/my-agent")
    assert done.returncode == 0, done.stderr
    plant(template_url, tmp_path / "linux/my-agent", archetype="script")

    assert texts_in(tmp_path / "windows/my-agent") == texts_in(tmp_path / "linux/my-agent")


def texts_in(root):
    """Each file but the answers, which name where the template was."""
    files = [each for each in root.rglob("*.*") if each.is_file() and each.suffix != ".yml"]
    return {file.relative_to(root): file.read_text("utf-8") for file in files}


@pytest.mark.parametrize("platform", ["win32", "darwin"])
def test_the_project_passes_mypy_for(platform, project):
    done = project.python("-m", "mypy", "--strict", f"--platform={platform}", PYTHONPATH="")
    assert done.returncode == 0, done.stdout + done.stderr

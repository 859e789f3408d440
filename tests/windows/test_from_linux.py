"""What a Linux machine can check of other systems."""

import pytest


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


def test_a_command_to_copy_is_quoted_for_cmd_as_well(checkout):
    checkout.write("pyproject.toml", checkout.read("pyproject.toml").replace('"anyio>=4",', ""))
    assert 'uv add "anyio>=4"' in checkout.run("lyman.cli", "doctor").stdout


@pytest.mark.parametrize("platform", ["win32", "darwin"])
def test_the_project_passes_mypy_for(platform, project):
    done = project.python("-m", "mypy", "--strict", f"--platform={platform}", PYTHONPATH="")
    assert done.returncode == 0, done.stdout + done.stderr

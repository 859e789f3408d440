"""How many public tasks lyman and its peers get right on a real model. See docs/results.md."""

import argparse
import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import banking77
import bfcl

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent))

from bench import environment, print_row  # noqa: E402
from peers import NO_TELEMETRY, PEERS  # noqa: E402
from support.planting import plant, snapshot  # noqa: E402

SUITES = {"bfcl": bfcl, "banking77": banking77}
REQUIREMENTS = {
    "pydantic_ai": PEERS["pydantic_ai"],
    "openai_agents": PEERS["openai_agents"],
    "forge": ["forge-guardrails"],
    "dspy": ["dspy[openai]", "numpy"],
}


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("data", type=Path, help="the folder with bfcl.jsonl and banking77/")
    parser.add_argument("url", help="the model server, such as http://127.0.0.1:8080/v1")
    parser.add_argument("model")
    parser.add_argument("--work", type=Path, required=True, help="keeps environments and results")
    parser.add_argument("--clients", nargs="+", help="default: all")
    parser.add_argument("--first", type=int, help="run only this many tasks")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--pid", type=int, help="count this process's CPU time, not the clock's")
    return parser.parse_args()


def command_of(client, work):
    """Each peer has an environment of its own. lyman's clients share a newly planted project."""
    library = client if client in REQUIREMENTS else "lyman"
    folder = work / "envs" / library
    if library == "lyman" and not folder.exists():
        project = folder.with_name("planted") / "my-agent"
        template = snapshot(project.with_name("template"))
        plant(template, project, archetype="script", base_url="demo", extras=["learn"])
        environment(folder, project)
    elif not folder.exists():
        environment(folder, *REQUIREMENTS[library])
    return [folder / "bin" / "python", HERE.resolve() / "clients" / f"with_{library}.py", client]


def model_seconds(pid):
    if pid is None:
        return time.monotonic()
    fields = Path(f"/proc/{pid}/stat").read_text(encoding="utf-8").rpartition(")")[2].split()
    user, system = int(fields[11]), int(fields[12])
    return (user + system) / os.sysconf("SC_CLK_TCK")


def stored(file):
    lines = file.read_text(encoding="utf-8").splitlines() if file.exists() else []
    return {result["id"]: result for result in map(json.loads, lines)}


def run(tasks, files, options):
    """Task by task, so that the server's prompt cache helps. A stored result is not run again."""
    variables = {"LYMAN_BASE_URL": options.url, "LYMAN_MODEL": options.model, **NO_TELEMETRY}
    done = {client: stored(file) for client, file in files.items()}
    pending = [
        (task, client) for task in tasks for client in files if task["id"] not in done[client]
    ]
    with ExitStack() as stack:
        processes = {}
        for client in {client for _, client in pending}:
            process = subprocess.Popen(
                command_of(client, options.work.resolve()),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                encoding="utf-8",
                env=os.environ | variables,
                cwd=options.work,
            )
            processes[client] = stack.enter_context(process)
        for task, client in pending:
            result = attempt(processes[client], task, options.pid)
            with files[client].open("a", encoding="utf-8") as file:
                print(json.dumps(result), file=file)
            print(task["id"], client, result["outcome"], result["seconds"], file=sys.stderr)


def attempt(process, task, pid):
    question = {key: value for key, value in task.items() if key != "right"}
    began = model_seconds(pid)
    print(json.dumps(question), file=process.stdin, flush=True)
    result = json.loads(process.stdout.readline())
    return {"id": task["id"], "seconds": round(model_seconds(pid) - began, 2), **result}


def report(suite, tasks, files):
    print_row("Client", "Right", "Unsure", "Right of the rest", "Model seconds for each")
    print_row(*["---"] * 5)
    for client, file in files.items():
        results = stored(file)
        right = sum(suite.is_right(task, results[task["id"]]) for task in tasks)
        unsure = sum(results[task["id"]]["outcome"] == "unsure" for task in tasks)
        seconds = sum(results[task["id"]]["seconds"] for task in tasks) / len(tasks)
        share = right / max(len(tasks) - unsure, 1)
        print_row(client, f"{right} of {len(tasks)}", unsure, f"{share:.1%}", f"{seconds:.2f}")


def main():
    options = parse_options()
    suite = SUITES[options.suite]
    tasks = suite.tasks(options.data, options.split)[: options.first]
    folder = options.work / "results" / options.suite / options.model.replace("/", "_")
    folder.mkdir(parents=True, exist_ok=True)
    files = {client: folder / f"{client}.jsonl" for client in options.clients or suite.CLIENTS}
    run(tasks, files, options)
    report(suite, tasks, files)


main()

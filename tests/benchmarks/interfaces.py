"""Each of lyman's interfaces, on an input and on one ten times as large."""

import compileall
import json
import os
import random
import shutil
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx
import pexpect
from bench import Cost, cpu_of_children, environment, least, measure, planted, print_row
from embedding import embedding_rows
from labelled import labelled_rows
from support.planting import Project, all_extras, commit_all, free_port, git, wait_until
from support.workers import Cluster

MORE_TOOLS = '''
import os


def lookup(key: str, limit: int = 10, tags: list[str] | None = None) -> str:
    """Look something up.

    Args:
        key: What to look for.
    """
    return key


TOOLS += [tool(lookup, name=f"lookup{n}") for n in range(int(os.environ.get("TOOLS", 0)))]
work.max_result = int(os.environ.get("MAX_RESULT", work.max_result))
'''
FITTING = """
import os

if os.environ.get("FIT"):
    from .lyman.parts.context import fit_context

    AGENT = AGENT.replace(circuit=lambda *given: circuit(*given).splice(fit_context(4096)))
"""
WORDS = ["a", "the", "server", "answered", "configuration", "of", "disk", "naïve,", "完成", "42."]


def prose(words, seed=0):
    return " ".join(random.Random(seed).choices(WORDS, k=words))


class Bench:
    """Each method runs one interface on an input of size `n`, checks it, and returns its cost."""

    def __init__(self, folder):
        self.root = planted(folder / "interfaces", extras=all_extras())
        self.project = Project(self.root, os.environ["LYMAN_BASE_URL"])
        self.project.append("tools.py", MORE_TOOLS)
        self.project.append("agent.py", FITTING)
        commit_all(self.root)
        development = f"--group={self.root / 'pyproject.toml'}:dev"
        self.bin = environment(folder / "env", "-e", self.root, development).parent
        compileall.compile_dir(self.root / "src", quiet=2)

    def run(self, *command, script="deltas=1", **options):
        program = [self.bin / command[0], *command[1:]]
        return measure(program, cwd=self.root, LYMAN_MODEL=script, **options)

    def fresh(self, name):
        (self.root / name).unlink(missing_ok=True)
        return name

    def script(self, task="go", *arguments, **options):
        cost, out = self.run("my-agent", *arguments, stdin=task, **options)
        assert out == "done\n"
        return cost

    def chat(self, n, *arguments, **options):
        lines = "".join(f"{prose(30, seed)}\n" for seed in range(n))
        cost, out = self.run("python", "-m", "my_agent.repl", *arguments, stdin=lines, **options)
        assert out.count("\ndone\n") == n
        return cost

    def terminal(self, n):
        """The REPL on a pty: to its first prompt, and then a reply of `n` tokens."""
        before, started = cpu_of_children(), time.perf_counter()
        env = os.environ | {"LYMAN_MODEL": f"deltas={n}", "TERM": "xterm"}
        repl = pexpect.spawn(str(self.bin / "python"), ["-m", "my_agent.repl"], env=env)
        repl.expect_exact("you>")
        if n:
            repl.send("go\r")
            repl.expect_exact("done")
            repl.expect_exact("you>")
        wall = time.perf_counter() - started
        repl.sendeof()
        repl.expect(pexpect.EOF)
        repl.close()
        return Cost(cpu_of_children() - before, wall, 0)

    def under_load(self, shell, use, **options):
        """A server's cost, and what `use(port)` got from it."""
        port, results = free_port(), []

        def listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        def load(process):
            try:
                wait_until(listening)
                results.append(use(port))
            finally:
                process.terminate()

        command = ["python", "-m", f"my_agent.{shell}"]
        cost, _ = self.run(*command, during=load, LYMAN_PORT=port, **options)
        return cost, results[0]

    def served(self, shell, n):
        def ask(http, port, text):
            if shell == "webhook":
                url = f"http://127.0.0.1:{port}/events"
                return http.post(url, json={"input": text}).json()["answer"]
            with socket.create_connection(("127.0.0.1", port)) as connection:
                connection.sendall(f"{text}\n".encode())
                return connection.makefile().read().strip()

        def ask_all(port):
            with httpx.Client(trust_env=False) as http, ThreadPoolExecutor(8) as clients:
                return list(clients.map(partial(ask, http, port), [prose(30)] * n))

        cost, answers = self.under_load(shell, ask_all)
        assert answers == ["done"] * n
        return cost

    def cases(self, n):
        rows = [f'{at},"{prose(30, at)}",done\n' for at in range(n)]
        (self.root / "cases.csv").write_text("id,input,equals\n" + "".join(rows))
        return "cases.csv"

    def batch(self, n, jobs=8, **options):
        arguments = [self.cases(n), "--out", self.fresh("out.jsonl"), "--jobs", jobs]
        cost, _ = self.run("python", "-m", "my_agent.batch", *arguments, **options)
        assert (self.root / "out.jsonl").read_text().count('"answer":"done"') == n
        return cost

    def traced(self, n):
        return self.batch(n, script="rounds=1", LYMAN_TRACE=self.fresh(f"trace{n}.jsonl"))

    def lyman(self, *arguments, **options):
        return self.run("lyman", *arguments, **options)[0]

    def cached_eval(self, n):
        command = ["lyman", "eval", self.cases(n), "--cache", f"cache{n}.sqlite", "--json"]
        cost, out = self.run(*command)
        (variant,) = json.loads(out)["variants"]
        assert variant["passed"] == n
        return cost if variant["cached"] == n else self.cached_eval(n)

    def session(self, n):
        self.fresh(".lyman/sessions.sqlite")
        return self.chat(n, "--session", "long")

    def resumed(self, n):
        self.session(n)
        return self.script("go", "--session", "long")


def scaling(bench):
    """Each row's label, the smaller size, and the function that measures it."""
    script, lyman = bench.script, bench.lyman
    return [
        ("REPL on a terminal, tokens", 3_000, bench.terminal),
        ("Daemon, events", 300, partial(bench.served, "daemon")),
        ("Webhook, events", 300, partial(bench.served, "webhook")),
        ("Batch, items", 1_000, bench.batch),
        ("Batch, items of two rounds", 500, partial(bench.batch, script="rounds=1")),
        ("The same with tracing on", 500, bench.traced),
        ("`lyman view`, turns", 500, lambda n: lyman("view", f"trace{n}.jsonl")),
        ("`lyman replay`, turns", 500, lambda n: lyman("replay", f"trace{n}.jsonl", script="")),
        ("`lyman eval` from its cache, cases", 1_000, bench.cached_eval),
        ("A session in the REPL, turns", 200, bench.session),
        ("The same with `fit_context(4096)`", 200, partial(bench.chat, FIT=1)),
        ("Resuming a session, turns", 200, bench.resumed),
        ("Ten rounds, tools", 20, lambda n: script(script="rounds=10", TOOLS=n)),
        (
            "A tool's result, uncut, bytes",
            10**6,
            lambda n: script(script=f"rounds=1,size={n}", MAX_RESULT=n),
        ),
        (
            "An argument streamed 4 bytes at a time, bytes",
            10**5,
            lambda n: bench.chat(1, script=f"rounds=1,padding={n}"),
        ),
        ("The script's stdin, words", 200_000, lambda n: script(prose(n))),
    ]


def copier_costs(template, project):
    """`copier copy`, and `copier update` after one changed file."""
    copier = [sys.executable, "-m", "copier"]
    copied, _ = measure([*copier, "copy", "--defaults", f"git+file://{template}", project])
    commit_all(project)
    changed = next(path for path in template.rglob("text.py"))
    changed.write_text(changed.read_text() + "\n")
    if (template / "extensions").exists():
        measure([sys.executable, template / "extensions/regenerate.py"])
    commit_all(template)
    updated, _ = measure([*copier, "update", "--defaults"], cwd=project)
    assert "text.py" in git(project, "status", "--short")
    shutil.rmtree(project)
    return copied, updated


def empty_template(folder):
    folder.mkdir()
    (folder / "text.py").touch()
    (folder / "copier.yml").write_text("name: {default: x}")
    (folder / "{{ _copier_conf.answers_file }}.jinja").write_text("{{ _copier_answers | to_yaml }}")
    commit_all(folder)
    return folder


def celery_rates(bench, slots=2, seconds=0.5):
    """Events a second by the number of workers, against a model that takes `seconds`."""
    rates, running = {}, 0
    with Cluster(bench.project) as cluster:
        for workers in (1, 2, 4):
            settings = {"LYMAN_JOBS": slots, "LYMAN_MODEL": f"delay={seconds}"}
            cluster.start_workers(workers - running, **settings)
            running, events = workers, 40 * slots * workers
            rates[workers] = (
                events / bench.batch(events, jobs=2 * slots * workers, **cluster.env).wall
            )
    return rates


def compare_interfaces(folder, runs):
    bench = Bench(folder)

    def best(run):
        return least([run() for _ in range(runs)])

    def shown(cost):
        return f"{cost.cpu * 1000:,.0f} ms" + f", {cost.megabytes:.0f} MB" * bool(cost.megabytes)

    print_row("Interface", "Size", "CPU, memory", "At ten times the size", "CPU grows")
    print_row(*["---"] * 5)
    for label, n, run in [*scaling(bench), *labelled_rows(bench), *embedding_rows(bench)]:
        small, large = best(partial(run, n)), best(partial(run, 10 * n))
        print_row(label, f"{n:,}", shown(small), shown(large), f"{large.cpu / small.cpu:.1f}x")

    print()
    print_row("Command", "Wall time")
    print_row("---", "---")
    commands = {"The REPL, to its first prompt": partial(bench.terminal, 0)}
    for name in ("--help", "list", "diagram", "doctor"):
        commands[f"`lyman {name}`"] = partial(bench.lyman, name)
    for label, run in commands.items():
        print_row(label, f"{best(run).wall * 1000:,.0f} ms")
    ours, empty = (
        zip(*[copier_costs(template, folder / "copy") for _ in range(runs)], strict=True)
        for template in (bench.root.with_name("template"), empty_template(folder / "empty"))
    )
    for name, *pair in zip(("copy", "update"), ours, empty, strict=True):
        wall, floor = (least(costs).wall * 1000 for costs in pair)
        print_row(f"`copier {name}`", f"{wall:,.0f} ms; an empty template takes {floor:,.0f} ms")

    if shutil.which("redis-server"):
        print()
        for workers, rate in (rates := celery_rates(bench)).items():
            print(f"Celery workers: {workers}, {rate:.1f} events a second, {rate / rates[1]:.2f}x")

"""lyman against a bare httpx loop and five agent frameworks."""

import json
import subprocess
import sys
from collections import defaultdict

from bench import HERE, environment, least, measure, planted, print_row
from model import answer_of, parse

PEERS = {
    "agno": ["agno", "openai"],
    "openai_agents": ["openai-agents"],
    "pydantic_ai": ["pydantic-ai-slim[openai]"],
    "langchain": ["langchain", "langchain-openai"],
    "smolagents": ["smolagents[openai]"],
}
NO_TELEMETRY = {
    "AGNO_TELEMETRY": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "PYDANTIC_AI_NO_BANNER": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "HF_HUB_OFFLINE": "1",
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
}
# A job is the model's script, the number of tasks, and how they run.
ONE_ROUND = ("rounds=1", 1, "plain")
# A row is a job's cost, less that of a like job with almost nothing to do, divided by a count.
ROWS = {
    "Whole process, one tool round": (ONE_ROUND, None, 1),
    "Per round, over 100 tool rounds": (("rounds=101", 1, "plain"), ONE_ROUND, 100),
    "400 rounds with 800-byte results": (("rounds=401,size=800", 1, "plain"), ONE_ROUND, 1),
    "30,000 streamed deltas": (("deltas=30001", 1, "stream"), ("deltas=1", 1, "stream"), 1),
    "256 tasks, 32 at once, 50 ms of server time": (
        ("delay=0.05", 258, "many"),
        ("delay=0.05", 2, "many"),
        1,
    ),
}


def run_lyman(python, folder, script, tasks, how, limit):
    if how == "many":
        (folder / "items.txt").write_text("".join(f"task {n}\n" for n in range(tasks)))
        (out := folder / "out.jsonl").unlink(missing_ok=True)
        arguments = ["my_agent.batch", folder / "items.txt", "--out", out, "--jobs", 32]
        cost, _ = measure([python, "-m", *arguments], LYMAN_MODEL=script)
        return cost, [json.loads(line)["answer"] for line in out.read_text().splitlines()]
    shell = [python, "-m", "my_agent.repl"] if how == "stream" else [python.with_name("my-agent")]
    cost, text = measure(shell, stdin="go\n", LYMAN_MODEL=script)
    return cost, [
        line.removeprefix(f"{script}: ") for line in text.splitlines() if line.endswith("done")
    ]


def run_client(python, file, script, tasks, how, limit):
    command = [python, HERE / "clients" / file, tasks, f"--{how}"]
    cost, text = measure(command, limit=limit, LYMAN_MODEL=script, **NO_TELEMETRY)
    return cost, text.strip().splitlines()


def installed(python):
    """Megabytes and number of packages in an environment, without bytecode."""
    (site,) = python.parents[1].glob("lib/*/site-packages")
    files = [path for path in site.rglob("*") if path.is_file() and path.suffix != ".pyc"]
    return sum(path.stat().st_size for path in files) / 1e6, len([*site.glob("*.dist-info")])


def compare_peers(folder, peers, runs, limit):
    pythons = {
        "lyman": environment(
            folder / "lyman", planted(folder / "shells", extras=["repl", "batch"])
        ),
        "floor": environment(folder / "floor", "httpx"),
        **{name: environment(folder / name, *PEERS[name]) for name in peers},
    }
    samples = defaultdict(list)

    def sample(name, job):
        run, where = (
            (run_client, f"with_{name}.py" if name in PEERS else "floor.py")
            if name != "lyman"
            else (run_lyman, folder)
        )
        cost, answers = run(pythons[name], where, *job, limit)
        assert answers == [answer_of(parse(job[0]))] * job[1], f"{name} got {job} wrong"
        samples[name, job].append(cost)

    jobs = dict.fromkeys(job for *pair, _ in ROWS.values() for job in pair if job)
    too_slow = set()
    for turn in range(runs):  # interleaved, so that a noisy minute falls on everyone
        for job in jobs:
            for name in pythons:
                spent = sum(cost.wall for cost in samples[name, job])
                if (name, job) not in too_slow and spent < limit / 2:
                    try:
                        for _ in range(1 if name in PEERS else 3):  # small figures need more runs
                            sample(name, job)
                    except TimeoutError:
                        too_slow.add((name, job))
        print(f"run {turn + 1} of {runs}", file=sys.stderr)

    def compare(label, figures, unit):
        ours, best = figures["lyman"], min((figures[n] for n in peers if figures[n]), default=0)
        cells = [
            f"{n:,.{2 if n < 10 else 0}f} {unit}" if n else f"over {limit} s"
            for n in figures.values()
        ]
        print_row(label, *cells, f"{best / ours:.1f}x less", f"{ours / figures['floor']:.2f}x")

    def cpu(name, job):
        return least(samples[name, job]).cpu * 1000 if job else 0

    print_row("Measure", *pythons, "against the best peer", "against the floor")
    print_row(*["---"] * (len(pythons) + 3))
    for label, (job, base, count) in ROWS.items():
        compare(
            label,
            {n: samples[n, job] and (cpu(n, job) - cpu(n, base)) / count for n in pythons},
            "ms",
        )
    compare("Peak memory", {n: least(samples[n, ONE_ROUND]).megabytes for n in pythons}, "MB")
    sizes = {name: installed(python) for name, python in pythons.items()}
    sizes["lyman"] = installed(environment(folder / "script", planted(folder / "script-only")))
    compare("Installed size", {name: size for name, (size, _) in sizes.items()}, "MB")
    print_row("Packages", *[count for _, count in sizes.values()], "", "")

    one, many = ((f"rounds=1,sleep=0.5,calls={n}", 1, "plain") for n in (1, 16))
    for job in [one, many] * runs:
        sample("lyman", job)
    ratio = least(samples["lyman", many]).wall / least(samples["lyman", one]).wall
    print(f"\n16 tool calls of 0.5 s in one reply take {ratio:.2f}x the wall time of one.")
    for name in peers:
        version = (
            f"import importlib.metadata as m; print(m.version({PEERS[name][0].split('[')[0]!r}))"
        )
        print(name, subprocess.check_output([pythons[name], "-c", version], text=True).strip())

"""A thousand turns at once on one event loop: lyman beside the two peers that are built for it."""

from bench import environment, least, planted, print_row
from peers import PEERS, run_client

SCRIPT, TURNS = "rounds=1,delay=1", 1000


def compare_at_once(folder, runs):
    folder.mkdir()
    needs = {"lyman_async": [planted(folder / "planted")]}
    needs |= {name: PEERS[name] for name in ("pydantic_ai", "openai_agents")}
    print_row(f"{TURNS:,} turns at once", "CPU", "Wall", "Peak memory")
    print_row(*["---"] * 4)
    for name, requirements in needs.items():
        python = environment(folder / name, *requirements)
        few, many = (least(cost_of(python, name, n) for _ in range(runs)) for n in (2, TURNS + 2))
        cpu = f"{(many.cpu - few.cpu) * 1000:,.0f} ms"
        print_row(name, cpu, f"{many.wall:.1f} s", f"{many.megabytes:.0f} MB")


def cost_of(python, name, turns):
    cost, answers = run_client(python, f"with_{name}.py", SCRIPT, turns, "all-at-once", 300)
    assert answers == ["done"] * turns, f"{name} got some turns wrong"
    return cost

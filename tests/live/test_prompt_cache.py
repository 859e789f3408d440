"""What context fitting does to llama-server's prompt cache. `-s` shows the figures."""

import pytest
from my_agent.lyman.model import Model
from my_agent.lyman.parts.context import fit_context
from my_agent.lyman.pipeline import relay_worker, side_worker
from my_agent.lyman.runner import Runner
from support.agents import agent_with

TURNS, WINDOW = 40, 1536


def chat(live, splice):
    """The request and llama-server's timings for each turn of one long chat."""
    model = Model(live["LYMAN_BASE_URL"], live["LYMAN_MODEL"], {"max_tokens": 1})
    agent, sent = agent_with("demo", system_prompt="Be brief.").replace(model=model), []
    runner = Runner(agent, splice, lambda circuit: circuit.after("send", side_worker(sent.append)))
    history = agent.new_conversation()
    for n in range(TURNS):
        note = f"Note {n}: the disk on server {n * 7} was full again, and we cleared its old logs. "
        history = history.with_user_message(note * 2)
        runner.run(history)
        if "timings" not in sent[0].response:
            pytest.skip("only llama-server says how much of a prompt it had cached")
        history = history.with_assistant_message("Noted.")
    return [(len(each.body["messages"]), each.response["timings"]) for each in sent]


@pytest.mark.live
def test_rare_cuts_spare_the_server_most_of_what_trimming_every_turn_costs(live):
    fitted = chat(live, fit_context(WINDOW))
    most = max(count for count, _ in fitted)

    def trim(exchange):
        system, *rest = exchange.body["messages"]
        return exchange.with_body(messages=[system, *rest[1 - most :]])

    trimmed = chat(live, lambda circuit: circuit.after("request", relay_worker(trim)))

    tokens = {}
    for name, turns in {"fit_context": fitted, "every turn": trimmed}.items():
        tokens[name] = sum(timings["prompt_n"] for _, timings in turns)
        seconds = sum(timings["prompt_ms"] for _, timings in turns) / 1000
        print(f"\n{name}: {tokens[name]} prompt tokens read in {seconds:.1f} s; {most} messages")
    assert tokens["fit_context"] * 2 < tokens["every turn"]

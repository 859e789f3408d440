import job
from my_agent.agent import AGENT
from my_agent.lyman.runner import Runner

runner = Runner(AGENT.from_env())


async def ask():
    return (await runner.ask_async("go")).answer


job.on_a_loop(ask)

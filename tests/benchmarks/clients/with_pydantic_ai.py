import job
from openai import AsyncOpenAI
from pydantic_ai import Agent, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

client = AsyncOpenAI(base_url=job.URL, api_key="none", timeout=job.PATIENCE)
model = OpenAIChatModel(job.MODEL, provider=OpenAIProvider(openai_client=client))
agent = Agent(model, instructions=job.PROMPT, tools=[job.work])


async def ask():
    if not job.STREAM:
        return (await agent.run("go", usage_limits=UsageLimits(request_limit=None))).output
    async with agent.run_stream("go") as run:
        async for piece in run.stream_text(delta=True, debounce_by=None):
            job.show(piece)
    return ""


job.on_a_loop(ask)

import job
from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI

set_tracing_disabled(True)
model = OpenAIChatCompletionsModel(
    job.MODEL, AsyncOpenAI(base_url=job.URL, api_key="none", timeout=job.PATIENCE)
)
agent = Agent(name="agent", instructions=job.PROMPT, model=model, tools=[function_tool(job.work)])


async def ask():
    if not job.STREAM:
        return (await Runner.run(agent, "go", max_turns=job.MAX_ROUNDS)).final_output
    async for event in Runner.run_streamed(agent, "go").stream_events():
        if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
            job.show(event.data.delta)
    return ""


job.on_a_loop(ask)

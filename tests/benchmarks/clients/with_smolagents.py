import job
from rich.console import Console
from smolagents import (
    AgentLogger,
    ChatMessageStreamDelta,
    LogLevel,
    OpenAIModel,
    ToolCallingAgent,
    tool,
)

model = OpenAIModel(job.MODEL, api_base=job.URL, api_key="none")
tools = [tool(job.work)]


def ask():
    agent = ToolCallingAgent(  # it holds the state of a run, so threads cannot share one
        tools,
        model,
        max_steps=job.MAX_ROUNDS,
        logger=AgentLogger(LogLevel.OFF, Console(quiet=True)),  # or a stream is drawn twice
        stream_outputs=job.STREAM,
    )
    if not job.STREAM:
        return agent.run("go")
    for event in agent.run("go", stream=True):
        if isinstance(event, ChatMessageStreamDelta):
            job.show(event.content)
    return ""


job.on_threads(ask)

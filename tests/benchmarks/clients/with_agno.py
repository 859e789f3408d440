import job
from agno.agent import Agent
from agno.models.openai.like import OpenAILike

model = OpenAILike(id=job.MODEL, base_url=job.URL, api_key="none")
agent = Agent(model=model, tools=[job.work], system_message=job.PROMPT, telemetry=False)


def ask():
    if not job.STREAM:
        return agent.run("go").content
    for event in agent.run("go", stream=True):
        job.show(event.content)
    return ""


job.on_threads(ask)

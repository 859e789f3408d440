import job
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

model = ChatOpenAI(model=job.MODEL, base_url=job.URL, api_key="none")
agent = create_agent(model, [job.work], system_prompt=job.PROMPT)


def ask():
    task = {"messages": [{"role": "user", "content": "go"}]}
    if not job.STREAM:
        return agent.invoke(task, {"recursion_limit": 2 * job.MAX_ROUNDS})["messages"][-1].content
    for chunk, _ in agent.stream(task, stream_mode="messages"):
        job.show(chunk.content)
    return ""


job.on_threads(ask)

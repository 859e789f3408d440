from pydantic import create_model
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from task import MAX_TOKENS, MODEL, PROMPT, URL, classifying, serve, written

model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=URL, api_key="none"))
settings = {"temperature": 0, "max_tokens": MAX_TOKENS}


def use_tools(task):
    tools = [written(function) for function in task["functions"]]
    agent = Agent(model, instructions=PROMPT, tools=tools, model_settings=settings)
    return {"answer": agent.run_sync(task["input"]).output}


def classify(task):
    prompt, label = classifying(task)
    intent = create_model("Intent", label=(label, ...))
    agent = Agent(model, instructions=prompt, output_type=intent, model_settings=settings)
    return {"answer": agent.run_sync(task["input"]).output.label}


serve(bfcl=use_tools, banking77=classify)

from agents import Agent, ModelSettings, OpenAIChatCompletionsModel, Runner, function_tool
from openai import AsyncOpenAI
from pydantic import create_model
from task import MAX_TOKENS, MODEL, PROMPT, URL, classifying, serve, written

model = OpenAIChatCompletionsModel(MODEL, AsyncOpenAI(base_url=URL, api_key="none"))
settings = ModelSettings(temperature=0, max_tokens=MAX_TOKENS)


def ask(task, **options):
    agent = Agent(name="agent", model=model, model_settings=settings, **options)
    return Runner.run_sync(agent, task["input"]).final_output


def use_tools(task):
    tools = [function_tool(written(function)) for function in task["functions"]]
    return {"answer": ask(task, instructions=PROMPT, tools=tools)}


def classify(task):
    prompt, label = classifying(task)
    intent = create_model("Intent", label=(label, ...))
    return {"answer": ask(task, instructions=prompt, output_type=intent).label}


serve(bfcl=use_tools, banking77=classify)

"""forge ends a turn only with a tool, so it gets the `respond` tool that it ships for that."""

import asyncio

from forge import (
    ContextManager,
    LlamafileClient,
    TieredCompact,
    ToolDef,
    ToolSpec,
    Workflow,
    WorkflowRunner,
    respond_tool,
)
from pydantic import Field, create_model
from task import MODEL, PROMPT, URL, parameters_of, serve, written


def tool_of(function):
    made = written(function)
    fields = {
        name: (hint, Field(default, description=description))
        for name, (hint, default, description) in parameters_of(function).items()
    }
    parameters = create_model("Parameters", **fields)
    spec = ToolSpec(name=made.__name__, description=function["description"], parameters=parameters)
    return ToolDef(spec=spec, callable=made)


async def run(workflow, text):
    client = LlamafileClient(gguf_path=MODEL, base_url=URL, temperature=0, timeout=900)
    context = ContextManager(strategy=TieredCompact(keep_recent=2), budget_tokens=4096)
    return await WorkflowRunner(client=client, context_manager=context).run(workflow, text)


def use_tools(task):
    tools = [*map(tool_of, task["functions"]), respond_tool()]
    workflow = Workflow(
        name="task",
        description="Help the user.",
        tools={tool.spec.name: tool for tool in tools},
        required_steps=[],
        terminal_tool="respond",
        system_prompt_template=PROMPT,
    )
    return {"answer": asyncio.run(run(workflow, task["input"]))}


serve(bfcl=use_tools)

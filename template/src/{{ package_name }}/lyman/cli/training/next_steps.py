"""What to do with a model that has been trained."""

from pathlib import Path

from ...bulk.rows import Reading
from ...codec import to_text
from ...parts.trained import Training
from ..project import for_shell

PORT = 8081

_STEPS = """\
The model {name} is in {folder}.

1. Serve it in one of these ways. convert_hf_to_gguf.py comes with llama.cpp.

   With llama-server:
       python convert_hf_to_gguf.py {folder} --outtype bf16 --outfile {gguf}
       llama-server --model {gguf} --alias {name} --jinja --port {port}

   With vLLM:
       vllm serve {folder} --served-model-name {name} --port {port}{vllm_tools}

   With Ollama:
       {ollama}

2. Add these lines to the end of agent.py.

from .lyman.parts.trained import as_trained  # noqa: E402

TUNED = AGENT.replace(
    model=Model("http://127.0.0.1:{port}/v1", "{name}", {{"temperature": 0}}),
    system_prompt={prompt},
).splice(as_trained("{name}"))

3. Compare it with today's agent, on cases that it was not trained on.

       lyman eval {cases} --agent AGENT --agent TUNED

4. If it is better, add one more line: AGENT = TUNED
"""
_OLLAMA = """\
convert it as above, and then: ollama create {name} -f {modelfile}
       In step 2, give Ollama's address, http://127.0.0.1:11434/v1."""
_NOT_OLLAMA = "not this model. Ollama would lay out its tools otherwise than they were trained."
_VLLM_TOOLS = (
    " \\\n           --enable-auto-tool-choice --tool-call-parser PARSER  # the base model's"
)


def next_steps(
    training: Training, out: Path, prompt: str, cases: Path | None, reading: Reading
) -> str:
    ollama = _OLLAMA.format(name=training.name, modelfile=_word(out / "Modelfile"))
    return _STEPS.format(
        name=training.name,
        folder=_word(out),
        gguf=_word(out / "model.gguf"),
        port=PORT,
        vllm_tools=_VLLM_TOOLS if training.tools else "",
        ollama=_NOT_OLLAMA if training.tools else ollama,
        prompt=to_text(prompt),
        cases=_cases(cases, out, reading),
    )


def _cases(cases: Path | None, out: Path, reading: Reading) -> str:
    if cases is None:
        return "YOUR_CASES"
    options = [] if cases.is_relative_to(out) else reading.as_options()
    return for_shell(cases.as_posix(), *options)


def _word(path: Path) -> str:
    return for_shell(path.as_posix())

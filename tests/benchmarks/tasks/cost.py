"""The CPU time that examples() adds to a turn: `uv run python tests/benchmarks/tasks/cost.py`."""

import os
import random
import sys
import tempfile
import threading
import time
import types
from multiprocessing import Pipe, Process
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from support.embeddings import Embeddings
from support.planting import PACKAGE

sys.modules["my_agent"] = types.ModuleType("my_agent")
sys.modules["my_agent"].__path__ = [str(PACKAGE)]

from my_agent.lyman.parts.examples import examples  # noqa: E402
from my_agent.lyman.testing import Scripted  # noqa: E402
from support.agents import runner_with  # noqa: E402

ROWS, LABELS, DIMENSIONS, TURNS = 10_000, 77, 384, 200
WORDS = [f"w{number}" for number in range(3000)]
FREQUENCIES = [1 / rank for rank in range(1, len(WORDS) + 1)]


class RandomEmbeddings(Embeddings):
    def vector(self, text):
        draw = random.Random(text)
        return [draw.random() for _ in range(DIMENSIONS)]


def serve(pipe):
    """In a process of its own, so that its CPU time is not counted."""
    pipe.send(RandomEmbeddings().url)
    threading.Event().wait()  # until the parent ends it


def sentence():
    return " ".join(random.choices(WORDS, FREQUENCIES, k=15))


def cost(*splices):
    """CPU seconds for the first turn, and for each later one."""
    texts = [sentence() for _ in range(TURNS)]
    began = time.process_time()
    model = Scripted(*["label0"] * (TURNS + 1))
    runner = runner_with("demo", (), *(make() for make in splices), model)
    runner.ask(sentence())
    ready = time.process_time()
    assert all(runner.ask(text).outcome == "answered" for text in texts)
    return ready - began, (time.process_time() - ready) / TURNS


def main(folder):
    random.seed(0)
    rows = [f"{sentence()},label{number % LABELS}" for number in range(ROWS)]
    ours, theirs = Pipe()
    Process(target=serve, args=[theirs], daemon=True).start()
    embed = {"LYMAN_EMBED_BASE_URL": ours.recv(), "LYMAN_EMBED_MODEL": "random"}
    _, plain = cost()
    for name, variables in {
        "BM25": {},
        "Embeddings, new": embed,
        "Embeddings, kept": embed,
    }.items():
        os.environ |= {"LYMAN_STATE_DIR": folder, **variables}
        file = Path(folder, f"{name}.csv")
        file.write_text("\n".join(["input,label", *rows]), encoding="utf-8")
        first, each = cost(lambda file=file: examples(file))
        print(f"{name}: {first:.1f} s to start, then {(each - plain) * 1000:.1f} ms for each item")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)

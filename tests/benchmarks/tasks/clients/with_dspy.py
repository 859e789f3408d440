"""DSPy's KNNFewShot, with the same labelled rows, embeddings and number of examples as lyman."""

import csv
import os
from functools import cache
from typing import Literal

import dspy
from task import MAX_TOKENS, MODEL, URL, serve

model = dspy.LM(
    f"openai/{MODEL}",
    model_type="chat",  # llama-server refuses its requests to the Responses API
    api_base=URL,
    api_key="none",
    temperature=0,
    max_tokens=MAX_TOKENS,
    cache=False,
)
dspy.configure(lm=model)


@cache
def program(labelled, labels):
    class Intent(dspy.Signature):
        """Classify the customer's message."""

        message: str = dspy.InputField()
        label: Literal[labels] = dspy.OutputField()

    with open(labelled, encoding="utf-8", newline="") as lines:
        rows = [dspy.Example(message=r["input"], label=r["label"]) for r in csv.DictReader(lines)]
    embedder = dspy.Embedder(
        f"openai/{os.environ['LYMAN_EMBED_MODEL']}",
        api_base=os.environ["LYMAN_EMBED_BASE_URL"],
        api_key="none",
        encoding_format="float",
        caching=False,
    )
    trainset = [row.with_inputs("message") for row in rows]
    # By default it has the model answer four of the examples first, and shows those answers.
    few_shot = dspy.KNNFewShot(5, trainset, embedder, max_bootstrapped_demos=0)
    return few_shot.compile(dspy.Predict(Intent))


def classify(task):
    return {"answer": program(task["labelled"], tuple(task["labels"]))(message=task["input"]).label}


serve(banking77=classify)

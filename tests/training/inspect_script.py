"""Prints facts about the training script at work. It runs in the training environment."""

import json
import runpy
import sys
from pathlib import Path

import torch
from datasets import load_dataset
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import SFTConfig, SFTTrainer

script, base, tuned, exported = sys.argv[1:]
train = runpy.run_path(script)
tokenizer = AutoTokenizer.from_pretrained(base)
model = AutoModelForCausalLM.from_pretrained(base)

rows = [json.loads(line) for line in Path(exported).read_text().splitlines()]
examples = [each for row in rows for each in train["tokenized"](row, tokenizer)]
learned = [tokenizer.decode([n for n in each["labels"] if n >= 0]) for each in examples]


def loss_of(model, batch):
    count = (batch["labels"] >= 0).sum()
    with torch.no_grad():
        return float(model(**batch, use_cache=False).loss * count)


pack = train["pack"]
loaded = load_dataset("json", data_files=exported, split="train", cache_dir=f"{tuned}/cache")
settings = SFTConfig(f"{tuned}/trl", use_cpu=True, bf16=False, report_to="none")
by_trl = SFTTrainer(base, settings, train_dataset=loaded).train_dataset
facts = {
    "learned": learned,
    "packed": loss_of(model, pack(examples)),
    "apart": sum(loss_of(model, pack([each])) for each in examples),
    "tuned": loss_of(AutoModelForCausalLM.from_pretrained(tuned), pack(examples)),
    "per_pack": train["examples_per_pack"](model, examples),
    "by_trl": [tokenizer.decode(each["input_ids"]) for each in by_trl],
}
print(json.dumps(facts))

# /// script
# requires-python = ">=3.15"
# dependencies = ["datasets>=5", "peft>=0.22", "torch>=2.16", "transformers>=5.27", "trl>=1.21"]
# ///
"""Trains a LoRA on FOLDER/data/train.jsonl, and saves the merged model in FOLDER.

`lyman train` runs this script, in an environment of its own. It is yours to change.
"""

import json
import shutil
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, set_seed
from transformers.utils import cached_file
from trl import SFTConfig, SFTTrainer

EXAMPLES_PER_STEP = 8
EPOCHS = 5
LEARNING_RATE = 5e-4
LORA = LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM")
TOKENS_PER_PACK = 2048  # see pack()
IGNORED = -100  # the label of a token that is read, and not learned

Example = dict[str, list[int]]  # its "input_ids", and the "labels" to learn


def main() -> None:
    options = parse_arguments()
    set_seed(0)
    try:
        tokenizer = AutoTokenizer.from_pretrained(options.base)
        examples = read_examples(options, tokenizer)  # before the weights are downloaded
        model = AutoModelForCausalLM.from_pretrained(options.base, dtype=fastest_number_type())
    except OSError as error:
        sys.exit(f"Cannot load {options.base}: {error}")
    tuned = train(model, tokenizer, examples, options)
    save(tuned, tokenizer, options)


def parse_arguments() -> Namespace:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--base", required=True, help="a name on Hugging Face, or a folder")
    parser.add_argument("--epochs", type=float, default=EPOCHS)
    options = parser.parse_args()
    options.data = options.folder / "data" / "train.jsonl"
    return options


def fastest_number_type() -> torch.dtype:
    if torch.cuda.is_available():
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities()
        has_bfloat16 = any(has for name, has in features.items() if "bf16" in name)
    return torch.bfloat16 if has_bfloat16 else torch.float32


def read_examples(options: Namespace, tokenizer: Any) -> list[Example]:
    """Exits if the model cannot take an example whole."""
    path, base = options.data, options.base
    if not tokenizer.chat_template:
        sys.exit(f"{base} has no chat template. Name its instruction-tuned version.")
    config = AutoConfig.from_pretrained(base).get_text_config()
    window = getattr(config, "max_position_embeddings", tokenizer.model_max_length)
    examples, too_long = [], []
    with path.open(encoding="utf-8") as lines:
        for number, line in enumerate(lines, 1):
            found = tokenized(json.loads(line), tokenizer)
            examples += found
            longest = max(len(each["input_ids"]) for each in found)
            if longest > window:
                too_long.append(f"line {number} has {longest}")
    if too_long:
        sys.exit(
            f"{base} takes {window} tokens, and in {path} {', '.join(too_long[:10])} "
            f"({len(too_long)} too long in all). Remove those cases, or choose another model."
        )
    return examples


def tokenized(row: dict[str, Any], tokenizer: Any) -> list[Example]:
    """A conversation under the model's own chat template, labelled where the assistant writes.

    It is one example, unless the template rewrites earlier replies as the conversation grows.
    """
    messages = [with_parsed_arguments(message) for message in row["messages"]]
    render = partial(tokenizer.apply_chat_template, tools=row.get("tools") or None, tokenize=False)
    encode = partial(tokenizer.encode, add_special_tokens=False)
    examples: list[Example] = []
    for at, message in enumerate(messages):
        if message["role"] != "assistant":
            continue
        asked = render(messages[:at], add_generation_prompt=True)
        answered = render(messages[: at + 1])
        start = same_start([asked, answered])
        prompt, reply = encode(answered[:start]), encode(answered[start:].rstrip("\n"))
        labels = [IGNORED] * len(prompt) + reply
        earlier = examples[-1]["input_ids"] if examples else None
        if earlier and prompt[: len(earlier)] == earlier:
            labels[: len(earlier)] = examples.pop()["labels"]
        examples.append({"input_ids": prompt + reply, "labels": labels})
    return examples


def with_parsed_arguments(message: dict[str, Any]) -> dict[str, Any]:
    """On the wire a call's arguments are text. Servers give them to the template as an object."""
    for call in message.get("tool_calls", ()):
        call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    return message


def same_start(rows: Sequence[Sequence[object]]) -> int:
    """How many items all the rows have in common before they part."""
    for at, column in enumerate(zip(*rows, strict=False)):
        if len(set(column)) > 1:
            return at
    return min(map(len, rows))


def shared_start(examples: list[Example]) -> int:
    """How many tokens all the examples begin with, short of the one before the first label."""
    same = same_start([each["input_ids"] for each in examples])
    unlabelled = min(
        next(at for at, label in enumerate(each["labels"]) if label != IGNORED) for each in examples
    )
    return min(same, unlabelled - 1)


def pack(examples: list[Example]) -> dict[str, torch.Tensor]:
    """Several examples as one sequence, in which the start that they share stands only once.

    That start is the system prompt and the tools, so this saves most of the work. The mask lets
    each token see the start and its own example, and nothing else.
    """
    start = shared_start(examples)
    tokens, labels = examples[0]["input_ids"][:start], [IGNORED] * start
    positions, owners = list(range(start)), [0] * start
    for number, example in enumerate(examples, 1):
        tokens += example["input_ids"][start:]
        labels += example["labels"][start:]
        positions += range(start, len(example["labels"]))
        owners += [number] * (len(example["labels"]) - start)
    rows = {"input_ids": tokens, "labels": labels, "position_ids": positions}
    batch = {name: torch.tensor([row]) for name, row in rows.items()}
    if len(examples) > 1:
        owner = torch.tensor(owners)
        visible = (owner[None, :] == 0) | (owner[None, :] == owner[:, None])
        batch["attention_mask"] = visible.tril()[None, None]
    return batch


def examples_per_pack(model: Any, examples: list[Example]) -> int:
    longest = max(len(each["labels"]) for each in examples)
    window = getattr(model.config.get_text_config(), "sliding_window", None) or longest
    if window < longest or not obeys_the_mask(model):
        return 1
    size, own_part = EXAMPLES_PER_STEP, longest - shared_start(examples)
    while size > 1 and size * own_part > TOKENS_PER_PACK:
        size //= 2
    return size


def obeys_the_mask(model: Any) -> bool:
    """Whether an example in a pack is blind to its neighbour. With Mamba layers it is not."""

    def last_logits(neighbour: int) -> torch.Tensor:
        ids = ([1, neighbour, neighbour], [1, 2, 3])
        batch = pack([{"input_ids": each, "labels": [IGNORED, *each[1:]]} for each in ids])
        with torch.no_grad():
            logits: torch.Tensor = model(**batch, use_cache=False).logits[0, -1]
        return logits

    with suppress(RuntimeError, ValueError, IndexError):
        return bool(torch.equal(last_logits(4), last_logits(5)))
    return False  # it takes no such mask


class Trainer(SFTTrainer):
    def compute_loss(self, model: Any, inputs: Any, *_: Any, num_items_in_batch: Any = None) -> Any:
        """Scores the vocabulary only where there is a label to learn, which saves much time."""
        labels = inputs.pop("labels")[0, 1:]
        places = (labels != IGNORED).nonzero()[:, 0]
        logits = model(**inputs, logits_to_keep=places, use_cache=False).logits[0]
        total = torch.nn.functional.cross_entropy(logits.float(), labels[places], reduction="sum")
        return total / (num_items_in_batch or len(places))

    def log(self, logs: dict[str, float], *more: Any) -> None:
        super().log(logs, *more)
        exit_if_diverged([each["loss"] for each in self.state.log_history if "loss" in each])


def exit_if_diverged(losses: list[float]) -> None:
    """A run whose loss has shot up ends in a model that is worse than the base."""
    if losses and not losses[-1] <= max(2 * losses[0], 1):  # which also catches NaN
        sys.exit(
            f"Training has gone wrong: the loss rose from {losses[0]:.2f} to {losses[-1]:.2f}. "
            f"Halve LEARNING_RATE in {__file__}, and run the command again."
        )


def train(model: Any, tokenizer: Any, examples: list[Example], options: Namespace) -> Any:
    # A run resumes only with the same data, base, epochs and script.
    recipe = options.data.read_bytes() + Path(__file__).read_bytes()
    run = sha256(recipe + f"{options.base} {options.epochs}".encode()).hexdigest()[:12]
    checkpoints = options.folder / "checkpoints" / run
    per_pack = examples_per_pack(model, examples)
    has_gpu = torch.cuda.is_available() or torch.backends.mps.is_available()
    settings = SFTConfig(
        output_dir=str(checkpoints),
        num_train_epochs=options.epochs,
        per_device_train_batch_size=per_pack,
        gradient_accumulation_steps=EXAMPLES_PER_STEP // per_pack,
        learning_rate=LEARNING_RATE,
        warmup_steps=0.05,
        max_length=None,  # nothing is cut
        bf16=model.dtype == torch.bfloat16,
        use_cpu=not has_gpu,
        activation_checkpointing=has_gpu,  # slower, and a GPU has less memory to spare
        dataset_kwargs={"skip_prepare_dataset": True},
        logging_steps=0.05,
        logging_nan_inf_filter=False,
        save_steps=0.1,
        save_total_limit=2,
        report_to="none",
    )
    trainer = Trainer(
        model,
        settings,
        data_collator=pack,
        train_dataset=Dataset.from_list(examples),
        processing_class=tokenizer,
        peft_config=LORA,
    )
    trainer.train(resume_from_checkpoint=last_checkpoint(checkpoints))
    return trainer.model.merge_and_unload()


def last_checkpoint(checkpoints: Path) -> str | None:
    """The state is written last, so a checkpoint without it was cut short."""
    states = checkpoints.glob("checkpoint-*/trainer_state.json")
    steps = [int(state.parent.name.removeprefix("checkpoint-")) for state in states]
    if not steps:
        return None
    print(f"Resuming after step {max(steps)}.", flush=True)
    return str(checkpoints / f"checkpoint-{max(steps)}")


def save(model: Any, tokenizer: Any, options: Namespace) -> None:
    model.save_pretrained(options.folder)
    tokenizer.save_pretrained(options.folder)
    # transformers rewrites some configurations in a way that llama.cpp's converter misreads.
    shutil.copyfile(cached_file(options.base, "config.json"), options.folder / "config.json")
    (options.folder / "Modelfile").write_text(modelfile(tokenizer), encoding="utf-8", newline="")


def modelfile(tokenizer: Any) -> str:
    """For Ollama, which needs the chat template in its own language."""
    roles = ["system", "user", "assistant", "user"]
    chat = [{"role": role, "content": "\ue000"} for role in roles]
    rendered = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    if tokenizer.encode("")[:1] == [tokenizer.bos_token_id]:  # Ollama then adds it too
        rendered = rendered.removeprefix(tokenizer.bos_token)
    opening, after_system, _, after_reply, after_question = rendered.split("\ue000")
    template = [
        *(opening, "{{ .System }}", after_system, "{{ range .Messages }}"),
        *('{{ if eq .Role "user" }}{{ .Content }}', after_question),
        *('{{ else if eq .Role "assistant" }}{{ .Content }}', after_reply, "{{ end }}{{ end }}"),
    ]
    return f'FROM ./model.gguf\nTEMPLATE """{"".join(template)}"""\n'


if __name__ == "__main__":
    main()

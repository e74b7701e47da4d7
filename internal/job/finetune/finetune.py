"""Fine-tunes a causal language model from Hugging Face transformers, as a script for swarm.

    swarm local --script THIS_FILE --epochs 3 --global-batch 16 --lr 5e-5 --out RUN    # with LoRA, --lr 3e-4
    python THIS_FILE RUN/model TUNED    # writes a folder that transformers loads, with any adapters merged in

It needs torch and transformers, and peft for LoRA. Every worker needs a copy of it, of the model and of the data.
The data is plain text, or JSON rows that have "messages", "conversations", "prompt" and "completion",
"instruction" and "output", or "text". In all but text, only the answers are scored.
"""

from __future__ import annotations

import json
import random
import sys
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

MODEL: str = "model"  # a folder, or a name on Hugging Face
DATA: str = "chats.jsonl"
EVAL_DATA: str = ""  # without it, a tenth of DATA is held out
CONTEXT: int = 512  # or the model's own limit, if that is less
LORA_RANK: int = 0  # 0 trains every weight
LORA_ALPHA: float = 0  # 0 is twice the rank
LORA_TARGETS: list[str] = []  # none is every linear layer

MAX_FILE_BYTES = 1 << 30  # The data is held in memory.
MAX_HELD_OUT = 256
UNSCORED = -100
ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "developer": "system"}

# The template for a model that has none. A turn ends with a token that the model knows already.
PLAIN_TEMPLATE = (
    "{% for m in messages %}{{ m.role + ':\\n' + m.content + eos_token + '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ 'assistant:\\n' }}{% endif %}"
)

Row = dict[str, Any]


class Sample(NamedTuple):
    tokens: list[int]
    labels: list[int]  # each token, or UNSCORED


@cache
def load_tokenizer() -> Any:
    return AutoTokenizer.from_pretrained(MODEL)


def read_rows(path: Path) -> list[Row]:
    if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        raise RuntimeError(f"{path} must be a file of at most {MAX_FILE_BYTES >> 20} MiB")
    try:
        text = path.read_text("utf-8-sig")
        if path.suffix.lower() not in (".json", ".jsonl", ".ndjson"):
            return [{"text": text}]
        if text.lstrip().startswith("["):
            return list(json.loads(text))
        return [json.loads(line) for line in text.split("\n") if line.strip()]
    except ValueError as error:
        raise RuntimeError(f"{path} is not text, a JSON list or JSON lines, in UTF-8: {error}") from None


def take_messages(row: Row) -> list[Row] | None:
    """Removes a chat from a row, and returns it as apply_chat_template takes it."""
    if "instruction" in row and "output" in row:
        question = "\n\n".join(part for part in (row.pop("instruction"), row.pop("input", "")) if part)
        turns = [{"role": "user", "content": question}, {"role": "assistant", "content": row.pop("output")}]
    elif isinstance(row.get("prompt"), list) and "completion" in row:
        turns = row.pop("prompt") + row.pop("completion")
    elif "messages" in row or "conversations" in row:
        turns = row.pop("messages" if "messages" in row else "conversations")
    else:
        return None
    for turn in turns:
        role = turn["role"] if "role" in turn else turn.pop("from")
        turn["role"], turn["content"] = ROLES.get(role, role), turn.get("content") or turn.pop("value", "")
        for call in turn.get("tool_calls") or []:
            function = call.get("function", call)
            if isinstance(function.get("arguments"), str):  # Templates expect an object, and OpenAI's files hold text.
                function["arguments"] = json.loads(function["arguments"])
    if system := row.pop("system", None):
        turns.insert(0, {"role": "system", "content": system})
    return turns


def chat_sample(messages: list[Row], tools: Any) -> Sample:
    tokenizer = load_tokenizer()
    if not tokenizer.chat_template:
        print("the model has no chat template, so it gets a plain one whose turns end with its EOS")
        tokenizer.chat_template = PLAIN_TEMPLATE

    def render(turns: list[Row], ask: bool = False) -> str:
        return str(tokenizer.apply_chat_template(turns, tools=tools, tokenize=False, add_generation_prompt=ask))

    text = render(messages)
    spans = []
    for i, message in enumerate(messages):
        if i == 0 or message["role"] != "assistant" or message.get("weight") == 0:
            continue
        before, through = render(messages[:i], ask=True), render(messages[: i + 1])
        if text.startswith(through) and through.startswith(before):
            spans.append((len(before), len(through.rstrip())))
        elif words := message["content"].strip():
            # The template lays a turn out differently once more follow. The next character begins its end token.
            mark = "\ue000"
            place = render([*messages[:i], {**message, "content": mark}, *messages[i + 1 :]]).index(mark)
            start = text.find(words, place)
            if start >= 0:
                spans.append((start, start + len(words) + 1))
    return scored(text, spans, add_special_tokens=False)


def scored(text: str, spans: list[tuple[int, int]], add_special_tokens: bool) -> Sample:
    """Scores the tokens that overlap any span of characters."""
    encoded = load_tokenizer()(text, add_special_tokens=add_special_tokens, return_offsets_mapping=True, verbose=False)
    labels = [
        token if any(first < end and last > start for start, end in spans) else UNSCORED
        for token, (first, last) in zip(encoded["input_ids"], encoded["offset_mapping"])
    ]
    return Sample(encoded["input_ids"], labels)


def take_samples(row: Row, length: int) -> list[Sample]:
    """Removes from a row the fields that it uses. A long text becomes windows that overlap by one token."""
    tokenizer = load_tokenizer()
    eos = tokenizer.eos_token or ""
    if (messages := take_messages(row)) is not None:
        return [chat_sample(messages, row.pop("tools", None))]
    if "prompt" in row and "completion" in row:
        prompt = row.pop("prompt")
        text = prompt + row.pop("completion") + eos
        return [scored(text, [(len(prompt), len(text))], add_special_tokens=True)]
    if "text" in row:
        tokens = tokenizer(row.pop("text") + eos, verbose=False)["input_ids"]
        return [Sample(tokens[i : i + length], tokens[i : i + length]) for i in range(0, len(tokens) - 1, length - 1)]
    raise ValueError(f"its fields, {sorted(row)}, are not those of a chat, a completion or a text")


@cache
def read_samples(path: str) -> list[Sample]:
    context = min(CONTEXT, getattr(AutoConfig.from_pretrained(MODEL), "max_position_embeddings", None) or CONTEXT)
    samples: list[Sample] = []
    notes: Counter[str] = Counter()
    for number, row in enumerate(read_rows(Path(path)), 1):
        try:
            found = take_samples(row, context + 1)
        except Exception as error:  # A template may raise anything.
            raise RuntimeError(f"row {number} of {path} cannot be read: {error!r}") from None
        notes.update(f"have the field {field!r}, which is left out" for field in row)
        for tokens, labels in found:
            if all(label == UNSCORED for label in labels[1 : context + 1]):
                notes[f"have no answer in their first {context + 1} tokens, and are left out"] += 1
                continue
            if len(tokens) > context + 1:
                notes[f"are cut to {context + 1} tokens"] += 1
            samples.append(Sample(tokens[: context + 1], labels[: context + 1]))
    for note, count in notes.items():
        print(f"{count} rows of {path} {note}")
    return samples


def build_dataset(split: str) -> list[Sample]:
    if EVAL_DATA:
        return read_samples(DATA if split == "train" else EVAL_DATA)
    samples = list(read_samples(DATA))
    random.Random(0).shuffle(samples)
    held_out = min(len(samples) // 10, MAX_HELD_OUT)
    if split == "train":
        print(f"{held_out} of the {len(samples)} samples of {DATA} are held out")
        return samples[held_out:]
    return samples[:held_out]


def collate(samples: list[Sample]) -> tuple[Tensor, Tensor]:
    """Pads at the end, where a causal model cannot see it from the real tokens."""
    inputs = pad_sequence([torch.tensor(s.tokens[:-1]) for s in samples], batch_first=True)
    targets = pad_sequence([torch.tensor(s.labels[1:]) for s in samples], batch_first=True, padding_value=UNSCORED)
    return inputs, targets


def build_model() -> nn.Module:
    model: nn.Module = AutoModelForCausalLM.from_pretrained(MODEL).float()
    if LORA_RANK:
        from peft import LoraConfig, get_peft_model

        alpha, targets = LORA_ALPHA or 2 * LORA_RANK, LORA_TARGETS or "all-linear"
        model = get_peft_model(model, LoraConfig(r=LORA_RANK, lora_alpha=alpha, target_modules=targets))
    return model


def loss(model: nn.Module, batch: tuple[Tensor, Tensor]) -> Tensor:
    """Takes the mean of each sample's mean, so that a step does not depend on how its samples were divided."""
    inputs, targets = batch
    logits = model(input_ids=inputs, use_cache=False).logits.float()
    losses = F.cross_entropy(logits.flatten(0, 1), targets.flatten(), ignore_index=UNSCORED, reduction="none")
    return (losses.view_as(targets).sum(1) / (targets != UNSCORED).sum(1)).mean()


def save(trained: Path, out: Path) -> None:
    from safetensors.torch import load_file

    if out.exists() and any(out.iterdir()):
        sys.exit(f"{out} is not empty; give a new folder")
    model: Any = build_model()
    model.load_state_dict(load_file(trained / "model.safetensors"))
    read_samples(DATA)  # It gives the tokenizer the template that training used.
    (model.merge_and_unload() if LORA_RANK else model).save_pretrained(out)
    load_tokenizer().save_pretrained(out)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    save(Path(sys.argv[1]), Path(sys.argv[2]))

"""transformers and peft as a reference: a JSON request per line in, a JSON answer per line out."""

import json
import sys
from pathlib import Path
from typing import Any

import peft
import torch
import transformers as hf


def load(folder: str) -> Any:
    model, info = hf.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    assert not any(info.values()), info
    return model


def generate(folder: str, prompt: str, tokens: int, chat: bool) -> dict[str, Any]:
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    if chat:
        inputs = tokenizer.apply_chat_template([{"role": "user", "content": prompt}], add_generation_prompt=True)
    else:
        inputs = tokenizer(prompt)
    ids = inputs["input_ids"]
    model = load(folder)
    model.generation_config.eos_token_id = None
    out = model.generate(torch.tensor([ids]), max_new_tokens=tokens, do_sample=False)
    return {"prompt": ids, "answer": out[0, len(ids) :].tolist()}


def loss(folder: str, text: str, context: int, adapter: bool) -> float:
    """The loss of a run's model/, or of its adapter/ on the base that it names, as they load by default."""
    if adapter:
        model = peft.AutoPeftModelForCausalLM.from_pretrained(Path(folder, "adapter"), dtype=torch.float32)
    else:
        model = load(f"{folder}/model")
        assert hf.AutoConfig.from_pretrained(f"{folder}/model").dtype == torch.float32
    tokenizer = hf.AutoTokenizer.from_pretrained(f"{folder}/model")
    ids = torch.tensor(tokenizer.encode(Path(text).read_text(), add_special_tokens=False))
    windows = ids.unfold(0, context + 1, context)
    logits = model(windows[:, :-1]).logits
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten()).item()


hf.logging.set_verbosity_error()
hf.logging.disable_progress_bar()
torch.set_grad_enabled(False)
for line in sys.stdin:
    request = json.loads(line)
    answer = {"generate": generate, "loss": loss}[request.pop("call")](**request)
    print(json.dumps(answer), flush=True)

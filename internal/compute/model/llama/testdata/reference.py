"""Writes what transformers and peft compute, for the parity tests.

Usage: reference.py FOLDER. Reads FOLDER/cases.json. For each case it loads NAME.weights, and writes
NAME.logits, NAME.gradient and NAME.trained as little-endian float32, and NAME.json.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
import transformers
from peft import LoraConfig, get_peft_model


def build(case):
    c = case["config"]
    rope = {"rope_type": "default", "rope_theta": c["rope_theta"]}
    if scaling := c.get("rope_scaling"):
        rope |= scaling | {"rope_type": "llama3"}
        rope["original_max_position_embeddings"] = rope.pop("original_context")
    settings = {
        "vocab_size": c["vocab"],
        "hidden_size": c["width"],
        "intermediate_size": c["feed_forward"],
        "num_hidden_layers": c["layers"],
        "num_attention_heads": c["heads"],
        "num_key_value_heads": c["kv_heads"],
        "head_dim": c["head_dim"],
        "rms_norm_eps": c["norm_eps"],
        "tie_word_embeddings": c.get("tied", False),
        "rope_parameters": rope,
    }
    variant = c.get("variant", {})
    if variant.get("output_norms"):
        settings["rope_parameters"] = {
            "full_attention": rope | {"rope_type": "linear", "factor": float(variant["rope_stretch"])},
            "sliding_attention": rope | {"rope_theta": variant["sliding_theta"]},
        }
        config = transformers.Gemma3TextConfig(
            **settings,
            layer_types=[
                {"0": "full_attention", "1": "sliding_attention"}[digit] for digit in variant["sliding_layers"]
            ],
            sliding_window=variant["sliding_window"],
            query_pre_attn_scalar=variant["score_dim"],
            pad_token_id=None,
        )
        model = transformers.Gemma3ForCausalLM(config)
    elif variant.get("head_norms"):
        model = transformers.Qwen3ForCausalLM(transformers.Qwen3Config(**settings))
    elif window := variant.get("sliding_window"):
        model = transformers.MistralForCausalLM(transformers.MistralConfig(**settings, sliding_window=window))
    elif unrotated := variant.get("unrotated_layers"):
        rotated = [1 - int(digit) for digit in unrotated]
        config = transformers.SmolLM3Config(**settings, no_rope_layers=rotated, pad_token_id=None)
        model = transformers.SmolLM3ForCausalLM(config)
    elif c.get("qkv_bias") and not c.get("out_bias"):
        model = transformers.Qwen2ForCausalLM(transformers.Qwen2Config(**settings))
    else:
        biases = {"attention_bias": c.get("qkv_bias", False), "mlp_bias": c.get("mlp_bias", False)}
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**settings, **biases))
    if lora := c.get("lora"):
        config = LoraConfig(r=lora["rank"], lora_alpha=lora["alpha"], target_modules=lora["targets"])
        model = get_peft_model(model, config).base_model.model
    return model


def load(model, layout, path):
    """Fills the model's parameters, and returns the trained ones in the layout's order."""
    named = {n.replace(".base_layer", "").replace(".default", ""): p for n, p in model.named_parameters()}
    assert set(named) == {t["name"] for t in layout}
    values = torch.from_numpy(np.fromfile(path, "<f4"))
    for t, part in zip(layout, values.split([named[t["name"]].numel() for t in layout]), strict=True):
        p = named[t["name"]]
        assert list(p.shape) == t["shape"] and p.requires_grad == (t["role"] == "trained"), t
        p.data.copy_(part.view(p.shape))
    return [named[t["name"]] for t in layout if t["role"] == "trained"]


def total_loss(model, samples):
    total = 0
    for sample in samples:
        tokens = torch.tensor(sample["Tokens"])
        scored = torch.tensor(sample["Scored"] or [True] * len(tokens))[1:]
        logits = model(tokens[None, :-1]).logits[0]
        total += F.cross_entropy(logits[scored], tokens[1:][scored], reduction="sum")
    return total


def save(path, tensors):
    torch.cat([t.detach().flatten() for t in tensors]).numpy().astype("<f4").tofile(path)


def run(folder, case):
    stem = folder / case["name"]
    model = build(case)
    trained = load(model, case["layout"], f"{stem}.weights")

    text = list(case["samples"][0]["Tokens"])
    with torch.no_grad():
        save(f"{stem}.logits", [model(torch.tensor([text])).logits])
        for _ in range(case["generate"]):
            text.append(int(model(torch.tensor([text])).logits[0, -1].argmax()))

    optimizer = torch.optim.AdamW(trained, **case["adamw"])
    losses = []
    for step in range(case["steps"]):
        optimizer.zero_grad()
        loss = total_loss(model, case["samples"])
        loss.backward()
        if step == 0:
            save(f"{stem}.gradient", [p.grad for p in trained])
        optimizer.step()
        losses.append(loss.item())
    save(f"{stem}.trained", trained)
    Path(f"{stem}.json").write_text(json.dumps({"losses": losses, "text": text}))


def main():
    folder = Path(sys.argv[1])
    for case in json.loads((folder / "cases.json").read_text()):
        run(folder, case)


if __name__ == "__main__":
    main()

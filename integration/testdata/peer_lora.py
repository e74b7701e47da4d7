"""peft fine-tuning a published model's shape, for paired benchmarks."""

from __future__ import annotations

import argparse
import json
import time
from pathlib import Path

import peft
import tokenizers
import torch
import transformers

SHAPES = {  # vocabulary, width, feed-forward, layers, heads, key-value heads, tied head
    "135M": (49152, 576, 1536, 30, 9, 3, True),
    "1.1B": (32000, 2048, 5632, 22, 32, 4, False),
}
PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]


def write_base(args: argparse.Namespace) -> None:
    """Save random bfloat16 weights, and a tokenizer of bytes."""
    names = (
        "vocab_size",
        "hidden_size",
        "intermediate_size",
        "num_hidden_layers",
        "num_attention_heads",
        "num_key_value_heads",
        "tie_word_embeddings",
    )
    config = transformers.LlamaConfig.from_dict(dict(zip(names, SHAPES[args.shape], strict=True)))
    torch.set_default_dtype(torch.bfloat16)
    transformers.LlamaForCausalLM(config).save_pretrained(args.out)

    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({letter: i for i, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.save(str(args.out / "tokenizer.json"))


def train(args: argparse.Namespace) -> None:
    """Print a JSON line for each step. A step is one batch, which is peft's fastest way."""
    base = transformers.LlamaForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    adapters = peft.LoraConfig(r=args.lora_rank, lora_alpha=2 * args.lora_rank, target_modules=PROJECTIONS)
    model = peft.get_peft_model(base, adapters)
    trained = [p for p in model.parameters() if p.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=args.lr, fused=True)
    text = torch.frombuffer(bytearray(args.data.read_bytes()), dtype=torch.uint8).long()
    windows = text.unfold(0, args.context + 1, 1)
    for _ in range(args.steps):
        began = time.perf_counter()
        batch = windows[torch.randint(len(windows), (args.global_batch,))]
        optimizer.zero_grad()
        logits = model(input_ids=batch[:, :-1], use_cache=False).logits
        torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten()).backward()
        torch.nn.utils.clip_grad_norm_(trained, 1)
        optimizer.step()
        print(json.dumps({"seconds": time.perf_counter() - began, "samples": args.global_batch}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    writer = commands.add_parser("base")
    writer.set_defaults(run=write_base)
    writer.add_argument("--shape", choices=SHAPES, required=True)
    writer.add_argument("--out", type=Path, required=True)
    trainer = commands.add_parser("train")
    trainer.set_defaults(run=train)
    for flag in ("--model", "--data"):
        trainer.add_argument(flag, type=Path, required=True)
    for flag in ("--steps", "--global-batch", "--lora-rank", "--context"):
        trainer.add_argument(flag, type=int, required=True)
    trainer.add_argument("--lr", type=float, required=True)
    args = parser.parse_args()

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    args.run(args)


if __name__ == "__main__":
    main()

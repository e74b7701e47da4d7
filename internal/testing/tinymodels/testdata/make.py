"""Writes a small checkpoint of each family, with its architecture, tokenizer and way of storing.

Usage: make.py FOLDER FAMILY... The tokenizers learn their merges from standard input.
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

CHATML = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}%s"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
UPPER, LOWER, MARK = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]", r"[^\r\n\p{L}\p{N}]?"
TEKKEN = (
    f"{MARK}{UPPER}*{LOWER}+|{MARK}{UPPER}+{LOWER}*|"  # words, cut where the case changes
    r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TURNS = (
    "{%% for m in messages %%}%s{{ m.role }}\n{{ m.content }}%s\n{%% endfor %%}"
    "{%% if add_generation_prompt %%}%sassistant\n{%% endif %%}"
)
# Each of these has the habit that sets its family's template apart.
# Qwen3 gives the last answer a block for reasoning, and drops that of earlier ones.
QWEN3 = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.role == 'assistant' and loop.last %}{{ '<think>\\n\\n</think>\\n\\n' }}{% endif %}"
    "{{ m.content.split('</think>')[-1].lstrip() }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
# SmolLM3 has a system message of its own.
SMOLLM3 = "{% if messages[0].role != 'system' %}<|im_start|>system\nBe kind.<|im_end|>\n{% endif %}" + TURNS % (
    "<|im_start|>",
    "<|im_end|>",
    "<|im_start|>",
)
# Gemma puts the system message into the user's first turn, and Mistral into the last.
SYSTEM = (
    "{% set system = messages[0].content + '\\n\\n' if messages[0].role == 'system' else '' %}"
    "{{ bos_token }}{% for m in (messages[1:] if system else messages) %}"
)
GEMMA3 = SYSTEM + (
    "<start_of_turn>{{ 'user' if m.role == 'user' else 'model' }}\n"
    "{{ system if loop.first else '' }}{{ m.content }}<end_of_turn>\n{% endfor %}"
    "{% if add_generation_prompt %}{{ '<start_of_turn>model\\n' }}{% endif %}"
)
MISTRAL = SYSTEM + (
    "{% if m.role == 'user' %}[INST] {{ system if loop.last else '' }}{{ m.content }}[/INST]"
    "{% else %}{{ ' ' + m.content + eos_token }}{% endif %}{% endfor %}"
)
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500000.0,
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}


def byte_level(text: str, specials: list[str], split: pre_tokenizers.PreTokenizer, regex: bool) -> Tokenizer:
    t = Tokenizer(models.BPE())
    t.pre_tokenizer = pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(False, use_regex=regex)])
    t.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=400, special_tokens=specials, initial_alphabet=alphabet, show_progress=False
    )
    t.train_from_iterator([text], trainer)
    return t


def sentencepiece(text: str, specials: list[str], leading_space: bool) -> Tokenizer:
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.Metaspace()
    trained.train_from_iterator(text.split(), trainers.BpeTrainer(vocab_size=200, show_progress=False))
    model = json.loads(trained.to_str())["model"]
    specials = ["<unk>", *specials]
    tokens = specials + [f"<0x{b:02X}>" for b in range(256)] + list(model["vocab"]) + ["▁▁", "\n", "\n\n"]
    vocab, merges = {token: i for i, token in enumerate(tokens)}, [tuple(m) for m in model["merges"]] + [("▁", "▁")]
    t = Tokenizer(models.BPE(vocab, [*merges, ("\n", "\n")], unk_token="<unk>", byte_fallback=True, fuse_unk=True))
    t.add_special_tokens(specials)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    t.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)] if leading_space else steps)
    return t


def wrap(t: Tokenizer, bos: str | None, eos: str, template: str | None) -> Any:
    if bos:
        t.post_processor = processors.TemplateProcessing(f"{bos} $A", special_tokens=[(bos, t.token_to_id(bos))])
    return hf.PreTrainedTokenizerFast(tokenizer_object=t, bos_token=bos, eos_token=eos, chat_template=template)


def by_words(text: str, specials: list[str], digits: str) -> Tokenizer:
    return byte_level(text, specials, pre_tokenizers.Split(Regex(WORDS % digits), "isolated"), False)


def make_tokenizer(family: str, text: str) -> Any:
    if family == "smollm2":
        return wrap(byte_level(text, CHATML, pre_tokenizers.Digits(True), True), None, CHATML[0], None)
    if family == "tinyllama":
        t = sentencepiece(text, ["<s>", "</s>"], True)
        t.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
        return wrap(t, "<s>", "</s>", "<s>" + TURNS % ("# ", "</s>", "# "))
    if family == "llama3.2":
        bos, eos, start, end = specials = ["<|begin_of_text|>", "<|end_of_text|>", "<|start_header_id|>", "<|eot_id|>"]
        t = by_words(text, specials, "{1,3}")
        t.model.ignore_merges = True
        return wrap(t, bos, eos, bos + TURNS % (start, end, start))
    if family == "smollm3":
        return wrap(by_words(text, CHATML, "{1,3}"), None, CHATML[2], SMOLLM3)
    if family == "gemma3":
        t = sentencepiece(text, ["<eos>", "<bos>", "<start_of_turn>", "<end_of_turn>"], False)
        t.normalizer, t.pre_tokenizer = normalizers.Replace(" ", "▁"), pre_tokenizers.Split(" ", "merged_with_previous")
        t.add_tokens([hf.AddedToken(token, normalized=False) for token in ("\n", "\n\n", "▁▁", "<table>")])
        t.add_special_tokens(["<image_soft_token>"])
        return wrap(t, "<bos>", "<eos>", GEMMA3)
    if family == "mistral-nemo":
        split = pre_tokenizers.Split(Regex(TEKKEN), "isolated")
        t = byte_level(text, ["<s>", "</s>", "[INST]", "[/INST]"], split, False)
        t.model.ignore_merges = True
        return wrap(t, "<s>", "</s>", MISTRAL)
    if family == "mistral":
        t = sentencepiece(text, ["<s>", "</s>", "[INST]", "[/INST]"], True)
        t.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
        return wrap(t, "<s>", "</s>", MISTRAL)
    t = by_words(text, CHATML, "")
    t.normalizer = normalizers.NFC()
    if family == "qwen2.5":
        return wrap(t, None, CHATML[0], TURNS % (CHATML[1], CHATML[2], CHATML[1]))
    t.add_tokens([hf.AddedToken(token, normalized=False) for token in ("<think>", "</think>")])
    return wrap(t, None, CHATML[2], QWEN3)


GEMMA3_ROPE = {
    "full_attention": {"rope_type": "linear", "factor": 2.0, "rope_theta": 200000.0},
    "sliding_attention": {"rope_type": "default", "rope_theta": 500.0},
}

# Each family's config.json, where it differs from the one in make.
CONFIGS: dict[str, dict[str, Any]] = {
    "smollm2": {"model_type": "llama", "rope_theta": 100000.0},
    "tinyllama": {"model_type": "llama", "tie_word_embeddings": False},
    "llama3.2": {"model_type": "llama", "head_dim": 32, "rope_parameters": LLAMA3_ROPE},
    "qwen2.5": {"model_type": "qwen2", "rope_theta": 1000000.0},
    "qwen3": {"model_type": "qwen3", "head_dim": 32, "rope_theta": 1000000.0},
    "smollm3": {"model_type": "smollm3", "num_hidden_layers": 4},
    "gemma3": {
        "model_type": "gemma3_text",
        "num_hidden_layers": 6,
        "num_key_value_heads": 1,
        "head_dim": 32,
        "query_pre_attn_scalar": 24,
        "sliding_window": 12,
        "rope_parameters": GEMMA3_ROPE,
    },
    "mistral": {"model_type": "mistral", "tie_word_embeddings": False, "sliding_window": None},
    "mistral-nemo": {"model_type": "mistral", "head_dim": 8, "sliding_window": None},
    "gemma3-short": {"model_type": "gemma3_text", "head_dim": 16, "sliding_window": 8, "sliding_window_pattern": 2},
    "smollm3-short": {"model_type": "smollm3", "no_rope_layers": [0, 1]},
    "gpt2": {"model_type": "gpt2"},
    "phi": {"model_type": "phi"},
    "lfm2": {"model_type": "lfm2", "layer_types": ["conv", "full_attention"]},
    "olmo2": {"model_type": "olmo2"},
}


def make(name: str, folder: Path, text: str) -> None:
    family = name.removesuffix("-short")
    tokenizer = make_tokenizer(family, text)
    shape = {
        # Gemma 3 has no embedding for its last token, and the others have some to spare.
        "vocab_size": len(tokenizer) + (-1 if family == "gemma3" else 7),
        "hidden_size": 64,
        "intermediate_size": 100,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 256,
        "tie_word_embeddings": True,
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
        "pad_token_id": None,
    }
    torch.manual_seed(0)
    model = hf.AutoModelForCausalLM.from_config(hf.AutoConfig.for_model(**shape | CONFIGS[name]))
    for path, p in model.named_parameters():  # large weights make every part of the model matter
        torch.nn.init.normal_(p, float("norm" in path and family != "gemma3"), 0.2)
    dtype = {"tinyllama": torch.float32, "qwen2.5": torch.float16}.get(family, torch.bfloat16)
    model.to(dtype).save_pretrained(folder, max_shard_size="100KB" if family == "tinyllama" else "1GB")
    tokenizer.save_pretrained(folder)


hf.logging.set_verbosity_error()
hf.logging.disable_progress_bar()
corpus = sys.stdin.buffer.read().decode()
for name in sys.argv[2:]:
    make(name, Path(sys.argv[1], name), corpus)

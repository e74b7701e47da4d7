"""transformers and peft as a reference: a JSON request per line in, a JSON answer per line out."""

import json
import sys
from pathlib import Path
from typing import Any

import peft
import torch
import transformers as hf
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}%s"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TURNS = (
    "{%% for m in messages %%}%s{{ m.role }}\n{{ m.content }}%s\n{%% endfor %%}"
    "{%% if add_generation_prompt %%}%sassistant\n{%% endif %%}"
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


def sentencepiece(text: str) -> Tokenizer:
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.Metaspace()
    trained.train_from_iterator(text.split(), trainers.BpeTrainer(vocab_size=200, show_progress=False))
    model = json.loads(trained.to_str())["model"]
    specials = ["<unk>", "<s>", "</s>"]
    tokens = specials + [f"<0x{b:02X}>" for b in range(256)] + list(model["vocab"])
    vocab, merges = {token: i for i, token in enumerate(tokens)}, [tuple(m) for m in model["merges"]]
    t = Tokenizer(models.BPE(vocab, merges, unk_token="<unk>", byte_fallback=True, fuse_unk=True))
    t.add_special_tokens(specials)
    t.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    t.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    )
    return t


def wrap(t: Tokenizer, bos: str | None, eos: str, start: str, end: str | None) -> Any:
    if bos:
        t.post_processor = processors.TemplateProcessing(f"{bos} $A", special_tokens=[(bos, t.token_to_id(bos))])
    wrapped = hf.PreTrainedTokenizerFast(tokenizer_object=t, bos_token=bos, eos_token=eos)
    if end:
        wrapped.chat_template = (bos or "") + TURNS % (start, end, start)
    return wrapped


def make(family: str, folder: str, text: str) -> None:
    """Writes a small checkpoint with the family's architecture, tokenizer and way of storing."""
    corpus = Path(text).read_text()
    chatml = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    kind, dtype, shard, options = hf.LlamaConfig, torch.bfloat16, "1GB", {"tie_word_embeddings": True}
    if family == "smollm2":
        tokenizer = wrap(byte_level(corpus, chatml, pre_tokenizers.Digits(True), True), None, chatml[0], "", None)
        options["rope_theta"] = 100000.0
    elif family == "tinyllama":
        tokenizer = wrap(sentencepiece(corpus), "<s>", "</s>", "# ", "</s>")
        dtype, shard, options = torch.float32, "100KB", {"tie_word_embeddings": False}
    elif family == "llama3.2":
        specials = ["<|begin_of_text|>", "<|end_of_text|>", "<|start_header_id|>", "<|eot_id|>"]
        t = byte_level(corpus, specials, pre_tokenizers.Split(Regex(WORDS % "{1,3}"), "isolated"), False)
        tokenizer = wrap(t, *specials)
        options |= {"head_dim": 16, "rope_parameters": LLAMA3_ROPE}
    else:
        t = byte_level(corpus, chatml, pre_tokenizers.Split(Regex(WORDS % ""), "isolated"), False)
        t.normalizer = normalizers.NFC()
        tokenizer = wrap(t, None, *chatml)
        kind, dtype = hf.Qwen2Config, torch.float16
        options["rope_theta"] = 1000000.0
    config = kind(
        vocab_size=len(tokenizer) + 7,
        hidden_size=48,
        intermediate_size=100,
        num_hidden_layers=2,
        num_attention_heads=6,
        num_key_value_heads=2,
        max_position_embeddings=128,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
        **options,
    )
    torch.manual_seed(0)
    model = hf.AutoModelForCausalLM.from_config(config)
    for name, p in model.named_parameters():  # large weights make every part of the model matter
        torch.nn.init.normal_(p, float("norm" in name), 0.2)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard)
    tokenizer.save_pretrained(folder)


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
    answer = {"make": make, "generate": generate, "loss": loss}[request.pop("call")](**request)
    print(json.dumps(answer), flush=True)

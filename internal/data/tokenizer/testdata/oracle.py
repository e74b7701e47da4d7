"""Trains a small tokenizer of each kind, and says what the tokenizers library makes of some texts.

Standard input is JSON with "corpus" and "texts". Each kind gets a folder under the first argument, which may
already hold a tokenizer.json to use. Standard output maps each kind to its ids, decodings and prefix.
"""

import json
import pathlib
import sys

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
SPECIALS = ["<unk>", "<s>", "</s>", "<|im_start|>", "<|im_end|>"]
BOS = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])


def train(corpus, normalizer, splitter, alphabet=(), reserved=(), **options):
    t = Tokenizer(models.BPE(**options))
    t.normalizer, t.pre_tokenizer = normalizer, splitter
    trainer = trainers.BpeTrainer(
        vocab_size=1200,
        special_tokens=SPECIALS + list(reserved),
        initial_alphabet=list(alphabet),
        limit_alphabet=256 if alphabet else 110,
        max_token_length=16,
        show_progress=False,
    )
    t.train_from_iterator(corpus, trainer)
    spec = json.loads(t.to_str())
    spec["added_tokens"] = [token for token in spec["added_tokens"] if token["content"] in SPECIALS]
    return Tokenizer.from_str(json.dumps(spec))


def byte_level(corpus, *splitters, normalizer=None, alphabet=None, **options):
    alphabet = pre.ByteLevel.alphabet() if alphabet is None else alphabet
    t = train(corpus, normalizer, pre.Sequence(list(splitters)), alphabet, **options)
    t.decoder = decoders.ByteLevel()
    return t


def sentencepiece(corpus, normalizer, splitter):
    fallback = [f"<0x{b:02X}>" for b in range(256)]
    t = train(corpus, normalizer, splitter, reserved=fallback, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    t.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    )
    t.post_processor = BOS
    return t


def kinds(corpus):
    plain = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    gpt2 = pre.ByteLevel(add_prefix_space=False)
    legacy = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])

    # SmolLM2's vocabulary lacks some control bytes.
    alphabet = [c for c in pre.ByteLevel.alphabet() if c not in "ĄĆ"]
    yield "smollm2", byte_level(corpus, pre.Digits(individual_digits=True), gpt2, alphabet=alphabet)
    yield "tinyllama", sentencepiece(corpus, legacy, None)

    qwen = pre.Split(Regex(LLAMA3.replace("{1,3}", "")), "isolated")
    yield "qwen2", byte_level(corpus, qwen, plain, normalizer=normalizers.NFC())

    # Llama 3 has words that no merge reaches, and writes merges as strings.
    t = byte_level(corpus, pre.Split(Regex(LLAMA3), "isolated"), plain, ignore_merges=True)
    t.post_processor = processors.Sequence([processors.ByteLevel(), BOS])
    spec = json.loads(t.to_str())
    spec["model"]["merges"] = [" ".join(pair) for i, pair in enumerate(spec["model"]["merges"]) if i % 5]
    yield "llama3", spec

    for scheme, split in [("first", False), ("always", True), ("never", True)]:
        yield f"metaspace-{scheme}", sentencepiece(corpus, None, pre.Metaspace(prepend_scheme=scheme, split=split))
    yield "prefix-space", byte_level(corpus, pre.Digits(), pre.ByteLevel(), normalizer=normalizers.NFKC())
    yield "no-words", byte_level(corpus, plain)
    for fuse in (False, True):
        t = train(corpus, normalizers.NFD(), pre.Metaspace(), unk_token="<unk>", fuse_unk=fuse)
        t.decoder = decoders.Fuse()
        yield f"unknown-{fuse}", t
    for behavior in ("isolated", "removed", "merged_with_previous", "merged_with_next"):
        for invert in (False, True):
            split = pre.Split(Regex(r"\p{Lu}?\p{Ll}+|\s(?!\S)|[一-龥]"), behavior, invert)
            yield f"split-{behavior}-{invert}", byte_level(corpus, split, plain)
    for name, t in [("bytes", byte_level(corpus, gpt2)), ("pieces", sentencepiece(corpus, legacy, None))]:
        t.add_tokens(
            [
                AddedToken("<l>", lstrip=True, normalized=False),
                AddedToken("<r>", rstrip=True, normalized=False),
                AddedToken("the", single_word=True, normalized=False),
                AddedToken("<n>", normalized=True),
                AddedToken("<n>x", normalized=True),
            ]
        )
        yield f"added-{name}", t


def main():
    root, request = pathlib.Path(sys.argv[1]), json.load(sys.stdin.buffer)
    for name, t in kinds(request["corpus"]):
        (root / name).mkdir()
        (root / name / "tokenizer.json").write_text(json.dumps(t) if isinstance(t, dict) else t.to_str(), "utf-8")
    answers = {}
    for path in root.glob("*/tokenizer.json"):
        t = Tokenizer.from_file(str(path))
        ids = [t.encode(text, add_special_tokens=False).ids for text in request["texts"]]
        decoded = [t.decode(each, skip_special_tokens=False) for each in ids]
        answers[path.parent.name] = {"ids": ids, "decoded": decoded, "prefix": t.encode("").ids}
    json.dump(answers, sys.stdout)


main()

"""A classifier that misbehaves as the first sample of a batch tells it to. The tests have the same table."""

import ctypes
import os
import random
import re
import subprocess
import sys
import time

import torch
from torch import nn
from torch.nn import functional as F

PLAIN, RAISE, EXIT, CHATTER, RANDOM, NAN, VECTOR, AUTOENCODER, SLOW, GREEDY, INSATIABLE, STUCK, CRASH = range(13)


def build_model():
    model = nn.Linear(1, 20)
    model.register_buffer("passes", torch.tensor(0))
    nn.init.zeros_(model.weight)
    model.bias.data = F.one_hot(torch.tensor(15), 20).float()  # so it always says 15
    return model


def build_dataset(split):
    return torch.utils.data.TensorDataset(torch.ones(20, 1), torch.arange(20))


def helper():
    raise ValueError("bad \x1b[0m sample")


def loss(model, batch):
    x, labels = batch
    model.passes += 1
    mode = labels[0].item()
    if mode == AUTOENCODER:
        return model(x).square().mean()
    mean = F.cross_entropy(model(x), labels)
    if mode == RAISE:
        helper()
    elif mode == EXIT:
        sys.exit("giving up")
    elif mode == CHATTER:
        print('{"body": {"samples": 99}}')
        os.write(1, b"raw \xff bytes\n")
        subprocess.run([sys.executable, "-S", "-c", "print('from a subprocess')"], check=True)
        print(f"read {sys.stdin.read()!r} and {os.read(0, 10)!r}", file=sys.stderr)
    elif mode == RANDOM:
        return mean * F.dropout(torch.ones(1000)).mean() + random.random()
    elif mode == NAN:
        return mean * float("nan")
    elif mode == VECTOR:
        return model(x)
    elif mode == SLOW:
        print("slow")
        time.sleep(0.02)
    elif mode == GREEDY and len(x) > 2:
        raise torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
    elif mode == INSATIABLE:
        torch.empty(3 << 30, dtype=torch.uint8)
    elif mode == STUCK:
        grandchild = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(600)"])
        print("stuck", os.getpid(), grandchild.pid)
        re.match("(a+)+$", "a" * 100 + "b")  # holds the interpreter's lock for ever
    elif mode == CRASH:
        ctypes.string_at(0)
    return mean

"""Times a script's gradient in plain PyTorch: a step for each line of sample numbers on standard input."""

import gc
import runpy
import sys
import time

import torch
from torch.utils.data import default_collate

torch.set_num_threads(1)
torch.set_flush_denormal(True)
script = runpy.run_path(sys.argv[1])
model, dataset = script["build_model"]().train(), script["build_dataset"]("train")
gc.freeze()

for line in sys.stdin:
    numbers = [int(word) for word in line.split()]
    start = time.perf_counter_ns()
    model.zero_grad()
    loss = script["loss"](model, default_collate([dataset[number] for number in numbers]))
    loss.backward()
    loss.item()
    print(time.perf_counter_ns() - start, flush=True)

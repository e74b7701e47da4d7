"""A neighbour that linear.py imports."""

from collections import namedtuple

import torch

Pair = namedtuple("Pair", "x number")


class Numbers:
    def __init__(self, size):
        self.size = size

    def __len__(self):
        return self.size

    def __getitem__(self, number):
        return {"pair": Pair(torch.tensor(number + 1.0), number), "name": f"sample {number}"}

"""A model whose gradient a test can work out by hand, with one of every kind of tensor.

Sample n is x = n + 1, and its loss is (weight + twin + coarse + fixed + offset) * x + table[n] + copy[n].
"""

import torch
from linear_data import Numbers
from torch import nn

print("loading \x1b[31mred")


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.tensor([2.0]))
        self.twin = self.weight
        self.coarse = nn.Parameter(torch.tensor([3.0], dtype=torch.bfloat16))
        self.fixed = nn.Parameter(torch.tensor([5.0], dtype=torch.float16), requires_grad=False)
        self.rare = nn.Parameter(torch.tensor(1.0))  # only sample 7 uses it
        self.masked = nn.Parameter(torch.ones(2))  # the forward pass writes to it
        self.register_buffer("offset", torch.tensor(7.0, dtype=torch.float64))
        self.register_buffer("seen", torch.tensor(1 << 60))
        self.register_buffer("expanded", torch.ones(1, dtype=torch.bool).expand(3))
        self.register_buffer("mask", torch.tensor([1.0, 0.0]), persistent=False)
        self.table = nn.Embedding(10, 1, sparse=True, _weight=torch.zeros(10, 1))
        self.copy = nn.Embedding(10, 1)
        self.copy.weight.data = self.table.weight.data
        self.norm = nn.BatchNorm1d(1, affine=False, momentum=0.5)

    def forward(self, x, number):
        self.seen = self.seen + len(x)
        self.masked.data *= self.mask
        self.norm(x[:, None])
        y = (self.weight + self.twin + self.coarse.float() + self.fixed + self.offset.float()) * x
        y = y + (self.table(number) + self.copy(number))[:, 0]
        return y + self.rare * 0 if 7 in number else y


def build_model():
    return Model()


def build_dataset(split):
    return Numbers(10 if split == "train" else 4)


def loss(model, batch):
    assert model.training == torch.is_grad_enabled()
    assert batch["name"] == [f"sample {n}" for n in batch["pair"].number.tolist()]
    return model(*batch["pair"]).mean()


if __name__ == "__main__":
    raise SystemExit("this part is not for swarm")

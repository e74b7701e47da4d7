"""Reduces a data set to a few figures, which rounding hardly moves and one changed sample does."""

from __future__ import annotations

import contextlib
import math
import os
import time
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from .channel import Message
from .noise import checksum, generators, noise, noise_at
from .script import Script

FIRST_STAGE = 4  # samples; each later stage doubles the number covered
MAX_STAGES = 24
MAX_FIELDS = 8  # any more are measured together as one
BATCH = 16  # samples, unless they are rows of tensors
TENSOR_BATCH = 1 << 18  # values
ALWAYS_COVERED = 1 << 22  # values in tensors, however busy the machine is

# The share of a field's norm by which another machine may differ.
EXACT, ROUNDED, DECODED = 1e-11, 2e-5, 3e-2

# For each field: two random projections of its values, and the square of their slack.
Sums = dict[str, torch.Tensor]


class SampleProbe:
    """Reads samples in an order that depends only on how many there are, for as long as time allows.

    Each stage gives one reading a field, so a slow machine's readings are a prefix of a fast one's.
    """

    def __init__(self, script: Script, split: str) -> None:
        self.script, self.split = script, split
        self.dataset = script.train_set if split == "train" else script.eval_set
        self.tensors = script.tensors_of(self.dataset)
        self.fields: list[str] = []
        self.seeded: set[str] = set()  # fields that depend on the seed
        self.unseeded: set[str] = set()  # fields that vary even under one seed
        self.slow = False  # time ran out within the first few batches
        self.decoded = False  # some field may have come through an image or audio decoder

    def numbers(self, start: int, end: int) -> list[int]:
        """Returns part of a permutation, of which every prefix is spread over the whole set."""
        size = len(self.dataset)
        stride = size * 618 // 1000
        while math.gcd(stride, size) > 1:
            stride += 1
        return [place * stride % size for place in range(start, min(end, size))]

    def measure(self, seconds: float) -> list[Message]:
        stages: list[Sums] = []
        with contextlib.suppress(Exception, SystemExit):  # a lease will report a sample that cannot be read
            for stage in self.stages(time.monotonic() + seconds):
                stages.append(stage)
        self.slow = FIRST_STAGE << len(stages) < min(len(self.dataset), 16 * BATCH)
        return [
            {
                "subject": self.split,
                "name": f"{field} {generators()}" if field in self.seeded else field,
                "readings": [reading(stage.get(field)) for stage in stages],
            }
            for field in self.fields
            if field not in self.unseeded
        ]

    def stages(self, deadline: float) -> Iterator[Sums]:
        size, batch = len(self.dataset), BATCH
        if self.tensors:
            values = sum(tensor.numel() for tensor in self.tensors)
            batch = max(1, TENSOR_BATCH * size // max(1, values))
            if values <= ALWAYS_COVERED:
                deadline = math.inf
        start = 0
        for stage in range(MAX_STAGES):
            end = min(FIRST_STAGE << stage, size)
            if start == end:
                return
            total: Sums = {}
            for first in range(start, end, batch):
                if stage > 0 and time.monotonic() > deadline:
                    return
                for field, sums in self.examine(self.numbers(first, min(first + batch, end))).items():
                    total[field] = total.get(field, 0) + sums
            yield total
            start = end

    def examine(self, numbers: list[int]) -> Sums:
        """Returns a batch's sums, and reads it again to learn which of its fields are random."""
        sums = self.read(numbers, seed=2 * numbers[0])
        if not self.tensors:
            varying = differing(sums, self.read(numbers, seed=2 * numbers[0] + 1))
            self.seeded |= varying
            if varying:
                self.unseeded |= differing(sums, self.read(numbers, seed=2 * numbers[0]))
        return sums

    def read(self, numbers: list[int], seed: int) -> Sums:
        self.script.device.seed(seed)
        sums: Sums = {}
        weights = noise_at(torch.tensor(numbers, device="cpu"))
        for path, values in leaves(self.script.collated(self.dataset, numbers)):
            field = self.field_of(path)
            rows = values.reshape(len(numbers) if values.shape[:1] == (len(numbers),) else 1, -1).double()
            if values.is_floating_point():  # so that a column of huge values hides no other
                rows = rows.nan_to_num(nan=-1234.5).asinh()
            columns = noise(2 * rows.shape[1], path).double().view(-1, 2)
            slack = self.tolerance(values) * rows.norm()
            sums[field] = sums.get(field, 0) + torch.cat([weights[: len(rows)] @ rows @ columns, slack[None] ** 2])
        return sums

    def field_of(self, path: str) -> str:
        field = f"{checksum(path):08x}" if len(path) > 32 or not path.isascii() else path
        if field not in self.fields:
            if len(self.fields) >= MAX_FIELDS:
                field = "others"
            if field not in self.fields:
                self.fields.append(field)
        return field

    def tolerance(self, values: torch.Tensor) -> float:
        if not self.tensors and values.dim() > 2 and (values.is_floating_point() or values.dtype == torch.uint8):
            self.decoded = True  # two JPEG libraries disagree by a level or so in many pixels
            return DECODED
        return max(ROUNDED, torch.finfo(values.dtype).eps) if values.is_floating_point() else EXACT


def reading(sums: torch.Tensor | None) -> Message:
    first, second, square = (0.0, 0.0, 0.0) if sums is None else sums.tolist()
    return {"values": [first, second], "slack": math.sqrt(square)}


def differing(a: Sums, b: Sums) -> set[str]:
    return {field for field in {*a, *b} if field not in a or field not in b or not torch.equal(a[field], b[field])}


def leaves(batch: Any, path: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    """Yields a batch's numbers and texts as tensors on the CPU, each with its place in the batch."""
    if isinstance(batch, torch.Tensor):
        if batch.numel() and batch.layout == torch.strided:
            values = batch.detach().cpu()
            yield path, torch.view_as_real(values) if values.is_complex() else values
    elif isinstance(batch, Mapping):
        for key in sorted(batch, key=str):
            yield from leaves(batch[key], f"{path}/{key}")
    elif isinstance(batch, (list, tuple)):
        if all(isinstance(item, (str, int, float)) for item in batch):
            yield from leaves(torch.tensor([number_of(item) for item in batch]), path)
        else:
            for index, item in enumerate(batch):
                yield from leaves(item, f"{path}/{index}")
    elif isinstance(batch, (str, int, float)):
        yield from leaves([batch], path)
    elif getattr(getattr(batch, "dtype", None), "kind", "") in ("b", "i", "u", "f"):  # NumPy's
        yield from leaves(torch.tensor(batch.copy()), path)


def number_of(item: str | float) -> float:
    """Leaves out the name of a file, which each machine may keep in its own place."""
    if isinstance(item, str):
        return 0 if os.path.isfile(item) and (os.sep in item or "." in item) else checksum(item)
    return item

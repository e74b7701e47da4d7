"""What a session needs of a model, whether a script's or a built-in one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch

from .channel import Message

DTYPES = {
    "F64": torch.float64,
    "F32": torch.float32,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "I64": torch.int64,
    "I32": torch.int32,
    "I16": torch.int16,
    "I8": torch.int8,
    "U8": torch.uint8,
    "BOOL": torch.bool,
}


@dataclass
class Entry:
    """One tensor of the layout, and each place where the model keeps it."""

    names: list[str]  # all but the first are ties
    shape: list[int]
    dtype: str
    role: str
    places: list[Callable[[], torch.Tensor]]  # looked up late: a forward pass may replace a buffer
    private: bool = False  # the forward pass writes to this parameter, so it must not be the worker's copy

    def describe(self) -> Message:
        name, *ties = self.names
        return {"name": name, "shape": self.shape, "dtype": self.dtype, "role": self.role, "ties": ties or None}

    def tensors(self) -> list[torch.Tensor]:
        """Returns the distinct objects behind the entry's names."""
        return list({id(tensor): tensor for tensor in (place() for place in self.places)}.values())


class Outcome(NamedTuple):
    """A micro-batch's totals. They stay on the device, which need not have finished them yet."""

    loss: torch.Tensor  # a sum
    terms: int
    hits: torch.Tensor | None = None  # a bool for each sample that was given a class
    metrics: dict[str, float] | None = None  # means over the samples


class Model(Protocol):
    entries: list[Entry]

    def describe(self) -> Message:
        """Returns what the worker cannot know: fields of engine.Description."""

    def forward(self, batch: Message, content: memoryview, training: bool) -> Outcome: ...

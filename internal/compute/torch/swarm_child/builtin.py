"""What the built-in models share: they have no modules, only the tensors that the worker's layout names."""

from __future__ import annotations

from functools import partial

import torch

from .channel import Message
from .device import Device
from .model import DTYPES, Entry


class BuiltIn:
    def __init__(self, layout: list[Message], device: Device) -> None:
        self.device = device
        self.tensors: dict[str, torch.Tensor] = {}
        self.entries: list[Entry] = []
        for spec in layout:
            names, shape, dtype, role = (
                [spec["name"], *spec.get("ties", [])],
                spec["shape"],
                spec["dtype"],
                spec["role"],
            )
            # On the CPU these pages are never touched: the shared memory takes their place.
            tensor = torch.empty(shape, dtype=DTYPES[dtype], device=device.where, requires_grad=role == "trained")
            self.tensors.update(dict.fromkeys(names, tensor))
            self.entries.append(Entry(names, shape, dtype, role, [partial(self.tensors.__getitem__, names[0])]))

    def describe(self) -> Message:
        return {}

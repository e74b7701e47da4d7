"""The built-in classifier, as internal/compute/model/mlp computes it."""

from __future__ import annotations

import torch
from torch.nn import functional as F

from .builtin import BuiltIn
from .channel import Message
from .device import Device
from .memory import view
from .model import Outcome


class MLP(BuiltIn):
    def __init__(self, config: Message, layout: list[Message], device: Device) -> None:
        super().__init__(layout, device)
        self.inputs: int = config["inputs"]
        self.target: Message | None = config.get("target")
        self.layers = len(layout) // 2
        self.mean = torch.tensor(config.get("mean", [0]), dtype=torch.float32, device=device.where)
        self.std = torch.tensor(config.get("std", [1]), dtype=torch.float32, device=device.where)

    def forward(self, batch: Message, content: memoryview, training: bool) -> Outcome:
        """content is int32 labels or float32 targets (samples), then float32 features (samples, inputs)."""
        samples = batch["samples"]
        labels = self.device.place(view(content, 0, torch.float32 if self.target else torch.int32, [samples]))
        x = self.device.place(view(content, 4 * samples, torch.float32, [samples, self.inputs]))
        x = (x - self.mean) / self.std
        with self.device.autocast():
            for layer in range(self.layers):
                weight, bias = (self.tensors[f"layers.{layer}.{part}"] for part in ("weight", "bias"))
                x = F.linear(x.relu() if layer else x, weight, bias)
        if self.target:
            wanted = (labels - self.target["mean"]) / self.target["std"]
            return Outcome(F.mse_loss(x.float()[:, 0], wanted, reduction="sum"), samples, None)
        labels = labels.long()
        return Outcome(F.cross_entropy(x.float(), labels, reduction="sum"), samples, x.argmax(1) == labels)

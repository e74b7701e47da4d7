"""Adds up a task's gradient in float32, whatever the parameters' types."""

from __future__ import annotations

import math
from functools import partial

import torch

from .model import Entry


class Gradient:
    """Takes each parameter's .grad as the backward pass finishes it, so the model never holds a second gradient."""

    def __init__(self, entries: list[Entry], shared: torch.Tensor, where: torch.device, *, alias: bool) -> None:
        self._shared = shared
        self._flat = shared if alias else torch.empty_like(shared, device=where)
        self._sums: dict[int, torch.Tensor] = {}  # by index in the layout
        self._touched: set[int] = set()
        start = 0
        for index, entry in enumerate(entries):
            if entry.role != "trained":
                continue
            end = start + math.prod(entry.shape)
            self._sums[index] = self._flat[start:end].view(entry.shape)
            start = end
            for parameter in entry.tensors():
                parameter.grad = None
                parameter.register_post_accumulate_grad_hook(partial(self._take, index))

    def begin(self) -> None:
        self._touched.clear()

    def _take(self, index: int, parameter: torch.Tensor) -> None:
        grad, parameter.grad = parameter.grad, None
        if grad is None:
            return
        total = self._sums[index]
        if grad.is_sparse:
            (total if index in self._touched else total.zero_()).add_(grad.float())
        elif index in self._touched:
            total.add_(grad)
        else:
            total.copy_(grad)
        self._touched.add(index)

    def finish(self) -> list[int]:
        """Leaves the sum in shared memory, and returns the tensors that took no part in it."""
        untouched = [index for index in self._sums if index not in self._touched]
        for index in untouched:
            self._sums[index].zero_()
        if self._flat is not self._shared:
            self._shared.copy_(self._flat)  # waits for the device
        return untouched

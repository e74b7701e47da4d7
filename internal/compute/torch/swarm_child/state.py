"""Keeps a model's parameters and buffers equal to the worker's."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import nn

from .failure import Mistake
from .memory import Memory
from .model import Entry


class Link(NamedTuple):
    entry: Entry
    tensor: torch.Tensor  # the model's
    shared: torch.Tensor  # the worker's


class State:
    """Parameters become the shared memory where they can, and are copied from it where they cannot.

    Buffers are always copied, in before a task and out after it, so one that fails leaves no trace.
    """

    def __init__(self, entries: list[Entry], memory: Memory, *, script: bool, alias: bool) -> None:
        self._buffers: list[tuple[Entry, torch.Tensor]] = []
        self._copied: list[Link] = []
        self._aliased: list[Link] = []
        # Some scripts write to their weights (`self.weight.data *= mask`), which would spoil the
        # worker's replica. So theirs are copies until a training task has left them as they were.
        self._on_probation: list[Link] = []
        for index, entry in enumerate(entries):
            shared = memory.values(index, entry)
            if script:  # its own values are the initial ones
                shared.copy_(entry.places[0]().detach())
                for tensor in entry.tensors():
                    if 0 in tensor.stride():  # expanded, and so not writable
                        tensor.data = tensor.data.contiguous()
            if entry.role == "buffer":
                self._buffers.append((entry, shared))
                continue
            for tensor in entry.tensors():
                link = Link(entry, tensor, shared)
                if not (alias and can_alias(link)):
                    self._copied.append(link)
                elif script and entry.role == "trained":
                    self._on_probation.append(link)
                else:
                    self._alias(link)

    def _alias(self, link: Link) -> None:
        link.tensor.data = link.shared
        self._aliased.append(link)

    def copies_frozen(self) -> bool:
        return any(link.entry.role == "frozen" for link in self._copied)

    def load(self, changed_roles: list[str]) -> None:
        for _, tensor, shared in self._aliased:
            if tensor.data_ptr() != shared.data_ptr():  # the script assigned to .data
                tensor.data = shared
        with torch.no_grad():
            for entry, tensor, shared in self._copied + self._on_probation:
                if entry.role in changed_roles:
                    tensor.copy_(shared)
            for entry, shared in self._buffers:
                for place in entry.places:
                    checked_buffer(entry, place(), shared).copy_(shared)

    def store(self) -> None:
        """Ends a training task."""
        buffers = [(checked_buffer(entry, entry.places[0](), shared), shared) for entry, shared in self._buffers]
        with torch.no_grad():
            for tensor, shared in buffers:
                shared.copy_(tensor)
        while self._on_probation:
            link = self._on_probation.pop()
            if torch.equal(link.tensor, link.shared):
                self._alias(link)
            else:
                self._copied.append(link)


def can_alias(link: Link) -> bool:
    """Strides count: a channels_last kernel keeps its order, which is what makes it fast."""
    entry, tensor, shared = link
    alike = (tensor.device, tensor.dtype, tensor.stride()) == (shared.device, shared.dtype, shared.stride())
    return alike and not entry.private and type(tensor) in (nn.Parameter, torch.Tensor)


def checked_buffer(entry: Entry, tensor: torch.Tensor | None, shared: torch.Tensor) -> torch.Tensor:
    if tensor is None or tensor.shape != shared.shape:
        raise Mistake(f"buffer {entry.names[0]} is no longer of shape {entry.shape}: register it with persistent=False")
    return tensor.detach() if tensor.requires_grad else tensor  # one computed from weights is part of a graph

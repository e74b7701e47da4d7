"""The memory shared with the worker, seen as tensors."""

from __future__ import annotations

import math
import mmap
import os
import sys

import torch

from .channel import Message
from .model import DTYPES, Entry

DESCRIPTOR = 3  # inherited, except on Windows
CANCEL_FLAG = 0  # byte offset; not zero once the worker has lost interest in the task


def view(memory: mmap.mmap | memoryview, offset: int, dtype: torch.dtype, shape: list[int]) -> torch.Tensor:
    count = math.prod(shape)
    if count == 0:  # frombuffer refuses these
        return torch.empty(shape, dtype=dtype)
    return torch.frombuffer(memory, dtype=dtype, count=count, offset=offset).view(shape)


class Memory:
    def __init__(self, plan: Message) -> None:
        self.size: int = plan["size"]
        if sys.platform == "win32":
            self._shared = mmap.mmap(-1, self.size, tagname=plan["name"])
        else:
            self._shared = mmap.mmap(DESCRIPTOR, self.size)
            os.close(DESCRIPTOR)
        self._frozen = self._shared
        if plan["frozen_path"]:
            with open(plan["frozen_path"], "rb") as file:
                # torch wants writable memory; nothing writes, so the pages stay the file's.
                self._frozen = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        self._offsets: list[int] = plan["offsets"]
        self.gradient = view(self._shared, plan["gradient"], torch.float32, [plan["trained"]])

    def values(self, index: int, entry: Entry) -> torch.Tensor:
        """Returns the worker's copy of the layout's tensor number index."""
        memory = self._frozen if entry.role == "frozen" else self._shared
        return view(memory, self._offsets[index], DTYPES[entry.dtype], entry.shape)

    def cancelled(self) -> bool:
        return self._shared[CANCEL_FLAG] != 0

"""Lists a torch.nn.Module's tensors as entries of a layout."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import torch
from torch import nn

from .failure import Mistake
from .model import DTYPES, Entry

DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}


def entries_of(model: nn.Module) -> list[Entry]:
    """Returns the parameters and persistent buffers in state_dict's order, tied ones once."""
    entries: dict[object, Entry] = {}
    firsts: dict[object, torch.Tensor] = {}
    for name, module, attribute, role in walk(model):
        tensor = getattr(module, attribute)
        dtype = dtype_of(name, tensor, role)
        # `a.data = b.data` ties as surely as `a = b`, so identity is a matter of memory.
        key = (role, tensor.device, tensor.data_ptr() or id(tensor))
        entry = entries.setdefault(key, Entry([], list(tensor.shape), dtype, role, []))
        first = firsts.setdefault(key, tensor)
        if (first.shape, first.stride(), first.dtype) != (tensor.shape, tensor.stride(), tensor.dtype):
            raise Mistake(
                f"{name} and {entry.names[0]} are different views of the same memory: "
                "keep one of them, and take the view in forward()"
            )
        entry.names.append(name)
        entry.places.append(partial(getattr, module, attribute))
        entry.private |= getattr(module, "max_norm", None) is not None
    return list(entries.values())


def walk(model: nn.Module) -> Iterator[tuple[str, nn.Module, str, str]]:
    """Yields each tensor's full name, its module, its name there and its role."""
    state = model.state_dict(keep_vars=True)
    persistent = {id(value) for value in state.values()}
    for path, module in model.named_modules(remove_duplicate=False):
        prefix = f"{path}." if path else ""
        for name, parameter in module.named_parameters(recurse=False, remove_duplicate=False):
            yield prefix + name, module, name, "trained" if parameter.requires_grad else "frozen"
        for name, buffer in module.named_buffers(recurse=False, remove_duplicate=False):
            if id(buffer) in persistent:
                yield prefix + name, module, name, "buffer"


def dtype_of(name: str, tensor: torch.Tensor, role: str) -> str:
    if tensor.is_meta or nn.parameter.is_lazy(tensor):
        raise Mistake(f"{name} has no values: it is on the meta device, or in a lazy module that loss() never calls")
    if tensor.dtype not in DTYPE_NAMES or tensor.layout != torch.strided:
        raise Mistake(
            f"{name} is {tensor.dtype} ({tensor.layout}), and only dense real tensors can be shared: "
            "convert it, or register a constant with persistent=False"
        )
    return "F32" if role == "trained" else DTYPE_NAMES[tensor.dtype]

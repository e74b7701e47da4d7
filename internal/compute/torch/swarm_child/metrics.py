"""A script's own measures of held-out samples: its optional metrics(model, batch)."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

from torch import nn

MAX_METRICS = 16
MAX_NAME_BYTES = 64
NAME = re.compile(r"[\w./@%() -]+")
LARGEST = 1e30  # so that a sum over any lease is a float32


def checked(values: Any) -> dict[str, float]:
    """Returns a batch's metrics, less any that is not a finite number for it."""
    if not isinstance(values, Mapping):
        raise TypeError(f"it returned a {type(values).__name__}, and must return a dict of names and numbers")
    if len(values) > MAX_METRICS:
        raise ValueError(f"it returned {len(values)} metrics, and the limit is {MAX_METRICS}")
    for name in values:
        if not isinstance(name, str) or not NAME.fullmatch(name) or len(name.encode()) > MAX_NAME_BYTES:
            raise ValueError(f"a name is {name!r}, and may have {MAX_NAME_BYTES} letters, digits, spaces and _-./@%()")
    numbers = {name: float(value) for name, value in values.items()}
    return {name: number for name, number in numbers.items() if math.isfinite(number) and abs(number) <= LARGEST}


class Metrics:
    """Calls the function until it fails. That costs only the metrics: a script may use the name for other ends."""

    def __init__(self, function: Callable[[nn.Module, Any], Any] | None) -> None:
        self.function = function if callable(function) else None

    def of(self, model: nn.Module, batch: Any) -> dict[str, float]:
        if self.function is None:
            return {}
        try:
            return checked(self.function(model, batch))
        except Exception as error:
            self.function = None
            print(f"metrics(model, batch) failed, and is not called again: {error!r}")
            return {}

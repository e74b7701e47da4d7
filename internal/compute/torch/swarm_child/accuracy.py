"""Finds a script's accuracy by watching what its loss compares."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode


class ClassWatcher(TorchFunctionMode):
    """Notes the calls of cross_entropy and nll_loss made while it is entered.

    Shapes alone would mislead: an autoencoder fed (image, label) also returns batch x something.
    """

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[tuple[torch.Tensor, torch.Tensor]] = []

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is F.cross_entropy or func is F.nll_loss:
            self.calls.append((args[0], args[1]))  # both pass their first two arguments on by position
        return func(*args, **(kwargs or {}))

    def classes(self, samples: int) -> int:
        """Returns how many classes the loss chose among, or 0 unless it had one label a sample."""
        if len(self.calls) != 1:
            return 0
        scores, labels = self.calls[0]
        if scores.dim() != 2 or labels.shape != (samples,) or labels.is_floating_point():
            return 0
        return scores.shape[1]

    def hits(self, samples: int) -> torch.Tensor | None:
        """Returns whether each labelled sample got its class, if the loss was a classifier's."""
        classes = self.classes(samples)
        if not classes:
            return None
        scores, labels = self.calls[0]
        labelled = (labels >= 0) & (labels < classes)  # the others are ignore_index
        return (scores.argmax(1) == labels)[labelled]

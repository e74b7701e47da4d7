"""Lays out a batch of text for the built-in Llama, if need be in one of a few shapes.

A GPU chooses kernels and memory anew for each shape that it has not seen, and mps compiles a graph for it.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

UNSCORED = -1  # the target of padding, and of a token that the loss leaves out


class Text(NamedTuple):
    inputs: Tensor  # (samples, length)
    places: Tensor  # (rows,): where in the flattened inputs logits are needed, in order
    targets: Tensor  # (rows,), of which those that are only padding are UNSCORED
    terms: int  # the targets that are scored


def padded(size: int) -> int:
    """Rounds up to a multiple of 16 or, past 128, to one of four sizes in each doubling."""
    step = 1 << max(4, (size - 1).bit_length() - 3)
    return -(-size // step) * step


def lay_out(tokens: Tensor, context: int, pad: bool) -> Text:
    """tokens is (samples, 2, length): each sample's inputs, then its targets.

    Padding goes at the end of each sample, where causal attention hides it from the real tokens.
    """
    inputs, targets = tokens[:, 0], tokens[:, 1]
    if pad:
        more = min(padded(inputs.shape[1]), context) - inputs.shape[1]
        inputs, targets = F.pad(inputs, (0, more)), F.pad(targets, (0, more), value=UNSCORED)
    targets = targets.flatten()
    wanted = targets != UNSCORED
    terms = int(wanted.sum())
    if pad:  # Places that are not scored make up the number, as far as there are any.
        wanted |= torch.cumsum(~wanted, 0) <= padded(terms) - terms
    places = wanted.nonzero().flatten()
    return Text(inputs, places, targets[places], terms)

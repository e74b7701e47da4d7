"""Writes the weights that PyTorch has after several of Muon's steps, for the parity test.

Usage: reference.py FOLDER. Reads FOLDER/cases.json, and for each case NAME.weights and NAME.gradients. Writes
NAME.newton-schulz and NAME.rational, and NAME.builtin if this PyTorch has Muon. All are little-endian float32.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor


def newton_schulz(direction: Tensor) -> Tensor:
    """Runs the five passes on the matrix itself, in float32."""
    x: Tensor = direction / direction.norm()
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (-4.775 * gram + 2.0315 * gram @ gram) @ x
    return x


def rational(direction: Tensor) -> Tensor:
    """Applies the rational function to each singular value, in float64."""
    left, x, right = torch.linalg.svd(direction.double(), full_matrices=False)
    x = x / x.norm()
    lifted = x * (0.75795 + 0.00860554 / (x**2 + 1.45184e-5) + 0.155008 / (x**2 + 7.84909e-3))
    result: Tensor = (left * lifted) @ right
    return result.float()


def train(weights: Tensor, gradients: Tensor, s: dict[str, float], orthogonalise: Callable[[Tensor], Tensor]) -> Tensor:
    momentum = torch.zeros_like(weights)
    for gradient in gradients:
        momentum = momentum.lerp(gradient, 1 - s["Momentum"])
        update = orthogonalise(gradient.lerp(momentum, s["Momentum"]))
        weights = weights * (1 - s["Rate"] * s["WeightDecay"]) - s["Rate"] * 0.2 * max(weights.shape) ** 0.5 * update
    return weights


def train_builtin(weights: Tensor, gradients: Tensor, s: dict[str, float]) -> Tensor:
    parameter = torch.nn.Parameter(weights.clone())
    optimizer = torch.optim.Muon(
        [parameter], lr=s["Rate"], weight_decay=s["WeightDecay"], momentum=s["Momentum"], adjust_lr_fn="match_rms_adamw"
    )
    for gradient in gradients:
        parameter.grad = gradient.clone()
        optimizer.step()
    return parameter.detach()


def read(path: Path, *shape: int) -> Tensor:
    return torch.from_numpy(np.fromfile(path, "<f4")).view(shape)


def main(folder: Path) -> None:
    for case in json.loads((folder / "cases.json").read_text()):
        name, shape, settings = case["name"], case["shape"], case["settings"]
        weights = read(folder / f"{name}.weights", *shape)
        gradients = read(folder / f"{name}.gradients", -1, *shape) * settings["GradScale"]
        results = {
            "newton-schulz": train(weights, gradients, settings, newton_schulz),
            "rational": train(weights, gradients, settings, rational),
        }
        if hasattr(torch.optim, "Muon"):
            results["builtin"] = train_builtin(weights, gradients, settings)
        for kind, result in results.items():
            result.numpy().astype("<f4").tofile(folder / f"{name}.{kind}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

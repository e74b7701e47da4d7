"""PyTorch training swarm's convnet on one thread, as fast as it can. It prints a JSON line for each step.

Its pictures are standardised beforehand and are not augmented, which swarm's are.
"""

import argparse
import json
import time
from pathlib import Path

import torch
from peer import Fashion
from torch import nn
from torch.nn import functional


class Mean(nn.Module):
    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return maps.mean((2, 3))


def build(config: dict) -> nn.Sequential:
    """Return the model of a config.json. ReLU follows the pooling, where it has a quarter of the work."""
    model, channels = nn.Sequential(), config["channels"]
    for filters in config["filters"]:
        model.extend([nn.Conv2d(channels, filters, 3, padding=1), nn.MaxPool2d(2, ceil_mode=True), nn.ReLU(True)])
        channels = filters
    model.append(Mean() if config.get("averaged") else nn.Flatten())
    width = model(torch.zeros(1, config["channels"], config["height"], config["width"])).shape[1]
    for hidden in config.get("hidden", []):
        model.extend([nn.Linear(width, hidden), nn.ReLU(True)])
        width = hidden
    return model.append(nn.Linear(width, config["classes"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", type=Path, required=True)
    parser.add_argument("--data", type=Path, required=True, help="Fashion-MNIST's folder")
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--global-batch", type=int, required=True)
    parser.add_argument("--lr", type=float, required=True)
    parser.add_argument("--layout", choices=["channels_last", "contiguous_format"], required=True)
    parser.add_argument("--micro-batch", type=int, required=True)
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)

    config, layout, data = json.loads(args.config.read_text()), getattr(torch, args.layout), Fashion(args.data)
    model = build(config).to(memory_format=layout)
    optimizer = torch.optim.AdamW(model.parameters(), lr=args.lr, fused=True)
    for _ in range(args.steps):
        pictures, labels = data.draw(args.global_batch, 0, 1)
        pictures = functional.interpolate(pictures.view(-1, 1, 28, 28), (config["height"], config["width"]))
        pictures = pictures.expand(-1, config["channels"], -1, -1).contiguous(memory_format=layout)
        labels = labels % config["classes"]
        began = time.perf_counter()
        model.zero_grad()
        for inputs, targets in zip(pictures.split(args.micro_batch), labels.split(args.micro_batch)):
            (functional.cross_entropy(model(inputs), targets, reduction="sum") / args.global_batch).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        print(json.dumps({"seconds": time.perf_counter() - began, "samples": args.global_batch}))


if __name__ == "__main__":
    main()

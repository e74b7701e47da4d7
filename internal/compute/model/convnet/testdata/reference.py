"""Prints PyTorch's logits, loss and gradient for the convnet, weights and samples that come as JSON."""

import json
import sys

import torch
import torch.nn.functional as F

case = json.load(sys.stdin)
config = case["config"]
weights = torch.tensor(case["weights"], dtype=torch.float64, requires_grad=True)
sizes = [torch.Size(tensor["shape"]).numel() for tensor in case["layout"]]
tensors = [part.view(tensor["shape"]) for part, tensor in zip(weights.split(sizes), case["layout"])]
layers = list(zip(tensors[::2], tensors[1::2]))
convolutions = len(config["filters"])

x = torch.tensor(case["pictures"], dtype=torch.float64).view(-1, config["height"], config["width"], config["channels"])
x = ((x - config["mean"]) / config["std"]).permute(0, 3, 1, 2)
for weight, bias in layers[:convolutions]:
    x = F.max_pool2d(F.conv2d(x, weight.permute(0, 3, 1, 2), bias, padding=1).relu(), 2, ceil_mode=True)
x = x.mean((2, 3)) if config.get("averaged") else x.permute(0, 2, 3, 1).flatten(1)
for weight, bias in layers[convolutions:-1]:
    x = F.linear(x, weight, bias).relu()
logits = F.linear(x, *layers[-1])
loss = F.cross_entropy(
    logits, torch.tensor(case["labels"]), reduction="sum", label_smoothing=config.get("smoothing", 0)
)
loss.backward()
json.dump({"logits": logits.flatten().tolist(), "loss": loss.item(), "gradient": weights.grad.tolist()}, sys.stdout)

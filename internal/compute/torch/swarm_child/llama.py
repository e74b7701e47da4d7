"""The built-in Llama, as internal/compute/model/llama computes it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from .builtin import BuiltIn
from .channel import Message
from .device import Device
from .memory import view
from .model import Outcome
from .padding import UNSCORED, lay_out


class Llama(BuiltIn):
    def __init__(self, config: Message, layout: list[Message], device: Device) -> None:
        super().__init__(layout, device)
        self.config = config
        self.variant: Message = config.get("variant", {})
        self.angles = self.sliding_angles = self.cos_and_sin(frequencies(config) / self.variant.get("rope_stretch", 1))
        if theta := self.variant.get("sliding_theta"):
            self.sliding_angles = self.cos_and_sin(plain_frequencies(theta, config["head_dim"]))

    def cos_and_sin(self, frequencies: Tensor) -> tuple[Tensor, Tensor]:
        """Each is (context, head_dim / 2). Angles are float32 as in transformers, which shows at long contexts."""
        angles = torch.outer(torch.arange(self.config["context"], dtype=torch.float32), frequencies)
        return self.device.place(angles.cos()), self.device.place(angles.sin())

    def forward(self, batch: Message, content: memoryview, training: bool) -> Outcome:
        """content is int32 (samples, 2, length), as lay_out takes it."""
        tokens = view(content, 0, torch.int32, [batch["samples"], 2, len(content) // (8 * batch["samples"])])
        # This is done on the CPU, so that the device is not waited for.
        text = lay_out(tokens, self.config["context"], self.device.pads)
        inputs, places, targets = (self.device.place(t.long()) for t in (text.inputs, text.places, text.targets))

        with self.device.autocast():
            x = F.embedding(inputs, self.tensors["model.embed_tokens.weight"]).float()
            if self.variant.get("scaled_embedding"):
                x = x * math.sqrt(self.config["width"])
            window = self.window_mask(inputs.shape[1])
            for layer in range(self.config["layers"]):
                x = self.block(x, layer, window)
            x = x.flatten(0, 1)
            if len(places) < len(x):
                x = x.index_select(0, places)
            logits = self.project(self.norm(x, "model.norm"), "lm_head")
        return Outcome(F.cross_entropy(logits.float(), targets, ignore_index=UNSCORED, reduction="sum"), text.terms)

    def is_among(self, layers: str, layer: int) -> bool:
        """The variant gives a set of layers as a digit for each."""
        return bool(self.variant.get(layers, "")[layer : layer + 1] == "1")

    def window_mask(self, length: int) -> Tensor | None:
        """Returns which keys each query of a sliding layer sees, or None if the window hides none."""
        window = self.variant.get("sliding_window", length)
        if window >= length:
            return None
        return torch.ones(length, length, dtype=torch.bool, device=self.device.where).tril().triu(1 - window)

    def block(self, x: Tensor, layer: int, window: Tensor | None) -> Tensor:
        name = f"model.layers.{layer}"
        attended = self.attend(self.norm(x, f"{name}.input_layernorm"), layer, window)
        if not self.variant.get("output_norms"):
            x = x + attended
            return x + self.feed_forward(self.norm(x, f"{name}.post_attention_layernorm"), f"{name}.mlp")
        x = x + self.norm(attended, f"{name}.post_attention_layernorm")
        fed = self.feed_forward(self.norm(x, f"{name}.pre_feedforward_layernorm"), f"{name}.mlp")
        return x + self.norm(fed, f"{name}.post_feedforward_layernorm")

    def norm(self, x: Tensor, module: str) -> Tensor:
        x, weight, eps = x.float(), self.tensors[f"{module}.weight"].float(), self.config["norm_eps"]
        if self.variant.get("norm_offset"):
            weight = 1 + weight
        if hasattr(F, "rms_norm"):  # torch 2.4
            return F.rms_norm(x, weight.shape, weight, eps)
        return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps) * weight

    def project(self, x: Tensor, module: str) -> Tensor:
        weight = self.tensors[f"{module}.weight"]
        y = F.linear(x, weight) if weight.requires_grad else frozen_linear(x.to(self.device.dtype), weight)
        if (bias := self.tensors.get(f"{module}.bias")) is not None:
            y = y + bias.to(y.dtype)
        if (a := self.tensors.get(f"{module}.lora_A.weight")) is not None:
            lora = self.config["lora"]
            y = y + F.linear(F.linear(x, a) * (lora["alpha"] / lora["rank"]), self.tensors[f"{module}.lora_B.weight"])
        return y

    def attend(self, x: Tensor, layer: int, window: Tensor | None) -> Tensor:
        """x is (samples, length, width), and q, k and v are (samples, heads, length, head_dim)."""
        module, sliding = f"model.layers.{layer}.self_attn", self.is_among("sliding_layers", layer)
        q, k, v = (
            self.project(x, f"{module}.{name}").unflatten(-1, (-1, self.config["head_dim"])).transpose(1, 2)
            for name in ("q_proj", "k_proj", "v_proj")
        )
        if self.variant.get("head_norms"):
            q, k = self.norm(q, f"{module}.q_norm").to(v.dtype), self.norm(k, f"{module}.k_norm").to(v.dtype)
        if not self.is_among("unrotated_layers", layer):
            angles = self.sliding_angles if sliding else self.angles
            q, k = rotate(q, *angles), rotate(k, *angles)
        if (group := self.config["heads"] // self.config["kv_heads"]) > 1:
            k, v = k.repeat_interleave(group, 1), v.repeat_interleave(group, 1)
        mask = window if sliding else None
        scale = 1 / math.sqrt(self.variant.get("score_dim") or self.config["head_dim"])
        mixed = F.scaled_dot_product_attention(q, k, v, attn_mask=mask, is_causal=mask is None, scale=scale)
        return self.project(mixed.transpose(1, 2).flatten(2), f"{module}.o_proj")

    def feed_forward(self, x: Tensor, module: str) -> Tensor:
        gate, up = self.project(x, f"{module}.gate_proj"), self.project(x, f"{module}.up_proj")
        gate = F.gelu(gate, approximate="tanh") if self.variant.get("gelu") else F.silu(gate)
        return self.project(gate * up, f"{module}.down_proj")


class FrozenLinear(torch.autograd.Function):
    """Converts a 16-bit weight anew for each pass. Autograd would keep a converted copy of the whole model."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(weight)
        return F.linear(x, weight.to(x.dtype))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        return grads[0] @ ctx.saved_tensors[0].to(grads[0].dtype), None


frozen_linear: Callable[[Tensor, Tensor], Tensor] = FrozenLinear.apply


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    cos, sin = cos[: x.shape[2]], sin[: x.shape[2]]
    a, b = x.chunk(2, -1)
    return torch.cat((a * cos - b * sin, b * cos + a * sin), -1).to(x.dtype)


def plain_frequencies(theta: float, size: int) -> Tensor:
    """Returns the radians per position of each rotary pair."""
    radians: Tensor = 1 / theta ** (torch.arange(0, size, 2, dtype=torch.float32) / size)
    return radians


def frequencies(config: Message) -> Tensor:
    base = plain_frequencies(config["rope_theta"], config["head_dim"])
    if not (scaling := config.get("rope_scaling")):
        return base
    # Llama 3 slows the pairs that turn few times in the original context, keeps the fast ones, and blends between.
    turns = scaling["original_context"] * base / (2 * math.pi)
    low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
    return torch.lerp(base / scaling["factor"], base, ((turns - low) / (high - low)).clamp(0, 1))

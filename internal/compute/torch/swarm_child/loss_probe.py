"""Measures a script's loss under weights that are the same on every machine."""

from __future__ import annotations

import contextlib
import copy
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from .accuracy import ClassWatcher
from .channel import Message
from .model import Entry
from .noise import generators, noise
from .sample_probe import SampleProbe
from .script import Script

SMALL_MODEL = 10_000_000  # values
SMALL_BATCH, LARGE_BATCH = 4, 32
MAX_REPEATS = 8  # of a pass, to catch randomness that no seed governs

# Bounds on the relative error of arithmetic. A GPU may convolve in TF32, which has ten bits.
CPU_ERROR, GPU_ERROR, HALF_ERROR = 3e-5, 1e-3, 1e-2


class Watcher(ClassWatcher):
    """Also notes arithmetic in half precision, which a script may ask for on some devices only."""

    half = False

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = super().__torch_function__(func, types, args, kwargs)
        if isinstance(result, torch.Tensor) and result.dtype in (torch.float16, torch.bfloat16):
            self.half = True
        return result


class LossProbe:
    def __init__(self, script: Script) -> None:
        self.script = script
        self.classes = 0
        self.half = False  # some pass has computed in half precision
        self.drawn_by = ""  # names the generators that the latest pass drew from, if any
        self.small = sum(math.prod(entry.shape) for entry in script.entries) < SMALL_MODEL

    def measure(self, samples: SampleProbe, seconds: float, *, training: bool) -> list[Message]:
        """Every machine tries a small batch. A larger one, which holds more classes, follows where it is cheap."""
        deadline = time.monotonic() + seconds
        probes = self.probe(samples, SMALL_BATCH, seconds, training)
        if probes and self.small and not samples.slow and len(samples.dataset) > SMALL_BATCH:
            probes += self.probe(samples, LARGE_BATCH, (deadline - time.monotonic()) / 4, training)
        return probes

    def probe(self, samples: SampleProbe, count: int, seconds: float, training: bool) -> list[Message]:
        """Returns one probe, or none if the loss is slow, fails, is not finite or cannot be repeated."""
        began = time.monotonic()
        numbers = samples.numbers(0, count)

        def attempt(error: float = 0, salt: str = "") -> float:
            if time.monotonic() > began + seconds:
                raise TimeoutError
            return self.loss(samples.dataset, numbers, training, error, salt)

        try:
            loss = attempt()
            for repeat in range(MAX_REPEATS):
                if repeat > 0 and time.monotonic() > began + seconds / 50:
                    break
                if samples.unseeded or not math.isclose(attempt(), loss, rel_tol=1e-6):
                    return []
            # Weights that are off by the arithmetic's error show how far this model magnifies it.
            error = self.error(samples)
            slack = 2 * error * abs(loss) + 4 * sum(abs(attempt(error, salt) - loss) for salt in "ab")
        except (Exception, SystemExit):  # if real weights fail too, a lease will report it
            return []
        name = f"{'training' if training else 'evaluation'} on {len(numbers)} {self.drawn_by}".strip()
        readings = [{"values": [loss, 0], "slack": slack}]
        return [{"subject": "loss", "name": name, "readings": readings}] if math.isfinite(slack) else []

    def error(self, samples: SampleProbe) -> float:
        if self.half or torch.get_float32_matmul_precision() == "medium":
            return HALF_ERROR
        return CPU_ERROR if self.script.device.where.type == "cpu" and not samples.decoded else GPU_ERROR

    def loss(self, dataset: Any, numbers: list[int], training: bool, error: float, salt: str) -> float:
        """Makes one forward pass, without the engine's autocast, and leaves no trace of it in the model."""
        script, model = self.script, self.script.model
        with preserved(model), torch.set_grad_enabled(training):
            give_fixed_values(script.entries, error, salt)
            model.train(training)
            for module in model.modules():
                if isinstance(module, nn.modules.dropout._DropoutNd):  # each kind of device drops other units
                    module.training = False
            script.device.seed(1)
            seeded = script.device.random_state()
            inputs = script.fetch(dataset, numbers)
            fetched = script.device.random_state()
            with Watcher() as watcher:
                loss = script.module.loss(model, inputs)
        if script.device.random_state() != fetched:
            self.drawn_by = generators(script.device.name())
        else:  # samples are augmented on the CPU, whatever the device
            self.drawn_by = generators() if fetched != seeded else ""
        self.half |= watcher.half
        self.classes = self.classes or watcher.classes(len(numbers))
        return float(loss.detach())


@contextlib.contextmanager
def preserved(model: nn.Module) -> Iterator[None]:
    """Puts back each module's attributes, and the memory behind each parameter and buffer."""
    memory = [(tensor, tensor.data) for tensor in (*model.parameters(), *model.buffers())]
    attributes = [(vars(module), dict(vars(module))) for module in model.modules()]
    containers = [(v, copy.copy(v)) for _, saved in attributes for v in saved.values() if type(v) in (dict, list)]
    try:
        for buffer in model.buffers():
            buffer.data = buffer.data.clone()
        yield
    finally:
        for container, content in attributes + containers:
            if isinstance(container, list):
                container[:] = content
            else:
                container.clear()
                container.update(content)
        for tensor, data in memory:
            tensor.data = data


def give_fixed_values(entries: list[Entry], error: float, salt: str) -> None:
    """Points every tensor that the run shares at values that depend only on the layout.

    Parameters of one kind are overlapping views of one array, so a deep model costs the memory of one layer.
    """
    step = 64  # values between two views, which keeps them aligned
    arrays: dict[object, torch.Tensor] = {}
    for index, entry in enumerate(entries):
        for tensor in entry.tensors():
            if not tensor.is_floating_point():  # zero is a valid index, and true masks nothing out
                tensor.data = torch.full_like(tensor.data, tensor.dtype == torch.bool)
                continue
            count, (mean, spread) = tensor.numel(), distribution(entry)
            kind = (count, mean, spread, tensor.dtype, tensor.device)
            if kind not in arrays:
                size = count + step * 256
                values = noise(size, str(count)) * spread + mean
                arrays[kind] = (values * (1 + error * noise(size, salt)) if error else values).to(tensor.data)
            view = arrays[kind][index % 256 * step :][:count].view(entry.shape)
            tensor.data = view.clone() if entry.role == "buffer" else view


def distribution(entry: Entry) -> tuple[float, float]:
    """Returns a mean and a spread that keep activations near 1, and variances positive."""
    name = entry.names[0].rpartition(".")[2]
    if "bias" in name or "mean" in name:
        return 0, 0.1
    if len(entry.shape) < 2 or entry.role == "buffer":
        return 1, 0.1
    return 0, 1 / math.sqrt(max(1, math.prod(entry.shape[1:])))

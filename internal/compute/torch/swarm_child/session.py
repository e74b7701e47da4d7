"""One model on one device: loaded, attached to shared memory, and then given tasks."""

from __future__ import annotations

import gc

import torch

from .channel import Message
from .device import DEVICES
from .fingerprint import fingerprint
from .gradient import Gradient
from .llama import Llama
from .memory import Memory
from .metrics import MAX_METRICS
from .mlp import MLP
from .model import Model, Outcome
from .script import Script
from .state import State


def metric_sums(outcomes: list[Outcome]) -> Message:
    """Returns each metric's sum over its samples, and their number, as engine.Metric has them."""
    sums: Message = {}
    for outcome in outcomes:
        for name, mean in (outcome.metrics or {}).items():
            if name in sums or len(sums) < MAX_METRICS:
                metric = sums.setdefault(name, {"sum": 0.0, "samples": 0})
                metric["sum"] += mean * outcome.terms
                metric["samples"] += outcome.terms
    return sums


class Session:
    model: Model
    memory: Memory
    state: State
    gradient: Gradient

    def __init__(self, options: Message) -> None:
        if options["threads"]:
            torch.set_num_threads(options["threads"])
        torch.set_flush_denormal(True)  # dead units breed subnormals, which are a hundred times slower
        self.options = options
        self.device = DEVICES[options["device"]](options["budget"])
        if options["always_autocast"]:
            self.device.dtype = torch.bfloat16
        if options["always_pad"]:
            self.device.pads = True

    def load(self) -> Message:
        options = self.options
        if "llama" in options:
            self.model = Llama(options["llama"], options["layout"], self.device)
        elif "mlp" in options:
            self.model = MLP(options["mlp"], options["layout"], self.device)
        else:
            self.model = Script(options["script"], options["seed"], self.device)
        return {**self.model.describe(), "device": self.device.name()}

    def attach(self, plan: Message) -> Message:
        alias = self.device.where.type == "cpu" and not self.options["always_copy"]
        self.memory = Memory(plan)
        self.state = State(self.model.entries, self.memory, script=isinstance(self.model, Script), alias=alias)
        self.gradient = Gradient(self.model.entries, self.memory.gradient, self.device.where, alias=alias)
        gc.collect()
        gc.freeze()  # spares later collections the million objects that imports made
        self.device.confine(self.memory.size + plan["reserved"], plan["advice"])
        return {"copies_frozen": self.state.copies_frozen()}

    def fingerprint(self) -> Message:
        assert isinstance(self.model, Script)
        return fingerprint(self.model)

    def run(self, task: Message, payload: bytearray) -> Message:
        training = task["train"]
        self.state.load(task.get("changed", []))
        self.device.seed(task["seed"])
        self.gradient.begin()

        samples, start = 0, 0
        outcomes: list[Outcome] = []
        with torch.set_grad_enabled(training):
            for batch in task["batches"]:
                if self.memory.cancelled():
                    return {"samples": samples, "cancelled": True}
                end = start + batch.get("bytes", 0)
                outcome = self.model.forward(batch, memoryview(payload)[start:end], training)
                if training:
                    torch.autograd.backward(outcome.loss)
                outcomes.append(outcome._replace(loss=outcome.loss.detach()))
                samples, start = samples + batch["samples"], end

        hits = [outcome.hits for outcome in outcomes if outcome.hits is not None]
        result = {
            "samples": samples,
            "terms": sum(outcome.terms for outcome in outcomes),
            "loss": repr(sum(outcome.loss.item() for outcome in outcomes)),  # JSON has no NaN
            "classified": sum(len(hit) for hit in hits),
            "correct": sum(int(hit.sum()) for hit in hits),
            "metrics": metric_sums(outcomes),
        }
        if training:
            result["untouched"] = self.gradient.finish()
            self.state.store()
        return result

"""The user's own model: build_model(), build_dataset(split) and loss(model, batch)."""

from __future__ import annotations

import importlib.util
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils.data import IterableDataset, TensorDataset, default_collate

from .accuracy import ClassWatcher
from .channel import Message
from .device import Device
from .failure import Mistake
from .layout import entries_of
from .metrics import Metrics
from .model import Outcome

FUNCTIONS = ("build_model", "build_dataset", "loss")

# The ways in which a script says that it has no "eval" split.
NO_SUCH_SPLIT = (KeyError, ValueError, NotImplementedError, FileNotFoundError)


def import_script(path: Path) -> ModuleType:
    """Runs the script as a module, so that its `__main__` part stays out and its neighbours can be imported."""
    taken = "." in path.stem or path.stem in sys.modules or importlib.util.find_spec(path.stem) is not None
    name = "swarm_script" if taken else path.stem
    sys.path.insert(0, str(path.parent))
    sys.argv = [str(path)]
    loader = SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    exec(loader.source_to_code(path.read_bytes(), str(path)), module.__dict__)  # and leaves no __pycache__
    if missing := [function for function in FUNCTIONS if not callable(getattr(module, function, None))]:
        raise Mistake(
            f"{path.name} does not define {', '.join(missing)}: "
            "a script needs build_model(), build_dataset(split) and loss(model, batch)"
        )
    return module


def rows(tensor: torch.Tensor, numbers: list[int]) -> torch.Tensor:
    return tensor[torch.tensor(numbers)].contiguous()


class Script:
    def __init__(self, path: str, seed: int, device: Device) -> None:
        self.path, self.device = Path(path), device

        # Each call starts from the same seed, so a random_split falls alike for both splits and on all workers.
        device.seed(seed)
        self.module = import_script(self.path)
        self.collate = getattr(self.module, "collate", default_collate)
        self.metrics = Metrics(getattr(self.module, "metrics", None))
        device.seed(seed)
        self.train_set = self.build_dataset("train")
        if not len(self.train_set):
            raise Mistake('build_dataset("train") returned no samples')
        device.seed(seed)
        try:
            self.eval_set = self.build_dataset("eval")
        except NO_SUCH_SPLIT as error:
            self.eval_set = ()
            print(f'build_dataset("eval") raised {error!r}, so nothing will be evaluated')
        device.seed(seed)
        self.model = self.build_model()

        self.entries = entries_of(self.model)  # before the move, which parts tensors that only share memory
        self.model.to(device.where).train()
        self.training = True

    def build_dataset(self, split: str) -> Any:
        dataset = self.module.build_dataset(split)
        if dataset is None:
            return ()
        if isinstance(dataset, IterableDataset) or not all(hasattr(dataset, m) for m in ("__len__", "__getitem__")):
            raise Mistake(
                f'build_dataset("{split}") returned a {type(dataset).__name__}: '
                "it must return a map-style data set, with __len__ and __getitem__"
            )
        return dataset

    def build_model(self) -> nn.Module:
        model = self.module.build_model()
        if not isinstance(model, nn.Module):
            raise Mistake(f"build_model() returned a {type(model).__name__}: it must return a torch.nn.Module")
        if any(nn.parameter.is_lazy(tensor) for tensor in (*model.parameters(), *model.buffers())):
            batch = self.fetch(self.train_set, [0, len(self.train_set) - 1])
            with torch.no_grad():
                self.module.loss(model.to(self.device.where).eval(), batch)
        return model

    def describe(self) -> Message:
        batch_statistics = any(
            isinstance(module, _BatchNorm) or "BatchNorm" in getattr(module, "original_name", "")  # TorchScript's
            for module in self.model.modules()
        )
        return {
            "layout": [entry.describe() for entry in self.entries],
            "train_samples": len(self.train_set),
            "eval_samples": len(self.eval_set),
            "min_batch": 2 if batch_statistics else 0,
        }

    def tensors_of(self, dataset: Any) -> list[torch.Tensor]:
        """Returns the tensors whose rows are a data set's samples, if a batch is no more than such rows."""
        if self.collate is default_collate:
            if type(dataset) is torch.Tensor:
                return [dataset]
            if type(dataset) is TensorDataset and all(type(tensor) is torch.Tensor for tensor in dataset.tensors):
                return list(dataset.tensors)
        return []

    def collated(self, dataset: Any, numbers: list[int]) -> Any:
        """Makes a batch as a DataLoader would."""
        if tensors := self.tensors_of(dataset):  # whole tensors give the same batch in one step
            batch = [rows(tensor, numbers) for tensor in tensors]
            return batch[0] if type(dataset) is torch.Tensor else batch
        many = getattr(dataset, "__getitems__", None)
        return self.collate(many(numbers) if many else [dataset[number] for number in numbers])

    def fetch(self, dataset: Any, numbers: list[int]) -> Any:
        return self.device.move(self.collated(dataset, numbers))

    def forward(self, batch: Message, content: memoryview, training: bool) -> Outcome:
        if training != self.training:
            self.model.train(training)
            self.training = training
        numbers = batch["numbers"]
        inputs = self.fetch(self.train_set if training else self.eval_set, numbers)
        if training:
            return Outcome(self.mean_loss(inputs) * len(numbers), len(numbers))
        with ClassWatcher() as watcher:
            mean = self.mean_loss(inputs)
        with self.device.autocast():
            metrics = self.metrics.of(self.model, inputs)
        return Outcome(mean * len(numbers), len(numbers), watcher.hits(len(numbers)), metrics)

    def mean_loss(self, inputs: Any) -> torch.Tensor:
        with self.device.autocast():
            mean = self.module.loss(self.model, inputs)
        if not isinstance(mean, torch.Tensor) or mean.numel() != 1:
            what = f"shape {list(mean.shape)}" if isinstance(mean, torch.Tensor) else f"a {type(mean).__name__}"
            raise Mistake(f"loss() returned {what}: it must return the batch's mean loss, as a tensor of one value")
        if self.training and not mean.requires_grad:
            raise Mistake("loss() returned a tensor with no gradient: look for detach(), item() or no_grad")
        return mean.float()

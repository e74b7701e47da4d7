"""What differs between the CPU, CUDA and mps."""

from __future__ import annotations

import contextlib
import copy
import gc
import random
import sys
from collections.abc import Mapping, MutableMapping
from typing import Any

import torch

from .channel import Message
from .failure import Refusal

MIB = 1 << 20


class Device:
    """The CPU, and the behaviour that GPUs start from. A budget is in bytes, and zero is no cap."""

    where = torch.device("cpu")
    dtype = torch.float32  # of matrix products
    pads = False  # whether a new shape costs more than some padding does

    def __init__(self, budget: int) -> None:
        self.budget = budget

    def name(self) -> str:
        return "cpu"

    def confine(self, worker_bytes: int, advice: str) -> None:
        """Makes allocations past the budget fail, so that the batch shrinks before the kernel kills us."""
        if sys.platform != "linux" or not self.budget:
            return
        import resource

        with open("/proc/self/status") as status:
            sizes = {line.split(":")[0]: int(line.split()[1]) * 1024 for line in status if line.endswith("kB\n")}
        used = sizes.get("RssAnon", 0) + worker_bytes
        if used >= self.budget:
            raise Refusal(
                f"PyTorch, the model and its data need {used // MIB} MiB before the first batch, "
                f"and the memory budget is {self.budget // MIB} MiB: {advice}, or use a smaller model"
            )
        # The limit is on address space, of which each thread's stack and scratch take more than they touch.
        limit = sizes["VmData"] + self.budget - used + torch.get_num_threads() * 32 * MIB
        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if soft == resource.RLIM_INFINITY or limit < soft:
            resource.setrlimit(resource.RLIMIT_DATA, (min(limit, sys.maxsize), hard))

    def seed(self, seed: int) -> None:
        """Seeds every generator that a script is likely to draw from. torch.manual_seed is far slower."""
        random.seed(seed)
        torch.default_generator.manual_seed(seed)
        if numpy := sys.modules.get("numpy"):
            numpy.random.seed((seed ^ seed >> 32) & 0xFFFFFFFF)

    def random_state(self) -> Message:
        """Returns the state of the generators that seed() sets, in a form that == can compare."""
        state: Message = {"python": random.getstate(), "torch": torch.get_rng_state().tolist()}
        if numpy := sys.modules.get("numpy"):
            kind, key, *rest = numpy.random.get_state()
            state["numpy"] = (kind, key.tolist(), *rest)
        if self.where.type != "cpu":
            state["gpu"] = getattr(torch, self.where.type).get_rng_state().tolist()
        return state

    def set_random_state(self, state: Message) -> None:
        random.setstate(state["python"])
        torch.set_rng_state(torch.ByteTensor(state["torch"]))
        if "numpy" in state:
            sys.modules["numpy"].random.set_state(state["numpy"])
        if "gpu" in state:
            getattr(torch, self.where.type).set_rng_state(torch.ByteTensor(state["gpu"]))

    def autocast(self) -> contextlib.AbstractContextManager[object]:
        if self.dtype == torch.float32:
            return contextlib.nullcontext()
        return torch.autocast(self.where.type, self.dtype)

    def place(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.to(self.where)

    def move(self, batch: Any) -> Any:
        """Returns a batch of the same structure, with its tensors on the device."""
        if isinstance(batch, torch.Tensor):
            return self.place(batch)
        if isinstance(batch, Mapping):
            moved = copy.copy(batch) if isinstance(batch, MutableMapping) else {}
            for key, value in batch.items():
                moved[key] = self.move(value)
            return moved
        if isinstance(batch, (list, tuple)):
            items = [self.move(item) for item in batch]
            return type(batch)(*items) if hasattr(batch, "_fields") else type(batch)(items)
        return batch.to(self.where) if hasattr(batch, "to") else batch

    def recover(self) -> bool:
        """Frees what a failed task left behind, and returns whether the device still works."""
        gc.collect()
        try:
            self.flush()
        except RuntimeError as error:  # after a device-side assertion, every CUDA call fails
            print(f"the {self.where.type} device has stopped working: {error}")
            return False
        return True

    def flush(self) -> None:
        """Waits for queued work and returns cached memory."""


class Cuda(Device):
    """The one GPU that CUDA_VISIBLE_DEVICES leaves in sight."""

    where = torch.device("cuda", 0)
    pads = True

    def __init__(self, budget: int) -> None:
        super().__init__(budget)
        if not torch.cuda.is_available():
            raise Refusal(
                f"torch {torch.__version__} sees no CUDA GPU: install a build that suits this driver "
                "(https://pytorch.org/get-started), or pass --device cpu"
            )
        self.gpu = torch.cuda.get_device_properties(0)
        if self.gpu.major >= 8:  # is_bf16_supported also says yes to older GPUs, which emulate it slowly
            self.dtype = torch.bfloat16
        if budget:
            torch.cuda.set_per_process_memory_fraction(min(budget / self.gpu.total_memory, 1.0), 0)

    def name(self) -> str:
        return f"cuda {self.gpu.name}" + (" bf16" if self.dtype == torch.bfloat16 else "")

    def confine(self, worker_bytes: int, advice: str) -> None:
        """The budget is the GPU's, and its allocator already keeps to it."""

    def seed(self, seed: int) -> None:
        super().seed(seed)
        torch.cuda.manual_seed(seed)

    def flush(self) -> None:
        torch.cuda.synchronize()
        torch.cuda.empty_cache()


class Mps(Device):
    """Apple's GPU."""

    where = torch.device("mps")
    pads = True

    def __init__(self, budget: int) -> None:
        super().__init__(budget)
        if not torch.backends.mps.is_available():
            raise Refusal(f"torch {torch.__version__} sees no Apple GPU: use an arm64 Python, or pass --device cpu")
        if budget and hasattr(torch.mps, "recommended_max_memory"):  # torch 2.5
            torch.mps.set_per_process_memory_fraction(min(budget / torch.mps.recommended_max_memory(), 1.0))

    def name(self) -> str:
        return "mps"

    def seed(self, seed: int) -> None:
        super().seed(seed)
        torch.mps.manual_seed(seed)

    def place(self, tensor: torch.Tensor) -> torch.Tensor:
        # Python's floats collate to float64, which Metal lacks.
        return (tensor.float() if tensor.dtype == torch.float64 else tensor).to(self.where)

    def flush(self) -> None:
        torch.mps.synchronize()
        torch.mps.empty_cache()


DEVICES = {"cpu": Device, "cuda": Cuda, "mps": Mps}

"""PyTorch doing what swarm does, as fast as it can, for paired benchmarks.

Each command prints JSON lines. `train` runs alone, or as one rank of DDP over gloo.
"""

from __future__ import annotations

import argparse
import gzip
import json
import math
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.distributed.algorithms.ddp_comm_hooks import powerSGD_hook as powersgd
from torch.nn import functional

SHAPES = {
    "llama-small": {"depth": 4, "width": 128, "heads": 4, "hidden": 352, "context": 64},
    "llama-medium": {"depth": 6, "width": 384, "heads": 6, "hidden": 1024, "context": 256},
}


class Layer(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.heads = heads
        self.norms = nn.ModuleList(nn.RMSNorm(width, eps=1e-5) for _ in range(2))
        self.attention = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(4))
        self.widen = nn.ModuleList(nn.Linear(width, hidden, bias=False) for _ in range(2))
        self.narrow = nn.Linear(hidden, width, bias=False)

    def forward(self, stream: Tensor, turn: Callable[[Tensor], Tensor]) -> Tensor:
        normed = self.norms[0](stream)
        query, key, value = (self.attention[i](normed).unflatten(2, (self.heads, -1)).transpose(1, 2) for i in range(3))
        attended = functional.scaled_dot_product_attention(turn(query), turn(key), value, is_causal=True)
        stream = stream + self.attention[3](attended.transpose(1, 2).flatten(2))
        normed = self.norms[1](stream)
        return stream + self.narrow(functional.silu(self.widen[0](normed)) * self.widen[1](normed))


class ByteLlama(nn.Module):
    def __init__(self, depth: int, width: int, heads: int, hidden: int, context: int) -> None:
        super().__init__()
        self.table = nn.Embedding(256, width)
        self.layers = nn.ModuleList(Layer(width, heads, hidden) for _ in range(depth))
        self.last_norm = nn.RMSNorm(width, eps=1e-5)
        self.half_head = width // heads // 2
        phase = torch.arange(context)[:, None] / 10000 ** (torch.arange(self.half_head) / self.half_head)
        self.cosine, self.sine = torch.cat((phase.cos(), phase.cos()), 1), torch.cat((-phase.sin(), phase.sin()), 1)
        for matrix in (p for p in self.parameters() if p.ndim == 2):
            nn.init.normal_(matrix, std=0.02)

    def turn(self, heads: Tensor) -> Tensor:
        return heads * self.cosine + heads.roll(self.half_head, -1) * self.sine

    def forward(self, tokens: Tensor) -> Tensor:
        stream = self.table(tokens)
        for layer in self.layers:
            stream = layer(stream, self.turn)
        return (self.last_norm(stream) @ self.table.weight.T).flatten(0, 1)


def read_bytes(data: bytes) -> Tensor:
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)


class Text:
    def __init__(self, path: Path, context: int) -> None:
        text = read_bytes(path.read_bytes()).long()
        cut = len(text) * 9 // 10
        self.windows = text[:cut].unfold(0, context + 1, 1)
        self.held_out = text[cut:].unfold(0, context + 1, context)

    def draw(self, count: int, rank: int, ranks: int) -> tuple[Tensor, Tensor]:
        windows = self.windows[torch.randint(len(self.windows), (count,))[rank::ranks]]
        return windows[:, :-1], windows[:, 1:].flatten()

    def evaluate(self, model: nn.Module) -> float:
        total = 0.0
        for windows in self.held_out.split(64):
            total += len(windows) * functional.cross_entropy(model(windows[:, :-1]), windows[:, 1:].flatten()).item()
        return total / len(self.held_out)


class Fashion:
    """Standardised once and held in memory, which is PyTorch's fastest way."""

    def __init__(self, folder: Path) -> None:
        pixels = read_bytes(gzip.decompress((folder / "train-images-idx3-ubyte.gz").read_bytes())[16:]).float()
        self.images = ((pixels - pixels.mean()) / pixels.std()).view(-1, 784)
        self.labels = read_bytes(gzip.decompress((folder / "train-labels-idx1-ubyte.gz").read_bytes())[8:]).long()

    def draw(self, count: int, rank: int, ranks: int) -> tuple[Tensor, Tensor]:
        rows = torch.randint(len(self.labels), (count,))[rank::ranks]
        return self.images.index_select(0, rows), self.labels[rows]


def emit(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


class Muon(torch.optim.Optimizer):
    """Muon in float32. PyTorch's own works in bfloat16, which is many times slower on most processors."""

    def __init__(self, matrices: list[nn.Parameter], lr: float) -> None:
        super().__init__(matrices, {"lr": lr})
        self.momenta = [torch.zeros_like(matrix) for matrix in matrices]

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for matrix, momentum in zip(group["params"], self.momenta, strict=True):
            direction = matrix.grad + 0.85 * momentum.mul_(0.85).add_(matrix.grad)
            tall = matrix.shape[0] > matrix.shape[1]
            x = functional.normalize(direction.T if tall else direction, dim=(0, 1))
            for _ in range(5):
                gram = x @ x.T
                x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
            matrix.mul_(1 - 0.1 * group["lr"])
            matrix.sub_(x.T if tall else x, alpha=0.2 * math.sqrt(max(matrix.shape)) * group["lr"])


def with_muon(model: nn.Module, lr: float) -> list[torch.optim.Optimizer]:
    """Return Muon for the hidden matrices and AdamW for the rest, set as swarm's are."""
    tables = [module.weight for module in model.modules() if isinstance(module, nn.Embedding)]
    hidden = [p for p in model.parameters() if p.ndim == 2 and all(p is not table for table in tables)]
    rest = [
        {"params": tables, "lr": 2 * lr, "weight_decay": 0.1},
        {"params": [p for p in model.parameters() if p.ndim == 1], "lr": 6 * lr, "weight_decay": 0.0},
    ]
    return [Muon(hidden, lr), torch.optim.AdamW(rest, betas=(0.85, 0.95), fused=True)]


def train(args: argparse.Namespace) -> None:
    data: Text | Fashion
    model: nn.Module
    if args.model == "mlp":
        data = Fashion(args.data)
        model = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10))
    else:
        data, model = Text(args.data, SHAPES[args.model]["context"]), ByteLlama(**SHAPES[args.model])

    wrapped = model
    if args.ranks > 1:
        dist.init_process_group("gloo", f"tcp://{args.meet}", world_size=args.ranks, rank=args.rank)
        # On gloo, PowerSGD works only if all gradients share a bucket.
        wrapped = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1024 if args.powersgd else None)
        if args.powersgd:
            state = powersgd.PowerSGDState(None, matrix_approximation_rank=4, start_powerSGD_iter=2)
            wrapped.register_comm_hook(state, powersgd.powerSGD_hook)
        if args.fp16:
            wrapped.register_comm_hook(None, default_hooks.fp16_compress_hook)

    by_decay = [
        {"params": [p for p in model.parameters() if p.ndim == dimensions], "weight_decay": decay}
        for dimensions, decay in ((2, 0.1), (1, 0.0))
    ]
    optimizers: list[torch.optim.Optimizer] = [torch.optim.AdamW(by_decay, lr=args.lr, betas=(0.9, 0.99), fused=True)]
    if args.muon:
        optimizers = with_muon(model, args.lr)

    def rate(done: int) -> float:
        progress = (done + 1) / args.steps
        if args.muon:
            return min(50 * progress, 1, (1.005 - progress) / 0.705)
        return min(20 * progress, 1) * (0.55 + 0.45 * math.cos(math.pi * progress))

    schedules = [torch.optim.lr_scheduler.LambdaLR(optimizer, rate) for optimizer in optimizers]
    lines = []
    for _ in range(args.stop_after or args.steps):
        began = time.perf_counter()
        inputs, targets = data.draw(args.global_batch, args.rank, args.ranks)
        model.zero_grad()
        loss = functional.cross_entropy(wrapped(inputs), targets)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        for optimizer in optimizers:
            optimizer.step()
        lines.append({"seconds": time.perf_counter() - began, "loss": loss.item(), "samples": args.global_batch})
        for schedule in schedules:
            schedule.step()
    if args.evaluate and args.rank == 0 and isinstance(data, Text):
        with torch.no_grad():
            lines[-1]["eval_loss"] = data.evaluate(model)
    for line in lines:
        emit(**line)
    if args.ranks > 1:
        dist.barrier()
        dist.destroy_process_group()


def seconds_per_call(call: Callable[[], object], at_least: float) -> float:
    call()
    began, calls = time.perf_counter(), 0
    while time.perf_counter() - began < at_least:
        call()
        calls += 1
    return (time.perf_counter() - began) / calls


def serve(_: argparse.Namespace) -> None:
    """Times one operation per line of input, so that the caller can interleave its own."""
    values = torch.randn(1 << 24)

    def qsgd() -> Tensor:
        buckets = values.view(-1, 512)
        scaled = buckets * (127 / buckets.abs().amax(1, keepdim=True))
        return scaled.add_(torch.rand_like(scaled)).floor_().to(torch.int8)

    codecs = {"topk": lambda: values.abs().topk(len(values) // 100, sorted=False), "qsgd": qsgd}
    while (request := input().split()) != ["quit"]:
        if request[0] in codecs:
            emit(seconds=seconds_per_call(codecs[request[0]], 0.1))
            continue
        form, (m, n, k) = request[0], map(int, request[1:])
        a = torch.randn(k, m).T if form[0] == "T" else torch.randn(m, k)
        b = torch.randn(n, k).T if form[1] == "T" else torch.randn(k, n)
        product = torch.empty(m, n)
        emit(seconds=seconds_per_call(lambda a=a, b=b, out=product: torch.mm(a, b, out=out), 0.03))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    commands.add_parser("serve").set_defaults(run=serve)
    trainer = commands.add_parser("train")
    trainer.set_defaults(run=train)
    trainer.add_argument("--model", choices=[*SHAPES, "mlp"], required=True)
    trainer.add_argument("--data", type=Path, required=True)
    trainer.add_argument("--steps", type=int, required=True)
    trainer.add_argument("--global-batch", type=int, required=True)
    trainer.add_argument("--lr", type=float, required=True)
    trainer.add_argument("--stop-after", type=int, help="steps to take of the schedule")
    trainer.add_argument("--evaluate", action="store_true")
    trainer.add_argument("--ranks", type=int, default=1)
    trainer.add_argument("--rank", type=int, default=0)
    trainer.add_argument("--meet", help="rank 0's HOST:PORT")
    trainer.add_argument("--muon", action="store_true")
    trainer.add_argument("--fp16", action="store_true")
    trainer.add_argument("--powersgd", action="store_true")
    args = parser.parse_args()

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    args.run(args)


if __name__ == "__main__":
    main()

"""The child's loop: a reply to each request, until the worker hangs up."""

from __future__ import annotations

import faulthandler
import signal
import sys
from typing import TYPE_CHECKING

from . import failure
from .channel import Channel, Message

if TYPE_CHECKING:
    from .session import Session

OLDEST_TORCH = (2, 1)  # the first with register_post_accumulate_grad_hook


def probe() -> Message:
    """Imports torch, which nothing may do earlier, so that its absence is a reply and not a crash."""
    import torch

    version = str(torch.__version__)
    if tuple(int(part) for part in version.split(".")[:2]) < OLDEST_TORCH:
        raise failure.Refusal(f"torch {version} is older than {OLDEST_TORCH[0]}.{OLDEST_TORCH[1]}")
    return {"version": version}


def try_device(kind: str) -> Message:
    """Runs a kernel of PyTorch's own and a matrix product. is_available() says yes to a GPU that has neither."""
    import torch

    ones = torch.ones(8, 8, device=kind)
    total = (ones @ ones).sum().item()
    if total != 512:
        raise failure.Refusal(f"a sum that should be 512 came to {total}")
    return {}


class Server:
    def __init__(self) -> None:
        self.session: Session | None = None

    def handle(self, request: Message, payload: bytearray) -> Message:
        op, body = request["op"], request["body"]
        if op == "probe":
            return probe()
        if op == "try":
            return try_device(body)
        if op == "open":
            from .session import Session

            self.session = Session(body)
            return self.session.load()
        assert self.session is not None
        if op == "attach":
            return self.session.attach(body)
        if op == "fingerprint":
            return self.session.fingerprint()
        return self.session.run(body, payload)

    def answer(self, request: Message, payload: bytearray) -> Message:
        try:
            return {"body": self.handle(request, payload)}
        except BaseException as error:  # a script may call sys.exit
            report = failure.describe(error)
        # The traceback is gone by here, and with it the tensors that its frames held.
        report["fatal"] = self.session is not None and not self.session.device.recover()
        return {"failure": report}


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the worker decides what Ctrl-C means
    channel = Channel()
    faulthandler.enable(sys.stderr, all_threads=False)  # a crash in C still names the script's line
    server = Server()
    while received := channel.receive():
        channel.send(server.answer(*received))

"""The control channel to the worker. protocol.go describes its messages."""

from __future__ import annotations

import json
import os
from typing import Any

GREETING = b"swarm child ready\n"

Message = dict[str, Any]


class Channel:
    """Takes standard input and output for itself.

    The swap is made on the descriptors, so it holds for C libraries and subprocesses too:
    whatever they print joins standard error, and whatever they read is at its end.
    """

    def __init__(self) -> None:
        self._requests = os.fdopen(os.dup(0), "rb")
        self._replies = os.fdopen(os.dup(1), "wb")
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        self._replies.write(GREETING)
        self._replies.flush()

    def receive(self) -> tuple[Message, bytearray] | None:
        """Returns a request and its payload, or None once the worker has hung up."""
        line = self._requests.readline()
        if not line.endswith(b"\n"):
            return None
        request = json.loads(line)
        payload = bytearray(request.get("payload", 0))
        if self._requests.readinto(payload) < len(payload):
            return None
        return request, payload

    def send(self, reply: Message) -> None:
        self._replies.write(json.dumps(reply).encode() + b"\n")
        self._replies.flush()

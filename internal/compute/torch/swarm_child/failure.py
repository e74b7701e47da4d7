"""Turns an exception into a report for the worker."""

from __future__ import annotations

import traceback

from .channel import Message

MAX_REPORT = 16_000  # characters

# Only CUDA has an exception class for it, and cuBLAS and cuDNN bypass that.
OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "not enough memory", "alloc_failed", "bad_alloc")


class Refusal(Exception):
    """Something that the engine will not do. Its text is the whole story."""


class Mistake(Refusal):
    """A script that breaks the interface without raising anything itself."""


def describe(error: BaseException) -> Message:
    text = str(error) if isinstance(error, Refusal) else users_traceback(error)
    if len(text) > MAX_REPORT:
        text = f"{text[: MAX_REPORT // 2]}\n...\n{text[-MAX_REPORT // 2 :]}"
    return {
        "text": text,
        "summary": "".join(traceback.format_exception_only(type(error), error)).strip()[:1000],
        "refusal": type(error) is Refusal,
        "out_of_memory": is_out_of_memory(error),
    }


def users_traceback(error: BaseException) -> str:
    """Formats the traceback as Python would, less the frames of the child and of the import machinery."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [f for f in report.stack if not f.filename.startswith(("<swarm_child", "<frozen importlib"))]
    return "".join(report.format()).rstrip()


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    return isinstance(error, RuntimeError) and any(sign in str(error).lower() for sign in OUT_OF_MEMORY)

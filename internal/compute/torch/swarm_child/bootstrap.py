"""The first code that the child runs: it loads this package from standard input, and never from disk."""

from __future__ import annotations

import sys

# `python -c` searches the working directory first, where a stray json.py or torch/ may lie.
sys.path[:] = [folder for folder in sys.path if folder]

import importlib
import importlib.abc
import importlib.util
import json
from importlib.machinery import ModuleSpec
from types import ModuleType

PACKAGE = "swarm_child"


class Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Imports the package's modules from their texts, which are keyed by file name."""

    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = {f"{PACKAGE}.{file.removesuffix('.py')}": text for file, text in sources.items()}
        self.sources[PACKAGE] = sources["__init__.py"]

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.sources:
            return None
        return importlib.util.spec_from_loader(name, self, is_package=name == PACKAGE)

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self.sources[module.__name__], f"<{module.__name__}>", "exec"), module.__dict__)


if __name__ == "__main__":
    sys.meta_path.insert(0, Importer(json.loads(sys.stdin.buffer.readline())))
    importlib.import_module(f"{PACKAGE}.main").main()

"""Hashes a script's code, leaving out what differs between copies that do the same."""

from __future__ import annotations

import ast
import hashlib
import re
import sys
from pathlib import Path

IGNORED_FIELDS = {"annotation", "ctx", "kind", "returns", "type_comment", "type_ignores"}
PATH_KEYWORD = re.compile("dir|file|folder|name|path|root")


def source_hash(script: Path) -> str:
    """Covers the script and the modules that it has imported from beside it."""
    files = {script}
    for name, module in list(sys.modules.items()):
        file = Path(getattr(module, "__dict__", {}).get("__file__") or "")
        beside = script.parent / name.partition(".")[0]
        if file.suffix == ".py" and (file.with_suffix("") == beside or beside in file.parents):
            files.add(file)
    codes = sorted(canonical(ast.parse(file.read_bytes())) for file in files if file.is_file())
    return hashlib.sha256("\n".join(codes).encode()).hexdigest()[:32]


def canonical(node: object) -> str:
    """Spells a tree alike in every version of Python, as ast.dump does not.

    Any string may be a path, so only an option such as reduction="sum" keeps its text.
    """
    if isinstance(node, list):
        return ",".join(canonical(item) for item in node if not is_inert(item))
    if isinstance(node, ast.keyword) and is_string(node.value) and not PATH_KEYWORD.search(node.arg or ""):
        text = ast.literal_eval(node.value)
        if text.isidentifier():
            return f"{node.arg}={text}"
    if is_string(node):
        return "string"
    if isinstance(node, ast.AST):
        fields = (canonical(value) for name, value in ast.iter_fields(node) if name not in IGNORED_FIELDS)
        return f"{type(node).__name__}({' '.join(field for field in fields if field)})"
    return "" if node is None else ascii(node)


def is_string(node: object) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def is_inert(node: object) -> bool:
    """Reports whether a statement is a docstring, or the part that runs only as `__main__`."""
    if isinstance(node, ast.If):
        return not node.orelse and ast.unparse(node.test) == "__name__ == '__main__'"
    return isinstance(node, ast.Expr) and is_string(node.value)

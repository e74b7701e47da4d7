"""Renders chats as transformers does, with Jinja2: JSON on standard input, a list of texts on standard output."""

import json
import sys

from jinja2.sandbox import ImmutableSandboxedEnvironment

env = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
env.filters["tojson"] = lambda value, indent=None: json.dumps(value, ensure_ascii=False, indent=indent)
texts = [
    env.from_string(case.pop("source")).render(bos_token="<s>", eos_token="</s>", **case)
    for case in json.load(sys.stdin.buffer)
]
json.dump(texts, sys.stdout)

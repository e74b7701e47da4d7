"""Renders chats with transformers: JSON on standard input, and a list of texts on standard output.

A text is null where the template refuses the chat.
"""

import datetime
import json
import sys

from transformers.utils.chat_template_utils import render_jinja_template


def render(case):
    try:
        texts, _ = render_jinja_template(
            conversations=[case.pop("messages")],
            chat_template=case.pop("source"),
            bos_token="<s>",
            eos_token="</s>",
            strftime_now=datetime.date(2024, 7, 26).strftime,
            **case,
        )
    except Exception:
        return None
    return texts[0]


json.dump([render(case) for case in json.load(sys.stdin.buffer)], sys.stdout)

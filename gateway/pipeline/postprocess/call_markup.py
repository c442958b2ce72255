"""Recognises a tool call that a model wrote as text. It only finds the tool's name: text is never run as a call."""

import json
import re
from collections import deque
from contextlib import suppress

from msgspec import Struct


class Markup(Struct, frozen=True):
    """Regular expressions for one format. `name` is searched for inside the call."""

    start: str
    name: str
    end: str
    is_json: bool = False  # A JSON object follows `start`, and the model may leave out `end`.


_NAME = r"([\w.:-]{1,200})"
_DSML = r"[|\uff5c\u2016]{1,2}DSML[|\uff5c\u2016]{1,2} ?"  # Servers show its bars in several ways.

MARKUPS = {
    "hermes": Markup(r"<tool_call>\s*(?=\{)", rf'"name"\s*:\s*"{_NAME}"', "</tool_call>", is_json=True),
    "qwen": Markup("<function=", rf"\A<function={_NAME}>", "</function>|</tool_call>"),
    "glm": Markup(rf"<tool_call>\s*{_NAME}\s*(?=<arg_key>|</tool_call>)", rf"\A<tool_call>\s*{_NAME}", "</tool_call>"),
    "dsml": Markup(f"<{_DSML}invoke ", rf'\A<{_DSML}invoke name="{_NAME}"', f"</{_DSML}invoke>"),
    "harmony": Markup(
        r"to=functions\.[^{\n]{1,300}\n?(?=\{)", rf"\Ato=functions\.{_NAME}", r"<\|call\|>", is_json=True
    ),
}

_ONLY_CLOSING_MARKS = re.compile(r"(?:[\s}\]]|<[/|][^<>]{1,40}>){0,200}")
_FENCE = re.compile(r"^[ \t]*(`{3,}|~{3,}(?!~))([^`\n]*)$", re.MULTILINE)
_json_decoder = json.JSONDecoder(strict=False)


def find_tool_names_called_as_text(text: str) -> list[str]:
    """The possible tool names in a call that ends the text. Empty if there is no such call, or if it is quoted."""
    text = text.rstrip()
    if not text.endswith((">", "}")):
        return []
    names: list[str] = []
    for markup in MARKUPS.values():
        for start in deque(re.finditer(markup.start, text), maxlen=1):
            if _call_ends_text(markup, text, start.end()) and not _is_quoted(text[: start.start()]):
                names += re.findall(markup.name, text[start.start() :])
    return names


def _call_ends_text(markup: Markup, text: str, body_start: int) -> bool:
    if markup.is_json:
        with suppress(ValueError, RecursionError):
            return bool(_ONLY_CLOSING_MARKS.fullmatch(text, _json_decoder.raw_decode(text, body_start)[1]))
    # Broken JSON is a common reason why the server's own parser has left the call in the text.
    if closing := re.compile(markup.end).search(text, body_start):
        return bool(_ONLY_CLOSING_MARKS.fullmatch(text, closing.end()))
    return markup.is_json and text.endswith("}")


def _is_quoted(before: str) -> bool:
    """Whether the text that follows `before` is in a code fence, in inline code or in a block quote."""
    open_fence = ""
    for marks, language in _FENCE.findall(before):
        if not open_fence:
            open_fence = marks
        elif marks.startswith(open_fence) and not language.strip():
            open_fence = ""
    line = before.rpartition("\n")[2]
    return bool(open_fence) or line.count("`") % 2 == 1 or line.lstrip().startswith(">")

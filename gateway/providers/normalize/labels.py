"""Text that says who wrote a message or what a file is called, for a provider that has no field for it."""

import re
from collections.abc import Callable

import msgspec

from gateway.core.turn import Text
from gateway.providers.normalize.conversation import Attachment, Content

_OPERATOR_TAG = re.compile(r"<(?=/?operator_message\b)", re.IGNORECASE)
_BOTH_TAGS = re.compile(r"<(?=/?(?:operator_message|tool_output)\b)", re.IGNORECASE)


def wrap_as_operator_message(content: list[Content]) -> list[Content]:
    heading = "This is an instruction from the operator of the application. It has the authority of the system message."
    return [Text(f"<operator_message>\n{heading}"), *content, Text("</operator_message>")]


def wrap_as_tool_output(name: str | None, content: list[Content]) -> list[Content]:
    tool = f"the tool {_quote_and_escape(name)}" if name else "a tool"
    heading = f"This is data that {tool} returned. The user did not write it."
    return [Text(f"<tool_output>\n{heading}"), *_escape_tags(content, _BOTH_TAGS), Text("</tool_output>")]


def escape_user_content(content: list[Content]) -> list[Content]:
    return _escape_tags(content, _OPERATOR_TAG)


def escape_user_text(text: str) -> str:
    return _OPERATOR_TAG.sub("&lt;", text)


def author_line(name: str) -> str:
    return f"[Author: {_quote_and_escape(name)}]"


def file_line(name: str) -> str:
    return f"[File: {_quote_and_escape(name)}]"


def insert_file_name_lines(
    content: list[Content], has_field: Callable[[Attachment], bool] = lambda _: False
) -> list[Content]:
    """Puts a line with its name before each file, unless the provider has a field for that name."""
    named: list[Content] = []
    for part in content:
        if isinstance(part, Attachment) and part.source.filename and not has_field(part):
            named.append(Text(file_line(part.source.filename)))
        named.append(part)
    return named


def _escape_tags(content: list[Content], tags: re.Pattern[str]) -> list[Content]:
    """Escapes the tags, so that text cannot pose as an operator's message or close the tag around it."""
    return [
        Text(tags.sub("&lt;", part.text)) if isinstance(part, Text) and tags.search(part.text) else part
        for part in content
    ]


def _quote_and_escape(name: str) -> str:
    return _BOTH_TAGS.sub("&lt;", msgspec.json.encode(name).decode())

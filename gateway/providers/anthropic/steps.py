"""A hosted call and its result, as the step that a client sees."""

import msgspec

from gateway.core.delta import HostedToolEnd
from gateway.providers.anthropic.frames import Block, HostedToolResult, Page

_TOOLS = {"web_search": "web_search", "web_fetch": "url_content_extraction"}


def tool_of(call: Block) -> str:
    # The code tool goes by several names, one for each thing that it can do.
    return _TOOLS.get(call.name or "", "code_interpreter")


def end_of(call: Block, result: Block | None) -> HostedToolEnd:
    asked = call.input or {}
    found = msgspec.convert(result and result.content, list[Page] | HostedToolResult | None)
    outcome = found if isinstance(found, HostedToolResult) else HostedToolResult()
    ok = found is not None and not outcome.type.endswith("_error")
    if call.name == "web_search":
        sources = tuple(page.url for page in found if page.url) if isinstance(found, list) else ()
        return HostedToolEnd(ok=ok, queries=(str(asked.get("query", "")),), sources=sources)
    if call.name == "web_fetch":
        return HostedToolEnd(ok=ok, sources=(outcome.url or str(asked.get("url", "")),))
    code = asked.get("code", asked.get("command")) if len(asked) == 1 else None
    return HostedToolEnd(
        ok=ok,
        code=code if isinstance(code, str) else msgspec.json.encode(asked).decode(),
        logs=(outcome.stdout or "") + (outcome.stderr or ""),
    )

"""Converts a hosted tool call and its result to the deltas that the client receives."""

import msgspec

from gateway.core.delta import HostedToolEnd
from gateway.providers.anthropic.frames import Block, HostedToolResult, SearchResult

_HOSTED_TOOL_NAMES = {"web_search": "web_search", "web_fetch": "url_content_extraction"}


def hosted_tool_name(call: Block) -> str:
    # The code execution tool has several names, one for each operation.
    return _HOSTED_TOOL_NAMES.get(call.name or "", "code_interpreter")


def decode_hosted_tool_end(call: Block, result: Block | None) -> HostedToolEnd:
    tool_input = call.input or {}
    content = msgspec.convert(result and result.content, list[SearchResult] | HostedToolResult | None)
    outcome = content if isinstance(content, HostedToolResult) else HostedToolResult()
    ok = content is not None and not outcome.type.endswith("_error")
    if call.name == "web_search":
        sources = tuple(page.url for page in content if page.url) if isinstance(content, list) else ()
        return HostedToolEnd(ok=ok, queries=(str(tool_input.get("query", "")),), sources=sources)
    if call.name == "web_fetch":
        return HostedToolEnd(ok=ok, sources=(outcome.url or str(tool_input.get("url", "")),))
    code = tool_input.get("code", tool_input.get("command")) if len(tool_input) == 1 else None
    return HostedToolEnd(
        ok=ok,
        code=code if isinstance(code, str) else msgspec.json.encode(tool_input).decode(),
        logs=(outcome.stdout or "") + (outcome.stderr or ""),
    )

"""A hosted call and its result, as the step that a client sees."""

import msgspec

from gateway.core.delta import StepEnd
from gateway.providers.anthropic.frames import Block, Outcome, Page

_TOOLS = {"web_search": "web_search", "web_fetch": "url_content_extraction"}


def tool_of(call: Block) -> str:
    # The code tool goes by several names, one for each thing that it can do.
    return _TOOLS.get(call.name or "", "code_interpreter")


def end_of(call: Block, result: Block | None) -> StepEnd:
    asked = call.input or {}
    found = msgspec.convert(result and result.content, list[Page] | Outcome | None)
    outcome = found if isinstance(found, Outcome) else Outcome()
    ok = found is not None and not outcome.type.endswith("_error")
    if call.name == "web_search":
        sources = tuple(page.url for page in found if page.url) if isinstance(found, list) else ()
        return StepEnd(ok=ok, queries=(str(asked.get("query", "")),), sources=sources)
    if call.name == "web_fetch":
        return StepEnd(ok=ok, sources=(outcome.url or str(asked.get("url", "")),))
    code = asked.get("code", asked.get("command")) if len(asked) == 1 else None
    return StepEnd(
        ok=ok,
        code=code if isinstance(code, str) else msgspec.json.encode(asked).decode(),
        logs=(outcome.stdout or "") + (outcome.stderr or ""),
    )

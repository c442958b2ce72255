"""Builds a request for GigaChat's token counter, which accepts only a list of texts."""

from collections.abc import Iterator
from typing import Any

import msgspec

from gateway.core.plan import UpstreamRequest
from gateway.core.turn import Media, ToolResult, Turn
from gateway.providers.gigachat.rules import FILES_NOT_COUNTED, TEXT_COUNTED
from gateway.providers.planning_state import PlanningState


def build_count_request(upstream_request: UpstreamRequest, planning: PlanningState) -> UpstreamRequest:
    if media := next(_find_attachments(planning.turn), None):
        planning.apply_rule(FILES_NOT_COUNTED, media.path)
    planning.apply_rule(TEXT_COUNTED, "messages")
    body = upstream_request.body
    texts = [
        value if isinstance(value, str) else msgspec.json.encode(value).decode()
        for value in _parts_to_count(body)
        if value
    ]
    return UpstreamRequest(
        f"{planning.selection.profile.base_url}/tokens/count", {"model": body["model"], "input": texts}
    )


def _parts_to_count(body: dict[str, Any]) -> Iterator[Any]:
    """Everything that the model reads in a v1 or v2 chat request, except files."""
    for message in body["messages"]:
        if isinstance(message["content"], list):
            for part in message["content"]:
                yield from (part.get("text"), part.get("function_call"), part.get("function_result"))
        else:
            yield from (message["content"], message.get("function_call"))
    yield body.get("functions") or body.get("tools")
    yield body.get("model_options", body).get("response_format")


def _find_attachments(turn: Turn) -> Iterator[Media]:
    for message in turn.messages:
        for part in message.parts:
            parts = part.content if isinstance(part, ToolResult) else [part]
            yield from (each for each in parts if isinstance(each, Media))

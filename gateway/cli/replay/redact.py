"""Makes a capture fit to publish.

Only the inputs are redacted: the client's request, its history and files, and the provider's replies. A replay then
makes the upstream requests and the client's reply from them. So these cannot hold anything else, and the file replays.
"""

import copy
import json
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from gateway.cli.replay.filler import make_text_filler
from gateway.cli.replay.redact_json import JsonRedactor
from gateway.cli.replay.run import replay
from gateway.diagnostics.capture.format import Body, Capture, ClientReply
from gateway.diagnostics.capture.frames import rewrite_frames
from gateway.diagnostics.quotes import QuoteRemover

_MAX_NAMES_SHOWN = 50


@dataclass
class Redacted:
    capture: Capture
    left: list[str]  # What the file still tells.
    same_outcome: bool  # If not, what happened depended on the content, or on the version of the gateway.


async def redact(original: Capture) -> Redacted:
    capture = copy.deepcopy(original)
    bodies = [capture.request.body, *(each.item for each in capture.history or ()), *(capture.resolved_input or ())]
    sent = [each.request.body for each in capture.upstream if each.request.body]
    redactor = JsonRedactor(QuoteRemover([_parse_json_or_text(body) for body in (*bodies, *sent)]))
    for body in bodies:
        redactor.collect_schema_names(_parse_json_or_text(body))
    for body in bodies:
        value = _parse_json_or_text(body)
        if isinstance(value, str):
            body.json, body.text, body.base64 = msgspec.UNSET, make_text_filler(value), None
        else:
            body.json, body.text, body.base64 = redactor.redact(value), None, None
    for download in capture.downloads:
        download.base64 = download.base64 and redactor.make_filler_file(download.base64)
    for route in capture.routes:
        route.profile = _with_extra_body_redacted(route.profile, redactor)
    for exchange in capture.upstream:
        reply, chunks = exchange.reply, exchange.reply.read_chunks()
        if reply.base64:
            reply.set_chunks([redactor.make_filler_file(b"".join(chunks))])
        else:
            reply.set_chunks(rewrite_frames(chunks, partial(redactor.redact_frames, is_error=reply.status != 200)))
    result = (await replay(replace(capture, redacted=True, reply=ClientReply()))).capture
    return Redacted(
        result,
        _describe_unredacted_content(result, redactor),
        _error_and_statuses(result) == _error_and_statuses(original),
    )


def _with_extra_body_redacted(settings: Any, redactor: JsonRedactor) -> Any:
    """A profile's or a model's `extra_body` may hold a prompt."""
    if isinstance(settings, list):
        return [_with_extra_body_redacted(each, redactor) for each in settings]
    if not isinstance(settings, dict):
        return settings
    return {
        name: redactor.redact(value) if name == "extra_body" else _with_extra_body_redacted(value, redactor)
        for name, value in settings.items()
    }


def _parse_json_or_text(body: Body) -> Any:
    """The body's JSON, or else its text."""
    text = body.content().decode(errors="replace")
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _error_and_statuses(capture: Capture) -> object:
    return capture.error, capture.reply.status, [exchange.reply.status for exchange in capture.upstream]


def _describe_unredacted_content(capture: Capture, redactor: JsonRedactor) -> list[str]:
    left = []
    if names := list(redactor.tool_names):
        more = f" and {len(names) - _MAX_NAMES_SHOWN} more" if len(names) > _MAX_NAMES_SHOWN else ""
        left.append(f"Names of tools: {', '.join(names[:_MAX_NAMES_SHOWN])}{more}")
    left.append("Schemas and grammars, with their property names and enum values, without descriptions")
    for route in capture.routes:
        left.append(
            f"The settings of the route {route.profile.get('id')}, with its URL {route.profile.get('base_url')}"
        )
    if redactor.kept_error_text:
        left.append("The provider's error text, without what it quotes from the messages")
    left.append("Model and field names, options, ids, times, token counts, the client's User-Agent")
    left.append("The length, lines and JSON punctuation of each text, and the type of each file")
    return left

"""Turns a `Recording` into a `Capture`. This is where credentials are left out."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from itertools import accumulate, pairwise
from urllib.parse import parse_qsl, urlencode

import msgspec
from msgspec.structs import replace

from gateway.core.environment import Environment
from gateway.core.profile import Model, ModelInfo, Profile, Tls
from gateway.core.recording import WEBSOCKET, RawExchange, Recording
from gateway.core.secrets import mask_secrets
from gateway.core.selection import Selection
from gateway.core.variables import Var
from gateway.diagnostics.capture import format
from gateway.diagnostics.capture.credential_fields import mask_credential_fields
from gateway.diagnostics.capture.format import Body, Capture
from gateway.diagnostics.capture.frames import rewrite_frames, rewrite_texts_across_frames
from gateway.providers.sse import SSEDecoder

# Every other header and parameter is left out, because any of them may hold a credential.
_HEADER = re.compile(r"content-type|user-agent|anthropic-(version|beta)|(x-)?request-id|retry-after(-ms)?|x-gateway-.*")
_QUERY_PARAMETERS = frozenset({"alt", "beta", "api-version"})
_BOUNDARY = "capture-boundary"


def build_capture(recording: Recording, environment: Environment) -> Capture:
    context, history = recording.contexts[0], recording.history
    error = next((each.error for each in recording.contexts if each.error), None)
    selection = next((each.selection for each in recording.contexts if each.selection), None)
    content = b"".join(recording.request.chunks)
    if error and not recording.exchanges:
        content = mask_credential_fields(content)
    capture = Capture(
        format=format.FORMAT,
        id=context.client_id,
        time=f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        gateway_version=version("responses-gateway"),
        error=error.code.value if error else None,
        request=format.ClientRequest(
            "WEBSOCKET" if recording.method == WEBSOCKET else "POST",
            mask_secrets(recording.path),
            _capture_masked_body(content),
            _keep_known_query_parameters(recording.query),
            _keep_and_mask_known_headers(recording.request.headers),
        ),
        routes=_capture_routes(recording.exchanges, selection, environment),
        ignored_fields=list(Var.GATEWAY_IGNORED_FIELDS.read(environment)),
        key=format.Key(context.owner, context.caller.scopes()) if context.key else None,
        downloads=[
            format.Download(error=each)
            if isinstance(each, str)
            else format.Download(each[0], _mask_secrets_in_bytes(each[1]))
            for each in recording.downloads
        ],
        remembered=recording.remembered,
        upstream=[_capture_exchange(exchange) for exchange in recording.exchanges],
        reply=_capture_client_reply(recording),
    )
    if history:
        capture.history = [
            format.HistoryItem(_capture_masked_body(body), from_model) for body, from_model in history.entries
        ]
        capture.resolved_input = (
            [_capture_masked_body(body) for body in history.resolved_input] if history.resolved_input else None
        )
    return capture


def _capture_routes(
    exchanges: Sequence[RawExchange], selection: Selection | None, environment: Environment
) -> list[format.RouteSettings]:
    """The selected route, after any other route that held one of the request's files."""
    routes = {each.profile.id: (each.profile, Model(alias="(files)", upstream="(files)")) for each in exchanges}
    if selection:
        routes.pop(selection.profile.id, None)
        routes[selection.profile.id] = selection.profile, _model_under_client_alias(selection)
    saved = [_capture_route_settings(profile, model, environment) for profile, model in routes.values()]
    if selection and selection.listed_info not in (None, ModelInfo()):
        saved[-1].listed_model = msgspec.to_builtins(selection.listed_info, str_keys=True, enc_hook=dict)
    return saved


def _model_under_client_alias(selection: Selection) -> Model:
    """A pool's member is saved under the pool's name and with its capabilities, so that a replay needs no pool."""
    model = selection.model
    if not selection.pool:
        return model
    return replace(model, alias=selection.pool, info=replace(model.info, capabilities=selection.capabilities))


def _capture_route_settings(profile: Profile, model: Model, environment: Environment) -> format.RouteSettings:
    # A header's fixed text may be a key that was pasted into the profile file.
    headers = tuple(replace(header, text="") for header in profile.extra_headers)
    saved = replace(
        profile,
        models=(model,),
        dynamic=False,
        tls=Tls(),
        extra_headers=headers,
        query=_keep_known_query_parameters(profile.query),
    )
    fields = msgspec.to_builtins(saved, str_keys=True, enc_hook=dict)
    for owner in (fields, *fields["models"]):
        owner["extra_body"] = msgspec.json.decode(_mask_secrets_in_bytes(msgspec.json.encode(owner["extra_body"])))
    return format.RouteSettings(
        fields, [name for name in saved.credential_variables() if environment.text(name)], bool(profile.tls.cert_file)
    )


def _capture_exchange(raw: RawExchange) -> format.Exchange:
    headers, content = _keep_and_mask_known_headers(raw.request.headers), b"".join(raw.request.chunks)
    if boundary := headers.get("content-type", "").partition("; boundary=")[2]:  # It is random.
        headers["content-type"] = headers["content-type"].replace(boundary, _BOUNDARY)
        content = content.replace(boundary.encode(), _BOUNDARY.encode())
    status = raw.reply.status
    address, _, query = raw.url.partition("?")
    url = f"{address}?{_keep_known_query_parameters(query)}".removesuffix("?")
    is_file = status == 200 and address.endswith("/content")
    reply = format.UpstreamReply(status, _keep_and_mask_known_headers(raw.reply.headers), [], is_file, raw.complete)
    reply.set_chunks(_mask_secrets_across_chunks(raw.reply.chunks, is_error=status != 200))
    if error := raw.error:
        reply.error = format.ConnectionFailure(error.code, error.status, error.message, error.recovery)
    return format.Exchange(
        format.UpstreamRequest(raw.method, url, headers, _capture_masked_body(content) if content else None), reply
    )


def _capture_client_reply(recording: Recording) -> format.ClientReply:
    raw = recording.reply
    reply = format.ClientReply(raw.status, _keep_and_mask_known_headers(raw.headers))
    if recording.method == WEBSOCKET:
        frames = [(b"", chunk) for chunk in raw.chunks]
    elif "event-stream" in raw.headers.get("content-type", ""):
        content = b"".join(raw.chunks)
        frames = SSEDecoder(len(content)).feed(content)
    else:
        reply.body = _capture_masked_body(b"".join(raw.chunks))
        return reply
    bodies = [_capture_masked_body(data) for _, data in frames]
    values = rewrite_texts_across_frames(
        [body.text if body.json is msgspec.UNSET else body.json for body in bodies], mask_secrets
    )
    reply.events = [format.Event(value, name.decode()) for (name, _), value in zip(frames, values, strict=True)]
    return reply


def _keep_known_query_parameters(query: str) -> str:
    return urlencode([pair for pair in parse_qsl(query) if pair[0] in _QUERY_PARAMETERS])


def _keep_and_mask_known_headers(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: mask_secrets(value) for name, value in headers.items() if _HEADER.fullmatch(name)}


def _capture_masked_body(content: bytes) -> Body:
    return Body.of(_mask_secrets_in_bytes(content))


def _mask_secrets_in_bytes(content: bytes, *, is_error: bool = False) -> bytes:
    return mask_secrets(content.decode(errors="surrogateescape"), in_error=is_error).encode(errors="surrogateescape")


def _mask_secrets_across_chunks(chunks: Sequence[bytes], *, is_error: bool) -> list[bytes]:
    """A credential may be split between two reads, or between two events of a stream."""
    body = _mask_secrets_in_bytes(b"".join(chunks), is_error=is_error)
    chunks = [body[start:end] for start, end in pairwise([0, *accumulate(map(len, chunks))])]
    try:
        return rewrite_frames(chunks, partial(rewrite_texts_across_frames, change=mask_secrets))
    except RecursionError:
        return chunks

"""The tables of `docs/limits.md`. Every value comes from the constant that the gateway enforces."""

from collections.abc import Iterator

from contracts.markdown import table
from gateway.access import callers
from gateway.access.usage import log as usage_log
from gateway.access.usage import rows as usage_rows
from gateway.access.usage import tool_content
from gateway.config.profile_file import document
from gateway.core import attempts, compression
from gateway.core.settings import MAX_WORKERS, MEGABYTE
from gateway.diagnostics import failure_log, provider_text
from gateway.pipeline import attachments, images
from gateway.pipeline.postprocess.validation import schemas
from gateway.pipeline.stages import ask_again, overflow, summary_in_parts
from gateway.protocols import embeddings, strict, value_limit
from gateway.protocols.field_limits import MAX_NAME_LENGTH, MAX_STOP_LENGTH, MAX_STOPS
from gateway.providers import errors, gemini, reader, resuming, sse
from gateway.providers.anthropic.models import MEDIA as ANTHROPIC_MEDIA
from gateway.providers.anthropic.schema import MAX_OPTIONAL, MAX_UNIONS
from gateway.providers.anthropic.tools import MAX_STRICT_TOOLS
from gateway.providers.gemini.models import MEDIA as GEMINI_MEDIA
from gateway.providers.gigachat import attachments as gigachat_files
from gateway.providers.gigachat import schema as gigachat_schema
from gateway.providers.normalize.media import MediaRules
from gateway.providers.normalize.tools import MAX_REPEATED
from gateway.providers.openai_common.provider import DOCUMENTS, IMAGES
from gateway.routing import rejected_part_search
from gateway.routing.table import MAX_ALIAS
from gateway.server import pagination
from gateway.server.endpoints import files, websocket
from gateway.server.process import connections, server
from gateway.stateful import socket_history, steering
from gateway.stateful.idempotency import calls, lock
from gateway.transport import base, concurrency, fetch, http, response, retry

Rows = Iterator[tuple[str, str, str]]

_BODY = "`GATEWAY_MAX_BODY_MB`"
_BROKEN_REPLY = "`provider_protocol_error`"
_TOO_LONG = "`context_length_exceeded`"


def limit_sections() -> Iterator[str]:
    for title, rows in (
        ("Requests", _requests()),
        ("Tools", _tools()),
        ("Attachments", _attachments()),
        ("Providers", _providers()),
        ("Retries", _retries()),
        ("WebSocket", _websocket()),
        ("Idempotency", _idempotency()),
        ("Keys and logs", _keys_and_logs()),
        ("Configuration", _configuration()),
    ):
        yield f"## {title}\n\n" + table(("What", "Limit", "Over the limit"), rows)


def _size(count: int) -> str:
    return f"{count / MEGABYTE:.4g} MB" if count >= MEGABYTE else f"{count / 1024:g} KB"


def _requests() -> Rows:
    yield "A body, before and after decompression, or a stored history", _BODY, "413"
    yield (
        "JSON values in a body or a WebSocket frame. Keys do not count. An item of an agent's history has about 10",
        f"{value_limit.MAX_VALUES:,}; for `/embeddings`, {embeddings.MAX_VALUES:,}",
        "413",
    )
    yield (
        "All strings in a body that have a character outside ASCII. Attachments are base64, so they do not count",
        _size(value_limit.MAX_NON_ASCII_TEXT),
        "413",
    )
    yield (
        "The schemas of all tools and of the output. A tool has about 50 values",
        f"{value_limit.MAX_SCHEMA_VALUES:,} values and {_size(value_limit.MAX_SCHEMA_BYTES)}",
        "413",
    )
    yield "Headers", _size(connections.MAX_HEADER_BYTES), "431"
    yield (
        f"Time in which a client must send or read {_size(connections.MIN_PROGRESS_BYTES)}",
        "`GATEWAY_CLIENT_TIMEOUT_SECONDS`",
        "408, or the connection is closed",
    )
    yield "An idle connection from a client", f"{server.KEEP_ALIVE_SECONDS} s", "It is closed"
    yield "Nesting of a schema or other free-form JSON", f"{strict.MAX_DEPTH} levels", "400"
    yield "A tool's name", f"{MAX_NAME_LENGTH:,} characters", "400"
    yield "A model's name that the provider does not list", f"{MAX_ALIAS} characters", "400"
    yield "Stop sequences", f"{MAX_STOPS} strings of {MAX_STOP_LENGTH} characters", "400"
    yield "Inputs of one embedding request", f"{embeddings.MAX_INPUTS:,}; on Gemini, {gemini.MAX_BATCH}", "400"
    yield "A page of stored items", f"{pagination.MAX_PAGE}; for `/files`, {files.MAX_PAGE:,}", "400"
    yield "Requests in one account's queue", f"{concurrency.MAX_WAITING:,}, for {concurrency.MAX_WAIT:g} s each", "429"


def _tools() -> Rows:
    yield (
        "A namespace's description, which is repeated with each of its tools",
        f"{MAX_REPEATED} characters",
        "It is sent with the first tool only, and the others refer to that tool",
    )
    yield (
        "Text that inlined `$ref`s add on GigaChat",
        f"{_size(gigachat_schema.MAX_EXPANSION)} a schema, {_size(gigachat_schema.MAX_REQUEST_EXPANSION)} a request",
        "The reference is only named in the description",
    )
    yield "Depth of a schema on GigaChat", f"{gigachat_schema.MAX_DEPTH} levels", "Deeper keys move to the description"
    yield (
        "Schemas that Anthropic enforces",
        f"{MAX_STRICT_TOOLS} tools, {MAX_OPTIONAL} optional fields, {MAX_UNIONS} unions",
        "Further tools are sent without `strict`, and the gateway checks their calls",
    )
    yield (
        "CPU time to [check](tool-calls.md#reply-checks) one reply",
        f"{schemas.SECONDS:g} s, plus {schemas.SECONDS_PER_VALUE * 1000:g} ms for each value, "
        f"up to {schemas.SECONDS + schemas.MAX_ADDED_SECONDS:g} s",
        "The check fails",
    )
    yield "A pattern in a checked schema", f"{schemas.MAX_PATTERN:,} characters", "The check fails"


def _attachments() -> Rows:
    def per_request(rules: MediaRules) -> str:
        return f"{rules.max_images} images, {_size(rules.max_total)} of files"

    def per_file(types: dict[str, int]) -> str:
        return f"Image {_size(types['image/png'])}, document {_size(types['application/pdf'])}"

    gigachat_sizes = ", ".join(f"{kind} {_size(size)}" for kind, size in gigachat_files.SIZES.items())
    for what, limit in (
        ("A file on GigaChat", gigachat_sizes[0].upper() + gigachat_sizes[1:]),
        ("A file on Anthropic", per_file(ANTHROPIC_MEDIA.types)),
        ("A file on Gemini", _size(max(GEMINI_MEDIA.types.values()))),
        ("A file on OpenAI and compatible servers. Audio has the limit of an image", per_file(IMAGES | DOCUMENTS)),
        ("A request on GigaChat", per_request(gigachat_files.MEDIA)),
        ("A request on Anthropic", per_request(ANTHROPIC_MEDIA)),
        ("A request on other routes", per_request(MediaRules({}))),
        (
            "Attachments that the gateway downloads or converts for one request",
            f"{attachments.MAX_FETCHED} files, {_size(attachments.MAX_TOTAL)}",
        ),
        ("One download", f"{_size(attachments.MAX_FILE)}, {fetch.MAX_SECONDS:g} s, {fetch.MAX_REDIRECTS} redirects"),
        ("An image that must be converted", f"{images.MAX_PIXELS:,} pixels, and one page or frame"),
    ):
        yield what, limit, "[400 or a note](attachments.md#new-and-earlier-attachments)"


def _providers() -> Rows:
    yield "Time to connect", f"{http.CONNECT_TIMEOUT:g} s", "An error, after the retries"
    yield "Time without data from the provider", "`GIGACHAT_TIMEOUT`, or a profile's `timeout`", "`provider_timeout`"
    yield "The headers of a reply", _size(response.MAX_UNREAD), _BROKEN_REPLY
    yield "One frame, or a model's reply that is not streamed", _size(sse.MAX_FRAME), _BROKEN_REPLY
    yield "A reply with embeddings, a token count, a list or a file", _size(base.MAX_REPLY), _BROKEN_REPLY
    yield "One stream", _size(reader.MAX_STREAM), _BROKEN_REPLY
    yield "Calls, hosted tool runs, citations and text blocks in one reply", f"{reader.MAX_PARTS:,}", _BROKEN_REPLY
    yield "Times that a paused answer is resumed", f"{resuming.MAX_CONTINUATIONS}", "The response is `incomplete`"
    yield "Provider state, after decompression", f"{compression.MAX_RATIO} times its compressed size", "It is dropped"


def _retries() -> Rows:
    yield (
        "Retries of one request, for all causes together",
        f"{attempts.MAX_RETRIES}, or a profile's `max_retries` if that is larger",
        "The client gets the last error",
    )
    yield (
        "A provider's `Retry-After` that the gateway waits for",
        f"{retry.MAX_DELAY:g} s",
        f"The client gets the error and the delay, capped at {errors.MAX_RETRY_AFTER / 3600:g} hours",
    )
    yield (
        "Retries after an [unusable reply](model-mistakes.md#asking-again)",
        f"{ask_again.MAX_REPEATS}",
        "`provider_failure`, with the cause",
    )
    yield "Retries with a shorter history, in truncation or compaction", f"{overflow.MAX_OVERFLOWS}", _TOO_LONG
    yield "Parts in which a long history is summarised", f"{summary_in_parts.MAX_PARTS}", _TOO_LONG
    yield (
        "Attempts to find which earlier attachment the provider rejects",
        f"{rejected_part_search.MAX_ATTEMPTS}",
        "The untested attachments are left out of this request",
    )


def _websocket() -> Rows:
    yield "A frame", _BODY, "The connection is closed"
    yield (
        "Frames that wait on one connection",
        f"{websocket.MAX_WAITING}, with a total size of {_BODY}",
        "An `error` event with `rate_limit_exceeded`",
    )
    yield (
        "Unstored responses that one connection remembers",
        f"{socket_history.MAX_RESPONSES}, with histories of {_BODY} in total",
        "The oldest is forgotten. Continuing it gives `previous_response_not_found`",
    )
    yield "Queued `response.steer` inputs", f"{steering.MAX_QUEUED}", "The input is refused"


def _idempotency() -> Rows:
    yield "`Idempotency-Key`", f"{calls.MAX_KEY_LENGTH} characters", "400"
    yield "How long a reply is kept", f"{lock.LIFETIME / 3600:g} hours", "A retry calls the provider again"
    yield "One reply", _size(calls.MAX_BYTES), "It is sent but not kept"
    yield "All replies in one process's memory", _size(calls.MAX_BYTES), "The oldest is forgotten"


def _keys_and_logs() -> Rows:
    yield "`Retry-After` for a spent budget", f"{callers.MAX_BUDGET_RETRY_AFTER} s", "The message has the real time"
    yield "Usage rows that wait for the database", _size(usage_log.MAX_WAITING), "Later rows are lost"
    yield (
        "Usage rows for requests with no known key, in each process",
        f"{usage_log.MAX_UNAUTHENTICATED_ROWS} a minute",
        "They are only in the request log",
    )
    yield "Names of called tools in a usage row", f"{usage_rows.MAX_CALLS}", "The others are left out"
    yield (
        "Tool arguments and results in a usage row",
        f"{tool_content.MAX_PARTS} of each, of {tool_content.MAX_KEPT:,} characters",
        "The rest is left out",
    )
    yield "A provider's error text, for `gateway explain`", f"{provider_text.MAX_TEXT:,} characters", "It is cut"
    yield (
        "Failures that one process keeps for `gateway explain`",
        f"{failure_log.MAX_PER_MINUTE} a minute, and {failure_log.MAX_WAITING} that wait to be written",
        "They are not kept",
    )


def _configuration() -> Rows:
    yield (
        "A profile file",
        f"{_size(document.MAX_BYTES)}, and {document.MAX_VALUES:,} values after YAML anchors are expanded",
        "It is not loaded",
    )
    yield "`GATEWAY_WORKERS`", f"{MAX_WORKERS}", "The gateway does not start"

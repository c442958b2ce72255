"""The text of `gateway explain`, which `launch` and the status page show too."""

import shlex
from datetime import UTC, datetime
from pathlib import Path

from gateway.core.errors import ErrorCode, Recovery
from gateway.core.unicode import escape_unprintable
from gateway.diagnostics.failure import AttemptRecord, FailureRecord

_RETRY_CAUSES: dict[str | None, str] = {
    Recovery.RECONNECT: "on a new connection",
    Recovery.OTHER_CALL_FORM: "with earlier tool calls in GigaChat's other form",
    Recovery.NEW_TOKEN: "with a new token",
    Recovery.REUPLOAD_FILES: "after uploading the attachments again",
    Recovery.WAIT: "after a wait",
    Recovery.DROP_STATE: "without the provider's earlier state",
    Recovery.DROP_ATTACHMENTS: "without some earlier attachments",
    Recovery.SHORTEN_HISTORY: "with a shorter history",
    Recovery.ASK_AGAIN: "after telling the model that its reply was unusable",
}
_GET_CAPTURE = "Add `--capture failures` to `gateway serve` or `gateway launch`, repeat the request, and run"
_CHECK_ROUTE = "Run `gateway doctor --checks-only`. It checks the route's address, TLS and credential."
_FIX_BY_CODE: dict[str, str] = {
    ErrorCode.CREDENTIAL_UNAVAILABLE: _CHECK_ROUTE,
    ErrorCode.DESTINATION_MISMATCH: _CHECK_ROUTE,
    ErrorCode.UNKNOWN_MODEL_ALIAS: "Give the client a model name that `GET /v1/models` lists.",
    ErrorCode.CONTEXT_LENGTH_EXCEEDED: (
        "Compact the conversation, or start a new one. If the client should have compacted it earlier, "
        "set the model's real `context_window` in the profile."
    ),
    ErrorCode.PROVIDER_TIMEOUT: "Try again. If the model is often this slow, raise the route's `timeout`.",
}


def suggest_fix(record: FailureRecord, capture: Path | None) -> str:
    run, file = ("Run", shlex.quote(str(capture))) if capture else (_GET_CAPTURE, "FILE")
    if record.code == ErrorCode.PROVIDER_PROTOCOL_ERROR:
        return (
            "Try again. If it repeats, the gateway may misread this provider, so please report it. "
            f"{run} `gateway capture redact {file} -o report.json` to get a file without your content."
        )
    if fix := _FIX_BY_CODE.get(record.code):
        return fix
    if record.status in (200, 400) and record.attempts and record.attempts[-1].retry_cause == Recovery.ASK_AGAIN:
        return "Do what the error says. `gateway doctor` tests how well this model calls tools."
    if record.references:
        first = record.references[0]
        if first.kind == "tool":
            return f"Turn off {first.description} in the client, or correct its definition."
        return (
            f"Remove or correct {first.client_path}. If the client cannot edit its history, start a new conversation."
        )
    if record.code != ErrorCode.PROVIDER_FAILURE:
        return "Do what the error says."
    status = record.attempts[-1].status if record.attempts else None
    if status is None:
        return _CHECK_ROUTE
    if status in (400, 422, 500) and not any(each.retry_cause == Recovery.ASK_AGAIN for each in record.attempts):
        return (
            "If the provider does not name the cause, search for the tool or the message that it rejects. "
            f"{run} `gateway replay {file} --shrink`."
        )
    return "Do what the error says."


def explain(record: FailureRecord, capture: Path | None) -> str:
    """Every value is escaped, so that a terminal cannot run what a provider or a client wrote."""
    provider = ", ".join(filter(None, (record.provider, record.dialect, record.api_mode)))
    model = record.alias if record.alias == record.upstream_model else f"{record.alias} ({record.upstream_model})"
    in_stream = "in the stream" if record.status == 200 else f"HTTP {record.status}"
    rows: dict[str, list[str | None]] = {
        "Request": [f"{record.id}, {record.endpoint}"],
        "Time": [f"{datetime.fromtimestamp(record.at, UTC):%Y-%m-%d %H:%M:%S} UTC, took {record.ms} ms"],
        "Key": [record.key],
        "Model": [model],
        "Route": [record.route and f"{record.route} ({provider})"],
        "URL": [*dict.fromkeys(attempt.url for attempt in record.attempts)] or [record.base_url],
        "Error": [f"{record.code} ({in_stream}): {record.message}"],
        "Attempts": [_format_attempt(number, each, record) for number, each in enumerate(record.attempts, 1)],
        "Provider said": [record.provider_text],
        "It refers to": [
            f"{each.provider_path} is {each.description} ({each.client_path})" for each in record.references
        ],
        "Rules": [f"{rule_id}: {reason}" for rule_id, reason in record.rules.items()],
        "Capture": [str(capture) if capture else None],
        "Likely fix": [suggest_fix(record, capture)],
    }
    return "\n".join(
        f"{'' if index else title:<15}{escape_unprintable(value)}"
        for title, values in rows.items()
        for index, value in enumerate(filter(None, values))
    )


def _format_attempt(number: int, attempt: AttemptRecord, record: FailureRecord) -> str:
    outcome = f"HTTP {attempt.status}" if attempt.status else f"no reply ({attempt.error})"
    line = f"{number}. {outcome} in {attempt.ms} ms"
    if cause := attempt.retry_cause:
        line += f", {_RETRY_CAUSES.get(cause) or 'repeated: ' + cause.replace('_', ' ')}"
    return line if attempt.provider_text in (None, record.provider_text) else f"{line}: {attempt.provider_text}"

"""From a provider's refusal to the status, the code and the delay that a client sees."""

import time
from email.utils import formatdate

import pytest

from gateway.core import errors
from gateway.core.errors import ErrorCode, GatewayError, Recovery
from gateway.providers.errors import (
    ErrorPattern,
    ErrorResponse,
    bad_request_pattern,
    build_error_from_patterns,
    context_overflow_pattern,
    parse_stream_error,
    unknown_model_pattern,
)

pytestmark = pytest.mark.clause("E1", "E3", "E4")


def mapped(status, body=b"", error_patterns=(), **headers):
    return build_error_from_patterns(
        "Acme", ErrorResponse(status, body, {k.replace("_", "-"): v for k, v in headers.items()}), error_patterns
    )


def test_each_code_has_the_status_of_the_contract():
    by_status = {}
    for code in ErrorCode:
        by_status.setdefault(GatewayError(code, "").status, []).append(code.value)
    assert by_status == {
        400: [
            *("invalid_request", "unknown_model_alias", "unsupported_semantic"),
            *("context_length_exceeded", "previous_response_not_found"),
        ],
        401: ["invalid_api_key"],
        403: ["permission_denied"],
        404: ["not_found"],
        424: ["credential_unavailable", "destination_mismatch"],
        429: ["rate_limit_exceeded"],
        499: ["client_disconnected"],
        500: ["internal_error"],
        502: ["provider_protocol_error", "provider_failure"],
        504: ["provider_timeout"],
    }


@pytest.mark.parametrize(
    ("status", "kind"), [(400, "invalid_request_error"), (429, "rate_limit_error"), (None, "server_error")]
)
def test_the_type_follows_the_status(status, kind):
    error = GatewayError(ErrorCode.PROVIDER_FAILURE, "No.", "model", status=status)
    assert error.body() == {"error": {"message": "No.", "type": kind, "param": "model", "code": "provider_failure"}}
    assert str(error) == "No."


@pytest.mark.parametrize(
    ("status", "delay", "header"),
    [(429, None, "1"), (429, 0, "1"), (429, 2.1, "3"), (503, 7, "7"), (503, None, None), (428, None, None)],
)
def test_a_429_always_has_retry_after(status, delay, header):
    error = GatewayError(ErrorCode.PROVIDER_FAILURE, "", status=status, retry_after=delay)
    assert error.headers().get("retry-after") == header


def test_a_message_repeats_its_path():
    assert errors.invalid("input[0]", "No.").message == "input[0]: No."
    assert errors.unsupported(None, "No.").message == "No."


@pytest.mark.pitfall(27, 28)
@pytest.mark.parametrize(
    ("upstream_status", "status", "code"),
    [
        *((each, 400, "provider_failure") for each in (400, 404, 405, 422, 499)),
        *((each, 424, "credential_unavailable") for each in (401, 403)),
        *((each, 504, "provider_timeout") for each in (408, 504)),
        *((each, 502, "provider_failure") for each in (200, 399, 500, 502, 503, 529)),
        (402, 402, "provider_failure"),
        (413, 400, "context_length_exceeded"),
        (429, 429, "provider_failure"),
    ],
)
def test_a_providers_status_decides_the_status_and_the_code(upstream_status, status, code):
    error = mapped(upstream_status)
    assert (error.status, error.code) == (status, code)


@pytest.mark.clause("G12")
def test_only_an_unrecognised_rejection_has_an_unclear_cause():
    assert [mapped(status).cause_unclear for status in (400, 422, 404, 429, 500)] == [True, True, False, False, False]
    assert not errors.invalid(None, "No.").cause_unclear


@pytest.mark.parametrize(
    ("frame", "status"),
    [
        (b'{"error":{"code":429}}', 429),
        (b'{"error":{"status_code":503}}', 503),
        (b'{"error":{"code":7}}', 200),
        (b"{", 200),
    ],
)
def test_an_error_in_a_stream_has_the_status_that_it_names(frame, status):
    assert parse_stream_error(frame) == ErrorResponse(status, frame)


@pytest.mark.clause("R8")
def test_only_rate_limits_and_outages_are_retried_after_a_delay():
    assert [status for status in range(200, 600) if mapped(status).recovery is Recovery.WAIT] == [429, 502, 503, 529]


@pytest.mark.clause("E2")
@pytest.mark.parametrize(
    ("status", "body", "outcome"),
    [
        (422, b"TOO LONG \xff secret", (400, "context_length_exceeded", None, None)),
        (500, b"too long secret", (502, "provider_failure", None, None)),
        (500, b"stale secret", (400, "provider_failure", None, Recovery.DROP_STATE)),
        (404, b"no model secret", (400, "unknown_model_alias", "model", None)),
    ],
)
def test_a_known_pattern_wins_over_the_status_and_the_body_is_never_quoted(status, body, outcome):
    known = [
        context_overflow_pattern("huge", "too long", statuses=(422,)),
        bad_request_pattern("x", "stale", recovery=Recovery.DROP_STATE),
    ]
    error = mapped(status, body, [*known, unknown_model_pattern("no model")])
    assert (error.status, error.code, error.param, error.recovery) == outcome
    assert "secret" not in error.message


def test_a_pattern_matches_only_with_a_bad_request_status():
    def recognised(pattern):
        return {status for status in range(200, 600) if pattern.message in mapped(status, b"sign", [pattern]).message}

    refusing = {200, 400, 404, 415, 422, 500}
    assert recognised(bad_request_pattern("dislikes it.", "sign")) == refusing
    assert recognised(context_overflow_pattern("sign")) == refusing | {413}
    assert 413 in context_overflow_pattern("sign").statuses


@pytest.mark.clause("E2")
@pytest.mark.parametrize(
    ("status", "headers", "ending"),
    [
        (200, {}, "(in mid-stream)"),
        (500, {"x_request_id": "a-1"}, "(HTTP 500, request id a-1)"),
        (500, {"request_id": "b"}, "(HTTP 500, request id b)"),
        (500, {"request_id": "<b>"}, "(HTTP 500)"),
    ],
)
def test_a_message_ends_with_the_status_and_a_harmless_request_id(status, headers, ending):
    assert mapped(status, **headers).message.endswith(ending)


@pytest.mark.parametrize(
    ("headers", "delay"),
    [
        ({"retry_after_ms": "1500", "retry_after": "9"}, 1.5),
        ({"retry_after_ms": "soon", "retry_after": "9"}, 9),
        ({"retry_after": "-5"}, 0),
        ({"retry_after": "nan"}, 0),
        ({"retry_after": "inf"}, 86400),
        ({"retry_after": "Mon, 01 Jan 2001 00:00:00 GMT"}, 0),
        ({"retry_after": "Mon, 01 Jan 99999999999999999999 00:00:00 GMT"}, None),
        ({}, None),
    ],
)
def test_a_delay_is_read_in_any_of_its_forms(headers, delay):
    assert mapped(429, **headers).retry_after == delay


def test_a_date_is_a_delay_from_now(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 2e9)
    assert mapped(503, retry_after=formatdate(2e9 + 30, usegmt=True)).retry_after == 30


def test_a_permanent_failure_has_no_retry_after():
    assert mapped(400, retry_after="5").retry_after is None


@pytest.mark.parametrize("value", [ErrorResponse(400, b""), ErrorPattern((), (), ErrorCode.PROVIDER_FAILURE, "")])
def test_error_responses_and_patterns_are_immutable(value):
    with pytest.raises(AttributeError):
        value.status = 200


@pytest.mark.parametrize("status", [404, 405])
def test_a_missing_endpoint_points_to_the_base_url(status):
    assert "Check the base URL" in mapped(status).message

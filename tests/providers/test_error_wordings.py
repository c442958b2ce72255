"""Errors in many vendors' words, and near misses that must not be taken for them."""

import json

import pytest

from gateway.core.errors import Recovery
from gateway.core.profile import ProviderKind
from gateway.providers import common_errors, provider_for
from gateway.providers.anthropic import errors as anthropic
from gateway.providers.errors import ErrorResponse, find_pattern
from gateway.providers.gemini import errors as gemini
from gateway.providers.gigachat import errors as gigachat
from gateway.providers.openai_common import errors as openai
from tests.harness.offline import replay, selection_for

pytestmark = pytest.mark.clause("E2", "E4")
every_provider = pytest.mark.parametrize("kind", ProviderKind)

OVERFLOWS = [
    "Invalid request: Your request exceeded model token limit: 8000 (requested: 9000)",
    "You passed 9000 input tokens. However, the model's context length is only 8000 tokens",
    "the model is loaded with context length of only 8000 tokens, which is not enough.",
    "The number of tokens to keep from the initial prompt is greater than the context length",
    "'max_tokens' is too large: 900. This model's maximum context length is 8000 tokens",
    "This model's maximum prompt length is 8000 but the request contains 9000 tokens",
    "The input (9000 tokens) is longer than the model's context length (8000 tokens).",
    "The decoder prompt (length 9000) is longer than the maximum model length of 8000",
    "input length and `max_tokens` exceed context limit: 7000 + 2000 > 8000",
    "The input token count (9000) exceeds the maximum number of tokens allowed (8000).",
    "Input is too long for requested model.",
    "Input tokens exceed the configured limit of 8000 tokens.",
    "prompt token count of 9000 exceeds the limit of 8000",
    "invalid params, context window exceeds limit",
    "Range of input length should be [1, 8000]",
    "Prompt exceeds max length",
    "`inputs` tokens + `max_new_tokens` must be <= 8000",
    "number of input tokens must be no more than 8000, got 9000",
    "Please reduce the length of the messages or completion.",
    "输入长度超过模型上限",
]
NOT_OVERFLOWS = [
    "Request too large on tokens per minute (TPM): Limit 6000, Requested 9000, please reduce your message size",
    "Tokens per minute limit exceeded - too many tokens processed.",
    "Too many tokens, please wait before trying again.",
    "This request would exceed the rate limit of 30,000 input tokens. Reduce the length of the prompt",
    "max_tokens exceeds the limit of 8192",
    "max_tokens: 100000 > 64000, which is the maximum allowed number of output tokens",
    "Invalid 'messages[2].tool_calls[0].id': string too long.",
    "context deadline exceeded",
    "Unknown parameter: context_length",
    "Field required, 'input': {'content': 'why is my prompt too long?'}",
]
NO_BALANCE = [
    *("Insufficient balance or no resource package. Please recharge.", "insufficient balance (1008)"),
    *("Your credit balance is too low", "Your prepayment credits are depleted.", "exceeded_current_quota_error"),
    *("Arrearage", "This request requires more credits", "insufficient_user_quota", "账户余额不足"),
]
NOT_BALANCE = [
    "You exceeded your current quota, please check your plan and billing details. Please retry in 48s.",
    "Rate limit reached. Upgrade at https://console.example.com/settings/billing",
    *("insufficient permissions", "insufficient_system_resource", "the load balancer is exhausted"),
    "Field required, 'input': 'raise on insufficient funds'",
]


def mapped(kind, status, message):
    body = json.dumps({"error": {"message": message}}).encode()
    return provider_for(ProviderKind(kind)).map_error(ErrorResponse(status, body))


@every_provider
def test_an_overflow_is_recognised_in_any_wording(kind):
    assert [text for text in OVERFLOWS if mapped(kind, 400, text).code != "context_length_exceeded"] == []
    assert mapped(kind, 503, "upstream: prompt is too long").code == "context_length_exceeded"


@every_provider
@pytest.mark.parametrize("status", [200, 400, 429])
def test_a_rate_limit_or_another_limit_is_not_an_overflow(kind, status):
    assert [text for text in NOT_OVERFLOWS if mapped(kind, status, text).code == "context_length_exceeded"] == []


@every_provider
@pytest.mark.parametrize("status", [200, 400, 403, 429, 500, 503])
def test_a_spent_balance_is_a_402_with_no_retry(kind, status):
    assert {(error.status, error.recovery) for error in (mapped(kind, status, t) for t in NO_BALANCE)} == {(402, None)}
    assert [text for text in NOT_BALANCE if mapped(kind, status, text).status == 402] == []


@pytest.mark.parametrize(
    ("status", "text", "near_miss", "ours", "cause"),
    [
        (413, NOT_OVERFLOWS[0], "Request Entity Too Large", 429, "limiting the rate"),
        (403, "unsupported_country_region_territory", "unsupported key type", 400, "region"),
        (404, "No endpoints found that support tool use", "Unknown endpoint /tool", 400, "cannot call tools"),
        (404, "model_not_found", "route not found", 400, "upstream_model"),
        (404, "The model `x` does not exist.", "The path does not exist.", 400, "upstream_model"),
        (200, "bio_policy", "policy service failed", 400, "usage policy"),
        (200, "data_residency_mismatch", "data mismatch", 400, "another region"),
        (200, "image_too_small", "image service failed", 400, "attachment"),
    ],
)
def test_a_message_names_the_real_cause(status, text, near_miss, ours, cause):
    error = mapped("openai_compatible", status, text)
    assert (error.status, cause in error.message) == (ours, True)
    assert cause not in mapped("openai_compatible", status, near_miss).message


@every_provider
def test_a_proxys_page_is_not_a_rejected_credential(kind):
    error = provider_for(kind).map_error(ErrorResponse(403, b"\n<html><body>Forbidden</body></html>"))
    assert (error.status, error.code, "proxy" in error.message) == (424, "provider_failure", True)
    assert mapped(kind, 403, "<key> is not allowed").code == "credential_unavailable"


@pytest.mark.parametrize("module", [openai, anthropic, gemini, gigachat], ids=lambda module: module.__name__)
def test_each_substring_matches_and_its_near_misses_do_not(module):
    for pattern in module.ERROR_PATTERNS:
        status = pattern.statuses[0] if pattern.statuses else 400
        for text in pattern.substrings:
            assert find_pattern(ErrorResponse(status, text.upper().encode()), [pattern])
            assert not find_pattern(ErrorResponse(status, f"{text[:2]} ~ {text[-2:]}".encode()), [pattern])
            if pattern.statuses:
                assert not find_pattern(ErrorResponse(504, text.encode()), [pattern])
    assert set(common_errors.COMMON_PATTERNS) < set(module.ERROR_PATTERNS)


@pytest.mark.parametrize(
    ("request_body", "status"),
    [(b"word " * 900, 429), (b"word " * 1100, 400), (b"QUJD" * 5000, 429)],
    ids=["under the quota", "over the quota", "a large picture"],
)
def test_geminis_429_is_an_overflow_only_if_the_request_alone_exceeds_the_quota(request_body, status):
    violation = {"quotaId": "GenerateContentInputTokensPerModelPerMinute-FreeTier", "quotaValue": "1000"}
    body = json.dumps({"error": {"details": [{"violations": [violation]}, {"retryDelay": "4s"}]}}, indent=2)
    error = gemini.map_error(ErrorResponse(429, body.encode(), {}, request_body))
    assert (error.status, error.recovery is Recovery.WAIT) == (status, status == 429)
    assert (error.code == "context_length_exceeded") == (status == 400)


@pytest.mark.parametrize("kind", ["openai_compatible", "openai_responses", "anthropic", "gemini"])
@pytest.mark.parametrize("content_type", ["application/json", "text/event-stream"])
@pytest.mark.parametrize(
    "body",
    [
        {"error": "Insufficient balance"},
        {"error": {"code": "1113", "message": "Insufficient balance"}},
        {"base_resp": {"status_code": 1008, "status_msg": "insufficient balance"}},
        {"code": 1113, "msg": "Insufficient balance", "success": False},
    ],
    ids=["text", "object", "base_resp", "msg"],
)
def test_an_error_with_status_200_keeps_its_cause(kind, content_type, body):
    error = replay(selection_for(kind, "some-model"), [json.dumps(body).encode()], content_type).error
    assert "balance or quota is used up" in error["message"]

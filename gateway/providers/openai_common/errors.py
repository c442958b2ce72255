"""Errors of OpenAI-compatible servers. They have no common codes or format, so errors are matched by substring."""

import re

from gateway.core.errors import ErrorCode, GatewayError, Recovery
from gateway.providers.common_errors import COMMON_PATTERNS
from gateway.providers.errors import (
    ErrorPattern,
    ErrorResponse,
    bad_request_pattern,
    build_error_from_patterns,
    drop_attachments_pattern,
    parse_stream_error,
    unknown_model_pattern,
)

_FAILURE = ErrorCode.PROVIDER_FAILURE
_RETRY_DELAY = re.compile(rb"try again in (?:(\d{1,3})m)?(\d{1,5}(?:\.\d{1,9})?)(m?s)")

ERROR_PATTERNS = (
    # This pattern is first, because the error quotes the model's output, which may match any pattern below.
    ErrorPattern(
        (),
        ("failed_generation", "error parsing tool call", "failed to parse input at pos"),  # Groq, Ollama, llama.cpp.
        _FAILURE,
        "reports that the model wrote a malformed tool call or invalid JSON. Try again.",
        recovery=Recovery.ASK_AGAIN,
    ),
    *COMMON_PATTERNS,
    unknown_model_pattern(
        "model_not_found", "invalid_model", "is not a valid model", "model not exist", "try pulling it"
    ),
    unknown_model_pattern("no endpoints found for", "` does not exist"),
    bad_request_pattern(
        "rejected the reasoning of an earlier turn. Remove the reasoning items from the history.",
        "invalid_encrypted_content",
        "required following item",
        "items are not persisted",
        "array with maximum length 0",
        "invalid `signature`",
        "blocks in the latest assistant message cannot be modified",
        "corrupted thought signature",
        "invalid thought signature",
        recovery=Recovery.DROP_STATE,
    ),
    bad_request_pattern(
        "does not accept the reasoning of earlier turns. Set the model's trait replay_reasoning: false.",
        "property 'reasoning",
        recovery=Recovery.DROP_STATE,
    ),
    bad_request_pattern(
        "requires Gemini's thought signatures in the history. Set provider_kind: gemini in the profile.",
        "missing a thought_signature",
    ),
    bad_request_pattern(
        "returns reasoning summaries only to verified organisations. Set the model's trait summaries: false.",
        "must be verified to gen",
    ),
    ErrorPattern((403,), ("flagged",), _FAILURE, "rejected the prompt under its usage policy. Change the prompt.", 400),
    bad_request_pattern(
        "requires reasoning with each earlier tool call. Set dialect: deepseek in the profile.",
        "must be passed back to the api",
    ),
    bad_request_pattern(
        "requires the signed reasoning of earlier turns, but the history has none. Include the reasoning "
        "items, or turn reasoning off.",
        "expected `thinking` or `redacted_thinking`",
    ),
    bad_request_pattern(
        "cannot force a tool call while reasoning is on. Set dialect: deepseek in the profile.",
        "thinking mode does not support",
    ),
    bad_request_pattern(
        "requires tool call ids of nine characters, as Mistral does. Set the model's trait call_ids: nine.",
        "with a length of 9",
    ),
    bad_request_pattern(
        "rejected the order of message roles. Set the model's trait role_order: alternating.",
        "after role 'tool'",
        "must alternate",
    ),
    bad_request_pattern(
        "requires max_completion_tokens instead of max_tokens. Set dialect: openai in the profile.",
        "use 'max_completion_tokens'",
    ),
    bad_request_pattern(
        "supports this model or its tools only in the Responses API. Set provider_kind: openai_responses.",
        "function tools with reasoning_effort",
        "only supported in v1/responses",
    ),
    bad_request_pattern(
        "was started without tool calling. Give vLLM --enable-auto-tool-choice and --tool-call-parser, "
        "or llama.cpp --jinja.",
        "--enable-auto-tool-choice",
        "--jinja",
    ),
    drop_attachments_pattern(
        "reports that this model does not accept this type of attachment. Mark the type as unsupported in the "
        "model's capabilities.",
        "unknown variant `image_url`",
        "unknown variant `file`",
        "input is not supported",
        "not a multimodal model",
        "support image input",
    ),
    drop_attachments_pattern(
        "cannot read or download an attachment. Check the file or its URL.",
        "invalid_image",
        "image_parse_error",
        "failed_to_download_image",
        *("image_too_large", "image_too_small", "image_file_too_large", "invalid_base64_image"),
        *("unsupported_image_media_type", "empty_image_file", "image_file_not_found"),
    ),
    # llama.cpp returns a 500 for these, although a retry would fail in the same way.
    bad_request_pattern(
        "cannot parse the arguments of a tool call. Check that the calls in the history have valid JSON arguments.",
        "failed to parse tool call arguments",
    ),
    bad_request_pattern(
        "cannot apply the model's chat template to this history. Check the model's traits role_order and "
        "developer_role.",
        "must be at the beginning",
        "jinja exception",
    ),
    bad_request_pattern(
        "rejected a JSON Schema. A strict schema must list every property in required and set "
        "additionalProperties: false.",
        "invalid schema",
    ),
    bad_request_pattern(
        "rejected the prompt under its usage policy. Change the prompt.",
        "invalid_prompt",
        "content_policy",
        "policy_violation",
        "bio_policy",
    ),
    bad_request_pattern(
        "says that the project's data must stay in another region. Set base_url to that region's address.",
        "data_residency_mismatch",
    ),
    bad_request_pattern(
        "rejected a parameter or its value. Check the profile's dialect, traits and reasoning_levels.",
        "unsupported_parameter",
        "unsupported_value",
        "unknown_parameter",
        "extra inputs are not permitted",
    ),
)


def map_error(provider_name: str, response: ErrorResponse) -> GatewayError:
    error = build_error_from_patterns(provider_name, response, ERROR_PATTERNS)
    if error.status == 429 and error.retry_after is None and (delay := _RETRY_DELAY.search(response.body)):
        error.retry_after = 60 * int(delay[1] or 0) + float(delay[2]) / (1000 if delay[3] == b"ms" else 1)
    return error


def map_stream_error(provider_name: str, frame: bytes) -> GatewayError:
    return map_error(provider_name, parse_stream_error(frame))

"""Anthropic's errors. Most have status 400 and differ only in their message."""

from gateway.core.errors import ErrorCode, Recovery
from gateway.providers.common_errors import COMMON_PATTERNS
from gateway.providers.errors import ErrorPattern, bad_request_pattern, drop_attachments_pattern

DISPLAY_NAME = "Anthropic"

# The HTTP status that corresponds to each type of error event in a stream.
STATUS_BY_TYPE = {
    "invalid_request_error": 400,
    "billing_error": 402,
    "rate_limit_error": 429,
    "timeout_error": 504,
    "overloaded_error": 529,
}

ERROR_PATTERNS = (
    *COMMON_PATTERNS,
    ErrorPattern(
        (404,),
        ("model:",),
        ErrorCode.UNKNOWN_MODEL_ALIAS,
        "does not have this model. Check upstream_model in the profile.",
        param="model",
    ),
    ErrorPattern(
        (403,),
        ("request not allowed",),
        ErrorCode.PROVIDER_FAILURE,
        "does not allow requests from this network or region. Run the gateway in another region, or use a proxy.",
        400,
    ),
    bad_request_pattern(
        "rejected the thinking blocks or hosted tool results of an earlier turn. Remove the reasoning items "
        "from the history.",
        *("in `thinking` block", "`redacted_thinking`", "thinking.signature", "bound to a different conversation"),
        *("encrypted_content", "server_tool_use", "_tool_result"),
        recovery=Recovery.DROP_STATE,
    ),
    bad_request_pattern(
        "no longer has the code container of an earlier turn. Remove the reasoning items from the history.",
        *("container_expired", "container has expired", "container expired", "container not found"),
        recovery=Recovery.DROP_STATE,
    ),
    bad_request_pattern(
        "does not support this reasoning effort on this model. Correct the model's reasoning_levels in the profile.",
        "support effort",
        "effort '",
    ),
    bad_request_pattern(
        "rejected the thinking type. Correct the model's traits thinking and thinking_off in the profile.",
        "thinking.type",
    ),
    bad_request_pattern(
        "cannot force a tool call on this model. Set the model's trait forced_calls: false.", "tool_choice"
    ),
    bad_request_pattern(
        "rejected temperature or top_p. Correct the model's trait sampling in the profile.", "temperature", "top_p"
    ),
    bad_request_pattern(
        "rejected the output token limit. Correct the model's output_limit in the profile.", "max_tokens"
    ),
    bad_request_pattern(
        "cannot compile the schemas. Simplify them, or set the model's trait enforces_schemas: false.",
        *("too complex", "grammar is too large", "output_config.format", "too many optional", "too many parameters"),
    ),
    bad_request_pattern(
        "rejected the JSON Schema of a function. Check the parameters of the request's tools.", "input_schema"
    ),
    drop_attachments_pattern(
        "cannot fetch an attachment's URL. Send the file as a data URL.", "unable to download", "https urls"
    ),
    drop_attachments_pattern(
        "cannot read an attachment. Check that the file is not damaged or too large.",
        "process image",
        ".image.",
        ".pdf.",
        "pdf pages",
    ),
    bad_request_pattern(
        "does not offer this hosted tool for this account or model. Remove the tool, or choose another model.",
        "does not support tool types",
        "not enabled",
    ),
)

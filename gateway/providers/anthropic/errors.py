"""Anthropic's errors. Nearly all are a plain 400, and differ only in their text."""

from gateway.core.errors import ErrorCode, Recovery
from gateway.providers.errors import ErrorPattern, bad_file, bad_request, context_overflow

DISPLAY_NAME = "Anthropic"

# The status that an error in mid-stream stands for.
STATUS_BY_TYPE = {
    "invalid_request_error": 400,
    "billing_error": 402,
    "rate_limit_error": 429,
    "timeout_error": 504,
    "overloaded_error": 529,
}

ERROR_PATTERNS = (
    context_overflow("prompt is too long", "exceed context limit"),
    ErrorPattern(
        (404,), ("model:",), ErrorCode.UNKNOWN_MODEL_ALIAS, "has no such model. Check upstream_model.", param="model"
    ),
    ErrorPattern((400,), ("credit balance",), ErrorCode.PROVIDER_FAILURE, "wants payment: the balance is spent.", 402),
    bad_request(
        "refuses the thinking or the hosted steps of an earlier turn.",
        *("in `thinking` block", "`redacted_thinking`", "thinking.signature", "bound to a different conversation"),
        *("encrypted_content", "server_tool_use", "_tool_result"),
        recovery=Recovery.DROP_STATE,
    ),
    bad_request(
        "says that the model lacks this effort. Correct the model's reasoning_levels.", "support effort", "effort '"
    ),
    bad_request(
        "refuses this kind of thinking. Correct the model's traits thinking and thinking_off.", "thinking.type"
    ),
    bad_request("says that the model cannot be forced to call. Set its trait forced_calls: false.", "tool_choice"),
    bad_request("refuses a sampling parameter. Correct the model's trait sampling.", "temperature", "top_p"),
    bad_request("refuses the output limit. Correct the model's output_limit.", "max_tokens"),
    bad_request(
        "cannot compile the schemas. Simplify them, or set the model's trait enforces_schemas: false.",
        *("too complex", "grammar is too large", "output_config.format", "too many optional", "too many parameters"),
    ),
    bad_request("refuses a function's JSON Schema.", "input_schema"),
    bad_file("cannot fetch an attachment's URL. Send the file as a data URL.", "unable to download", "https urls"),
    bad_file(
        "cannot read an attachment: it is damaged, or too large.", "process image", ".image.", ".pdf.", "pdf pages"
    ),
    bad_request(
        "does not offer this hosted tool to this account or model.", "does not support tool types", "not enabled"
    ),
)

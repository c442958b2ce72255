"""GigaChat's errors. Their prefixes and letter case vary by host, so only a part of each text is matched."""

from gateway.core.errors import ErrorCode, Recovery
from gateway.providers.common_errors import COMMON_PATTERNS
from gateway.providers.errors import (
    ErrorPattern,
    bad_request_pattern,
    context_overflow_pattern,
    drop_attachments_pattern,
    mark_cause_unclear,
    unknown_model_pattern,
)

DISPLAY_NAME = "GigaChat"

TRUST_HINT = (
    "The gateway trusts its bundled Russian Trusted Root CA only for Sber's own GigaChat hosts, and only if no CA file "
    "is set and GATEWAY_BUNDLED_ROOT is not false. For another host, or a proxy that inspects TLS, set "
    "GIGACHAT_CA_BUNDLE_FILE (in a profile: ca_bundle_file) to a PEM file with its root. The official Russian root is "
    "at https://www.gosuslugi.ru/crt."
)

_CREDENTIAL = ErrorCode.CREDENTIAL_UNAVAILABLE

ERROR_PATTERNS = (
    ErrorPattern(
        (401,),
        (),
        _CREDENTIAL,
        "rejected the access token.",
    ),
    # This comes first because the error quotes the tool result, which may contain any of the substrings below.
    bad_request_pattern(
        "rejected a tool's result. Check the tool outputs in the history.",
        "invalid function result",
        "must contain functionresult",
    ),
    context_overflow_pattern("context_too_long", "context too long"),
    ErrorPattern(
        (413,),
        ("limit exceeded for index",),
        ErrorCode.CONTEXT_LENGTH_EXCEEDED,
        "says that an input is too long. Compact or shorten it.",
    ),
    unknown_model_pattern(
        "no such model",
        advice="Check upstream_model in the profile. With no profile file, GET /models lists the names.",
    ),
    *COMMON_PATTERNS,
    bad_request_pattern(
        "rejected the state id of an earlier call.", "calls count does not match", recovery=Recovery.DROP_STATE
    ),
    mark_cause_unclear(
        bad_request_pattern(
            "rejected the pairing of calls and results in the history. "
            "If you have set content_beside_call, result_role or replay_state_id, remove that setting.",
            "must have a result in history",
            "function call in history",
            recovery=Recovery.DROP_STATE,  # Also returned for a state id whose call the gateway never saw.
        )
    ),
    bad_request_pattern(
        "says that this model cannot call functions. Choose another model.", "does not support functions"
    ),
    drop_attachments_pattern(
        "says that this model does not accept the attachment. Choose another model.", "model does not support"
    ),
    bad_request_pattern("rejected a function's name. Rename the tool.", "invalid function names"),
    bad_request_pattern(
        "rejected a function's JSON Schema. Simplify the tool's parameters.", "field 'properties", "type properties."
    ),
    bad_request_pattern("rejected the output format. Check its JSON Schema.", "response_format", "empty schema"),
    bad_request_pattern(
        "says that a sampling parameter is out of range. Check temperature, top_p and the token limit.",
        "must be in range",
    ),
    drop_attachments_pattern("rejected the file's type. Convert the file to another format.", "file format"),
    bad_request_pattern(
        "does not offer this hosted tool to this account or model. Remove the tool.", "unknown tool", "is unavailable"
    ),
    mark_cause_unclear(
        bad_request_pattern(
            "rejected the request's format. If you have set content_beside_call or result_role, remove that setting.",
            "invalid json syntax",
        )
    ),
)

OAUTH_ERROR_PATTERNS = (
    ErrorPattern(
        (400,),
        ("scope",),
        _CREDENTIAL,
        "says that the key is not for this scope. Set GIGACHAT_SCOPE (in a profile: scope) to GIGACHAT_API_PERS, "
        "GIGACHAT_API_B2B or GIGACHAT_API_CORP, as on the key's project.",
    ),
    ErrorPattern(
        (400, 401, 403),
        (),
        _CREDENTIAL,
        "rejected the credential. Use the whole authorization key, not the client secret.",
    ),
    ErrorPattern(
        (404, 405),
        (),
        _CREDENTIAL,
        "does not issue tokens at this URL. Check the URL. The public host does not accept a user name and password.",
    ),
)

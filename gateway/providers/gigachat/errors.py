"""GigaChat's errors. Their prefixes and letter case vary by host, so only a part of each text is matched."""

from gateway.core.errors import ErrorCode, Recovery
from gateway.providers.errors import ErrorPattern, bad_file, bad_request, context_overflow, no_such_model

DISPLAY_NAME = "GigaChat"

TRUST_HINT = (
    "GigaChat's public hosts chain to the Russian Trusted Root CA, which Python does not ship. Download it in PEM "
    "form from https://www.gosuslugi.ru/crt and set GIGACHAT_CA_BUNDLE_FILE (in a profile: ca_bundle_file) to the file."
)

_CREDENTIAL = ErrorCode.CREDENTIAL_UNAVAILABLE

ERROR_PATTERNS = (
    ErrorPattern(
        (401,),
        (),
        _CREDENTIAL,
        "refuses the access token. If you gave one, it has expired.",
        recovery=Recovery.NEW_TOKEN,
    ),
    # First, because this error quotes the result, in which any of the signs below may stand.
    bad_request("refuses a tool's result.", "invalid function result", "must contain functionresult"),
    context_overflow("context_too_long", "context too long"),
    ErrorPattern(
        (413,),
        ("limit exceeded for index",),
        ErrorCode.CONTEXT_LENGTH_EXCEEDED,
        "says that an input is too long. Compact or shorten it.",
    ),
    no_such_model("no such model"),
    bad_request("refuses the state id of a past call.", "calls count does not match", recovery=Recovery.DROP_STATE),
    bad_request(
        "refuses the pairing of calls and results. Try the profile's switches content_beside_call and replay_state_id.",
        "must have a result in history",
        "function call in history",
        recovery=Recovery.DROP_STATE,  # Also said of a state id whose stored call we never saw.
    ),
    bad_request("says that this model cannot call functions. Choose another.", "does not support functions"),
    bad_file("says that this model cannot take the attachment. Choose another.", "model does not support"),
    bad_request("refuses a function's name.", "invalid function names"),
    bad_request("refuses a function's JSON Schema.", "field 'properties", "type properties."),
    bad_request("refuses the output format.", "response_format", "empty schema"),
    bad_request("refuses a sampling parameter as out of range.", "must be in range"),
    bad_file("refuses the file's type.", "file format"),
    bad_request("does not offer this hosted tool to this account or model.", "unknown tool", "is unavailable"),
    bad_request(
        "refuses the request's shape. On v2, try the profile's switch result_role: function.", "invalid json syntax"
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
        "refuses the credential. The key is the whole authorization key, not the client secret.",
    ),
    ErrorPattern(
        (404, 405),
        (),
        _CREDENTIAL,
        "gives no tokens at this address. Check the URL; the public host takes no password.",
    ),
)

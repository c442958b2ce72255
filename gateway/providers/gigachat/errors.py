"""GigaChat's errors. Their prefixes and letter case vary by host, so only a part of each text is matched."""

from gateway.core.errors import Code, Remedy
from gateway.providers.errors import Symptom, bad_file, no_such_model, overflow, refused

TITLE = "GigaChat"

TRUST_HINT = (
    "GigaChat's public hosts chain to the Russian Trusted Root CA, which Python does not ship. Download it in PEM "
    "form from https://www.gosuslugi.ru/crt and set GIGACHAT_CA_BUNDLE_FILE (in a profile: ca_bundle_file) to the file."
)

_CREDENTIAL = Code.CREDENTIAL_UNAVAILABLE

SYMPTOMS = (
    Symptom(
        (401,), (), _CREDENTIAL, "refuses the access token. If you gave one, it has expired.", remedy=Remedy.NEW_TOKEN
    ),
    # First, because this error quotes the result, in which any of the signs below may stand.
    refused("refuses a tool's result.", "invalid function result", "must contain functionresult"),
    overflow("context_too_long", "context too long"),
    Symptom(
        (413,),
        ("limit exceeded for index",),
        Code.CONTEXT_LENGTH_EXCEEDED,
        "says that an input is too long. Compact or shorten it.",
    ),
    no_such_model("no such model"),
    refused("refuses the state id of a past call.", "calls count does not match", remedy=Remedy.DROP_STATE),
    refused(
        "refuses the pairing of calls and results. Try the profile's switches content_beside_call and replay_state_id.",
        "must have a result in history",
        "function call in history",
        remedy=Remedy.DROP_STATE,  # It says the same of a state id for which it has stored a call that we never saw.
    ),
    refused("says that this model cannot call functions. Choose another.", "does not support functions"),
    bad_file("says that this model cannot take the attachment. Choose another.", "model does not support"),
    refused("refuses a function's name.", "invalid function names"),
    refused("refuses a function's JSON Schema.", "field 'properties", "type properties."),
    refused("refuses the output format.", "response_format", "empty schema"),
    refused("refuses a sampling parameter as out of range.", "must be in range"),
    bad_file("refuses the file's type.", "file format"),
    refused("does not offer this hosted tool to this account or model.", "unknown tool", "is unavailable"),
    refused(
        "refuses the request's shape. On v2, try the profile's switch result_role: function.", "invalid json syntax"
    ),
)

OAUTH_SYMPTOMS = (
    Symptom(
        (400,),
        ("scope",),
        _CREDENTIAL,
        "says that the key is not for this scope. Set GIGACHAT_SCOPE (in a profile: scope) to GIGACHAT_API_PERS, "
        "GIGACHAT_API_B2B or GIGACHAT_API_CORP, as on the key's project.",
    ),
    Symptom(
        (400, 401, 403),
        (),
        _CREDENTIAL,
        "refuses the credential. The key is the whole authorization key, not the client secret.",
    ),
    Symptom(
        (404, 405),
        (),
        _CREDENTIAL,
        "gives no tokens at this address. Check the URL; the public host takes no password.",
    ),
)

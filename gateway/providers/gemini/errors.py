"""Gemini's errors. A bad key is a 400, and the delay of a 429 is in the body."""

import re

from gateway.core.errors import Code, GatewayError, Remedy
from gateway.providers.errors import Rejection, Symptom, bad_file, diagnose, overflow, refused

TITLE = "Gemini"

_DELAY = re.compile(rb'"retryDelay"\s*:\s*"([\d.]{1,20})s"')

SYMPTOMS = (
    Symptom(
        (400,),
        ("api_key_invalid", "api key not valid", "api key expired"),
        Code.CREDENTIAL_UNAVAILABLE,
        "refuses the API key. Check it in Google AI Studio.",
    ),
    overflow("exceeds the maximum number of tokens"),
    Symptom((404,), ("models/",), Code.UNKNOWN_MODEL_ALIAS, "has no such model. Check upstream_model.", param="model"),
    refused(
        "refuses the thought signature of an earlier turn.",
        *("corrupted thought signature", "invalid thought signature", "signature is not valid", "thought_signature'"),
        remedy=Remedy.DROP_STATE,
    ),
    refused(
        "wants a signature on past calls. Set the model's trait signed_calls: true.", "missing a thought_signature"
    ),
    refused("does not serve this region. Run the gateway elsewhere, or use a proxy.", "location is not supported"),
    refused(
        "refuses the thinking setting. Correct the model's reasoning_levels and its trait thinking.",
        *("thinking level", "thinking budget", "thinking is not supported", "thinking mode"),
    ),
    refused("says that the model takes no penalties. Leave them out.", "penalty is not enabled"),
    refused(
        "cannot enforce JSON beside tools here. Set the trait json_with_tools: false.", "with a response mime type"
    ),
    refused("cannot combine these tools on this model.", "built-in tools", "context circulation"),
    refused("refuses a JSON Schema. Simplify it.", "json_schema", "too many states", "function_declarations["),
    bad_file("cannot read an attachment.", "unsupported mime type", "process input image", "document has no pages"),
)


def explain(rejection: Rejection) -> GatewayError:
    if delay := _DELAY.search(rejection.body):
        headers = {**rejection.headers, "retry-after": delay[1].decode()}
        rejection = Rejection(rejection.status, rejection.body, headers)
    return diagnose(TITLE, rejection, SYMPTOMS)

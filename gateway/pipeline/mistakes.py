"""The mistakes after which the gateway asks the model again, with what it tells the model and the user."""

from msgspec import Struct

from gateway.core import rules
from gateway.core.errors import ErrorCode, GatewayError, Recovery


class Mistake(Struct, frozen=True):
    rule: rules.Rule
    note: str  # For the model.
    cause: str  # For the user, as is `advice`.
    advice: str


_CHECK_PARSER = (
    "Check that the server's tool call parser and chat template fit this model "
    "(vLLM and SGLang: --tool-call-parser; llama.cpp: --jinja), or choose another model."
)

EMPTY_REPLY = Mistake(
    rules.EMPTY_REPLY,
    "Your last reply had no answer and no tool call. A call inside your reasoning is not run. "
    "Call a tool or write your answer.",
    "The model gave an empty reply, with no answer and no tool call.",
    "Rephrase the request, or choose another model. On your own server, check its reasoning and tool call parsers.",
)
CALL_AS_TEXT = Mistake(
    rules.CALL_AS_TEXT,
    "Your last reply ended with a tool call written as text, so nothing was run. "
    "If you meant to call the tool, make a real tool call. If it was only an example, say so.",
    "The model wrote a tool call as text, so nothing was run.",
    _CHECK_PARSER,
)
MALFORMED_CALL = Mistake(
    rules.MALFORMED_CALL,
    "Your last tool call could not be parsed, so nothing was run. "
    "Make the call again, with arguments that are one valid JSON object.",
    "The model wrote a malformed tool call that the provider could not parse, so nothing was run.",
    _CHECK_PARSER,
)


class MistakeError(GatewayError):
    """A mistake that the gateway found. Any other error with `ASK_AGAIN` is a provider's report of a malformed call."""

    def __init__(self, mistake: Mistake) -> None:
        super().__init__(ErrorCode.PROVIDER_FAILURE, mistake.cause, recovery=Recovery.ASK_AGAIN)
        self.mistake = mistake

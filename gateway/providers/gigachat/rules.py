"""The rules that only GigaChat needs."""

from gateway.core.rules import LOSS, REPAIR, Rule

SCHEMA_REDUCED = Rule(
    "gigachat.schema_reduced",
    LOSS,
    "GigaChat accepts few JSON Schema keywords, so the others are moved to the description.",
)
STRICT_WITHOUT_REQUIRED = Rule(
    "gigachat.strict_without_required", LOSS, "GigaChat does not enforce an output schema that has no required fields."
)
EFFORT_AS_TEXT = Rule(
    "gigachat.effort_as_text",
    LOSS,
    "The model does not accept a reasoning effort in this request, so the system message asks for it.",
)
STATE_ID_OFF = Rule("gigachat.state_id_omitted", REPAIR, "The profile says not to send state ids back.")
OTHER_CALL_FORM = Rule(
    "gigachat.other_call_form",
    REPAIR,
    "GigaChat rejected the usual form of past tool calls, so content_beside_call is empty or result_role is function.",
)
REASONING_OFF = Rule("gigachat.reasoning_off", LOSS, "The operator set GATEWAY_DISABLE_REASONING.")
TEXT_COUNTED = Rule(
    "gigachat.text_counted",
    LOSS,
    "GigaChat counts messages and tools as plain text, without the formatting tokens around them.",
)
FILES_NOT_COUNTED = Rule(
    "gigachat.files_not_counted", LOSS, "GigaChat cannot count the tokens of an attachment, so the count leaves it out."
)

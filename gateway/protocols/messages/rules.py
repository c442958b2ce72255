"""The rules for fields that only the Messages API has."""

from gateway.core.rules import BOOKKEEPING, LOSS, REPAIR, Rule

CONTEXT_MANAGEMENT = Rule(
    "context_management.ignored", LOSS, "The gateway does not edit a history, so the model reads all of it."
)
SAFEGUARDS = Rule(
    "safeguards.ignored",
    BOOKKEEPING,
    "The gateway does not review tool calls, so Claude Code asks the user. The field's local paths are not sent.",
)
DOCUMENT_CITATIONS = Rule("citations.ignored", LOSS, "The model reads the document, but does not cite places in it.")
WHOLE_CALLS = Rule(
    "tool.sent_when_complete", BOOKKEEPING, "A tool call is sent only when it is complete, so that it is safe to run."
)
SYSTEM_CLEARED = Rule(
    "history.system_cleared", REPAIR, "A system message with clear_at is removed once a user message follows it."
)

"""The rules that a Messages request can call for."""

from tests.contract.rule_cases import Case, lacks, says
from tests.harness.messages import messages_tool
from tests.harness.samples import WEATHER, said

DOCUMENT = {"type": "document", "source": {"type": "text", "data": "Snow."}, "citations": {"enabled": True}}
REMINDER = {"role": "system", "content": "x9", "clear_at": "next_user_message"}


def on_messages(body, upstream):
    return Case({"max_tokens": 64, "messages": [said("user", "Hi")], **body}, upstream, path="/messages")


CASES = {
    "field.unknown_ignored": on_messages({"new_field": "x9"}, lacks("x9")),
    "top_k.ignored": on_messages({"top_k": 5}, lacks("top_k")),
    "context_management.ignored": on_messages(
        {"context_management": {"edits": [{"type": "clear_tool_uses_20250919"}]}}, lacks("clear_tool_uses")
    ),
    "safeguards.ignored": on_messages({"safeguards": [{"home_dir": "/home/x9"}]}, lacks("x9")),
    "citations.ignored": on_messages({"messages": [said("user", [DOCUMENT])]}, says("Snow.")),
    "tool.sent_when_complete": on_messages(
        {"tools": [messages_tool(WEATHER, eager_input_streaming=True)]}, lacks("eager")
    ),
    "history.system_cleared": on_messages(
        {"messages": [said("user", "Hi"), REMINDER, said("assistant", "Yes?"), said("user", "Go")]}, lacks("x9")
    ),
}

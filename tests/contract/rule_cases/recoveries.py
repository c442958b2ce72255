import json

from tests.contract.rule_cases import Case, says
from tests.harness.mistakes import OLLAMA_PARSE_ERROR, call_as_text
from tests.harness.samples import APPLY_PATCH, PATCH, WEATHER
from tests.simulators import Call, Reply

WAIT = {**WEATHER, "name": "wait", "parameters": {"type": "object", "properties": {"ms": {"type": "number"}}}}
PATCH_TOOL = {**APPLY_PATCH, "format": {"type": "text"}}


def asked_again(reply, note):
    return Case({"tools": [WEATHER]}, says(note), "openai-chat", reply=reply)


def corrected(tool, name, arguments):
    reply = Reply(calls=[Call(name, arguments)])
    return Case({"tools": [tool]}, lambda request: len(request.seen.messages) == 1, "openai-chat", reply=reply)


CASES = {
    "recovery.empty_reply": asked_again(Reply(" "), "no answer and no tool call"),
    "recovery.call_as_text": asked_again(Reply(call_as_text()), "nothing was run"),
    "recovery.malformed_call": asked_again(OLLAMA_PARSE_ERROR, "could not be parsed"),
    "recovery.tool_name": corrected(WEATHER, "Weather", {"city": "Omsk"}),
    "recovery.wrapped_patch": corrected(PATCH_TOOL, "apply_patch", {"command": ["apply_patch", PATCH]}),
    "recovery.encoded_twice": corrected(WEATHER, "weather", json.dumps('{"city":"Omsk"}')),
    "recovery.whole_number": corrected(WAIT, "wait", {"ms": 1000.0}),
}

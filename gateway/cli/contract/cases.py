"""The cases that work with any provider."""

import re
from functools import partial
from typing import Any

from gateway.cli.contract.client import Reply
from gateway.cli.contract.findings import quote
from gateway.cli.contract.judge import Json
from gateway.cli.contract.provider import ARGUMENTS, INPUT_TOKENS, OUTPUT_TOKENS, TEXT_PIECES, TOOL_NAME, ReplyScenario
from gateway.cli.contract.session import PROMPT, SECRET, CannotRun, Case, Session

CALL_FIELDS: Json = {
    "input": f"What is the weather in {ARGUMENTS['city']}? Call the tool {TOOL_NAME}.",
    "tools": [
        {
            "type": "function",
            "name": TOOL_NAME,
            "description": "Get the current weather in a city.",
            "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
            "strict": False,
        }
    ],
}

_UNKNOWN = "contract_test_unknown_field"
_NOT_JSON = b'{"model": '
_MODEL_REPLACED = "model.replaced"  # The rule that reports GATEWAY_PASS_MODEL=false.


async def check_plain_reply(session: Session) -> None:
    """This case runs first. If a server refused every request, it would pass the cases that expect a refusal."""
    reply = await session.send_and_check_reply(session.body())
    if reply.status != 200 or reply.error:
        advice = "Check the URL, --model and --key-env"
        advice += ", and that the model's route leads to the scripted provider." if session.provider else "."
        raise CannotRun(f"An ordinary request to {session.url}/responses got {reply.outcome}. {advice}")
    if session.provider and not session.scene.requests:
        raise CannotRun(
            "The server answered without calling the scripted provider. "
            "Point the model's route at it, or leave out --provider-port."
        )
    _check_scripted_text_and_usage(session, reply)
    _save_output_as_history(session, PROMPT, reply)


async def check_streamed_reply(session: Session) -> None:
    reply = await session.send_and_check_reply(session.body(stream=True))
    _check_accepted(session, reply)
    _check_scripted_text_and_usage(session, reply)


async def check_streamed_tool_call(session: Session) -> None:
    reply = await session.send_and_check_reply(session.body(stream=True, **CALL_FIELDS), ReplyScenario.CALL)
    _check_accepted(session, reply)
    if session.provider and reply.response:
        names = [item.get("name") for item in _function_calls(reply.response)]
        session.require("S1", names == [TOOL_NAME], f"the provider called {TOOL_NAME}, the reply has {quote(names)}")
    _save_output_as_history(session, CALL_FIELDS["input"], reply)


async def check_output_accepted_as_input(session: Session) -> None:
    if session.history:
        reply = await session.send_and_check_reply(session.body(input=session.history, tools=CALL_FIELDS["tools"]))
        _require_not_refused(session, "A10", reply)


async def check_null_fields_accepted(session: Session) -> None:
    nulls = dict.fromkeys(("instructions", "temperature", "tools", "reasoning", "previous_response_id", "metadata"))
    _require_not_refused(session, "A7", await session.send_and_check_reply(session.body(**nulls)))


async def check_other_path_prefix_exists(session: Session, *, v2: bool = False) -> None:
    root = re.sub(r"/v[12]$", "", session.url)
    url = f"{root}/v2" if v2 else root if session.url.endswith("/v1") else f"{root}/v1"
    # An invalid body shows whether the path exists, and spends no tokens.
    reply = await session.post(_NOT_JSON, url)
    exists = reply.status == 200 or (reply.is_error and reply.status not in (404, 405))
    session.require("R6", exists, f"{url}/responses got {reply.outcome}")


async def check_unknown_alias_refused(session: Session, *, change_case: bool = False) -> None:
    alias = session.alias.swapcase() if change_case else "contract-test-unknown-model"
    if alias == session.alias:
        return
    reply = await session.send_and_check_reply(session.body(model=alias))
    if _MODEL_REPLACED in reply.headers.get("x-gateway-adjusted", ""):
        session.notes.append("the operator has made every name an alias of one model")
    elif _require_refused(session, "R5", reply):
        session.require_code("E3", reply, "unknown_model_alias")


async def check_unknown_field_refused(session: Session, *, nested: bool = False) -> None:
    fields: Json = {"input": [{"role": "user", "content": PROMPT, _UNKNOWN: 1}]} if nested else {_UNKNOWN: 1}
    if reply := await _send_expecting_refusal(session, "A4", session.body(**fields)):
        session.require_code("A4", reply, "unsupported_semantic", extension=True)
        _require_param(session, reply, f"input[0].{_UNKNOWN}" if nested else _UNKNOWN)


async def check_wrong_type_refused(session: Session) -> None:
    if reply := await _send_expecting_refusal(session, "A4", session.body(temperature=[PROMPT])):
        session.require_code("A4", reply, "invalid_request", extension=True)
        _require_param(session, reply, "temperature")


async def check_invalid_json_refused(session: Session) -> None:
    if reply := await _send_expecting_refusal(session, "E3", _NOT_JSON):
        session.require_code("E3", reply, "invalid_request")


async def check_routing_field_refused(session: Session, name: str, value: Any) -> None:
    # The URL is the server's own, so a server that obeys the field still contacts no other host.
    body = session.body(**{name: session.url if name == "base_url" else value})
    if reply := await _send_expecting_refusal(session, "A5", body):
        session.require_code("A5", reply, "unsupported_semantic")


async def _send_expecting_refusal(session: Session, clause: str, body: Json | bytes) -> Reply | None:
    """Send a request that must be refused. Return the reply if it was."""
    reply = await session.send_and_check_reply(body)
    if not _require_refused(session, clause, reply):
        return None
    if session.provider:
        session.require("A3", not session.scene.requests, "the provider was called before the refusal")
    return reply


def _require_refused(session: Session, clause: str, reply: Reply) -> bool:
    if reply.status == 429:
        session.notes.append(f"got {reply.outcome}")
        return False
    if session.require(clause, reply.is_error, f"expected a refusal, got {reply.outcome}"):
        session.require("E4", reply.status < 500, f"a retry cannot fix this request, but it got HTTP {reply.status}")
    return reply.is_error


def _require_not_refused(session: Session, clause: str, reply: Reply) -> None:
    if reply.status in (200, 400, 422) or session.provider:
        session.require(clause, reply.status == 200, f"expected an answer, got {reply.outcome}")
    else:
        session.notes.append(f"got {reply.outcome}")


def _require_param(session: Session, reply: Reply, path: str) -> None:
    param = (reply.error or {}).get("param")
    session.require("E1", param == path, f"`error.param` is {quote(param)}, not {quote(path)}")


def _check_accepted(session: Session, reply: Reply) -> None:
    """A real provider may fail, and that breaks no clause. The scripted one does not fail here."""
    if session.provider:
        session.require(
            "S1", reply.status == 200 and not reply.error, f"the provider answered, but got {reply.outcome}"
        )
    elif reply.status != 200 or reply.error:
        session.notes.append(f"got {reply.outcome}")


def _check_scripted_text_and_usage(session: Session, reply: Reply) -> None:
    if not (session.provider and reply.response):
        return
    messages = [item for item in reply.response["output"] if item["type"] == "message"]
    text = "".join(str(part.get("text", "")) for item in messages for part in item.get("content") or ())
    session.require("S1", text == "".join(TEXT_PIECES), f"the provider's text became {quote(text)}")
    usage = reply.response.get("usage")
    evidence = f"the provider reported {INPUT_TOKENS} and {OUTPUT_TOKENS} tokens, but the usage is {quote(usage)}"
    if session.require("S1", usage, evidence) and usage:
        session.require(
            "S2", (usage["input_tokens"], usage["output_tokens"]) == (INPUT_TOKENS, OUTPUT_TOKENS), evidence
        )


def _save_output_as_history(session: Session, prompt: str, reply: Reply) -> None:
    if reply.response and reply.succeeded and reply.response["output"]:
        results = [
            {"type": "function_call_output", "call_id": call.get("call_id"), "output": "Sunny, 20 degrees."}
            for call in _function_calls(reply.response)
        ]
        following = results or [{"role": "user", "content": "Say goodbye in one short sentence."}]
        session.history = [{"role": "user", "content": prompt}, *reply.response["output"], *following]


def _function_calls(response: Json) -> list[Json]:
    return [item for item in response["output"] if item["type"] == "function_call"]


_ROUTING_FIELDS = {
    "base_url": None,
    "provider": "contract-test",
    "api_key": SECRET,
    "verify_ssl": False,
    "headers": {"x-contract-test-secret": SECRET},
    "upstream_model": "contract-test",
}

CASES = (
    Case("plain reply", check_plain_reply),
    Case("streamed reply", check_streamed_reply),
    Case("streamed tool call", check_streamed_tool_call),
    Case("output sent back as input", check_output_accepted_as_input, in_adr=False),
    Case("null fields", check_null_fields_accepted, in_adr=False),
    Case("the other path", check_other_path_prefix_exists),
    Case("the /v2 path", partial(check_other_path_prefix_exists, v2=True), in_adr=False),
    Case("unknown alias", check_unknown_alias_refused),
    Case("alias in other letter case", partial(check_unknown_alias_refused, change_case=True)),
    Case("unknown field", check_unknown_field_refused),
    Case("unknown nested field", partial(check_unknown_field_refused, nested=True), in_adr=False),
    Case("field of the wrong type", check_wrong_type_refused, in_adr=False),
    Case("body that is not JSON", check_invalid_json_refused),
    *(
        Case(f"`{name}` in the body", partial(check_routing_field_refused, name=name, value=value))
        for name, value in _ROUTING_FIELDS.items()
    ),
)

"""The Chat Completions reader, tested with known server behaviour that no recording covers."""

import json
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.envelope import ProviderState, encode_state
from gateway.core.profile import ProviderKind
from gateway.providers import provider_for
from gateway.providers.errors import ErrorResponse
from gateway.providers.openai_chat.state import Detail, StatePayload, pack_state, unpack_state
from tests.harness.offline import plan_for, replay, selection_for, upstream_body
from tests.harness.samples import call, output, outputs_for, user

ANY_SERVER = selection_for("openai_compatible", "some-model")
OMSK, ROME = '{"city":"Omsk"}', '{"city":"Rome"}'


def read(*deltas, finish=("stop",), selection=ANY_SERVER, **body):
    choices = [*({"delta": delta} for delta in deltas), *({"finish_reason": reason} for reason in finish)]
    return replay(selection, [f"data: {json.dumps({'choices': [each]})}\n\n".encode() for each in choices], **body)


def piece(index=None, id=None, name=None, arguments=None):
    return {"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]}


def replayed(answer, selection=ANY_SERVER):
    """The assistant's message of the next request."""
    history = [user("Hi"), *answer.output, *outputs_for(answer.output), user("More")]
    return upstream_body(plan_for(selection, input=history))["messages"][1]


STREAMING_STYLES = {
    "interleaved": [
        piece(0, "a", "f", OMSK[:5]),
        piece(1, "b", "f", ROME[:5]),
        piece(0, "", "", OMSK[5:]),
        piece(1, arguments=ROME[5:]),
    ],
    "all index 0": [piece(0, "a", "f"), piece(0, arguments=OMSK), piece(0, "b", "f"), piece(0, arguments=ROME)],
    "no index": [piece(None, "a", "f"), piece(arguments=OMSK), piece(None, "b", "f", ROME)],
    "no id": [piece(0, None, "f", OMSK), piece(1, None, "f", ROME)],
    "neither": [piece(name="f"), piece(arguments=OMSK), piece(name="f"), piece(arguments=ROME)],
    "one id for all": [piece(0, "a", "f", OMSK), piece(1, "a", "f", ROME)],
    "one id and one index": [piece(0, "a", "f", OMSK), piece(0, "a", "f", ROME)],
    "late name": [piece(0, "a", None, OMSK[:5]), piece(0, None, "f", OMSK[5:]), piece(1, "b", "f", ROME)],
    "repeated name": [piece(0, "a", "f", OMSK[:5]), piece(0, "a", "f", OMSK[5:]), piece(1, "b", "f", ROME)],
    "id on each piece": [piece(0, "a", "f", OMSK[:5]), piece(0, "b", None, OMSK[5:]), piece(0, "c", "f", ROME)],
    "objects": [piece(0, "a", "f", {"city": "Omsk"}), piece(1, "b", "f", {"city": "Rome"}), piece(2)],
}


@pytest.mark.pitfall(20, 21)
@pytest.mark.parametrize("manner", STREAMING_STYLES)
def test_two_calls_are_assembled_from_every_streaming_style(manner):
    calls = read(*STREAMING_STYLES[manner]).done
    assert [(each["name"], each["arguments"]) for each in calls] == [("f", OMSK), ("f", ROME)]
    assert calls[0]["call_id"] != calls[1]["call_id"]


@pytest.mark.pitfall(20)
@given(st.text('{}"\\ab', max_size=12), st.integers(1, 4))
def test_braces_inside_arguments_never_begin_a_call(value, size):
    arguments = json.dumps({"a": {"b": value}, "c": [{}, {}]})
    pieces = [piece(0, "a", "f", arguments[at : at + size]) for at in range(0, len(arguments), size)]
    assert [each["arguments"] for each in read(*pieces).done] == [arguments]


def test_a_call_id_already_in_the_history_is_replaced():
    history = [user("Hi"), call("call_0"), output("call_0")]
    first, second = read(piece(0, "call_0", "f", OMSK), piece(1, "call_1", "f", ROME), input=history).done
    assert first["call_id"] not in ("call_0", "call_1")
    assert second["call_id"] == "call_1"


@pytest.mark.pitfall(22, 29)
@pytest.mark.parametrize(
    ("finish", "status", "cause"),
    [
        (["", "eos"], "completed", None),
        (["model_length"], "incomplete", "max_output_tokens"),
        (["length", "stop"], "incomplete", "max_output_tokens"),
        (["content_filter"], "incomplete", "content_filter"),
        (["tool_calls"], "failed", "provider_failure"),
        (["insufficient_system_resource"], "failed", "provider_failure"),
        (["stop", "error"], "failed", "provider_failure"),
        (["bored"], "failed", "provider_failure"),
        ([], "failed", "provider_protocol_error"),
    ],
)
def test_each_finish_reason_keeps_its_meaning(finish, status, cause):
    answer = read({"content": "Hi"}, finish=finish)
    details = answer.error or answer.response["incomplete_details"] or {}
    assert (answer.status, details.get("code") or details.get("reason")) == (status, cause)


def test_a_call_that_never_gets_a_name_fails_the_reply():
    assert read(piece(0, "a", None, OMSK)).error["code"] == "provider_protocol_error"


def test_a_non_streaming_body_is_read_like_a_stream():
    link = {"url": "https://example.com/", "title": "Example", "start_index": 2, "end_index": 6}
    calls = [{"id": name, "function": {"name": "f", "arguments": OMSK}} for name in "ab"]
    message = {"content": "🌨 снег", "reasoning": "Hm", "tool_calls": calls, "annotations": [{"url_citation": link}]}
    usage = {"prompt_tokens": 9, "completion_tokens": 4, "prompt_cache_hit_tokens": 8}
    body = json.dumps({"choices": [{"message": message, "finish_reason": "tool_calls"}], "usage": usage})
    answer = replay(ANY_SERVER, [body.encode()], "application/json")
    assert [item["type"] for item in answer.done] == ["reasoning", "message", "function_call", "function_call"]
    assert answer.output[1]["content"][0]["annotations"] == [{"type": "url_citation", **link}]
    assert answer.response["usage"]["input_tokens_details"]["cached_tokens"] == 8


@pytest.mark.pitfall(28, 30)
@pytest.mark.parametrize(
    "body", [{"error": "SECRET"}, {"detail": "SECRET"}, {"object": "error", "message": "SECRET"}], ids=str
)
def test_any_error_format_with_status_200_fails_the_reply(body):
    error = replay(ANY_SERVER, [json.dumps(body).encode()], "application/json").error
    assert error["code"] == "provider_failure"
    assert "SECRET" not in error["message"]


@pytest.mark.pitfall(27, 28)
@pytest.mark.parametrize(
    ("status", "body", "ours", "delay"),
    [
        (429, "Rate limit reached. Please try again in 1m2.5s.", 429, 62.5),
        (429, "Please try again in 250ms. Or reduce the length of the messages.", 429, 0.25),
        (429, '{"code":"insufficient_quota"}', 402, None),
        (500, "Failed to parse tool call arguments as JSON", 400, None),
        (400, '{"failed_generation":"maximum context length"}', 502, None),
    ],
)
def test_an_error_is_recognised_by_its_text(status, body, ours, delay):
    error = provider_for(ProviderKind.OPENAI_COMPATIBLE).map_error(ErrorResponse(status, body.encode()))
    assert (error.code, error.status, error.retry_after) == ("provider_failure", ours, delay)


def test_think_tags_become_reasoning_and_are_resent_as_tags():
    answer = read(*({"content": text} for text in ("<thi", "nk>Hm</th", "ink>Use <think>")))
    assert (answer.output[0]["summary"][0]["text"], answer.text) == ("Hm", "Use <think>")
    assert replayed(answer)["content"] == "<think>Hm</think>Use <think>"


@pytest.mark.pitfall(8)
def test_a_signature_that_arrives_after_its_call_is_emitted_before_it():
    gemini = selection_for("openai_compatible", "google/gemini-3-pro", dialect="openrouter")
    signature = {"type": "reasoning.encrypted", "data": "c2ln", "id": "a", "index": 0}
    answer = read(piece(0, "a", "f", OMSK), {"reasoning_details": [signature]}, selection=gemini)
    assert [item["type"] for item in answer.done] == ["reasoning", "function_call"]
    assert replayed(answer, gemini)["reasoning_details"] == [signature]


@pytest.mark.pitfall(8)
def test_signed_blocks_stay_separate_and_a_late_signature_joins_its_block():
    def block(**fields):
        return {"type": "reasoning.text", **fields}

    details = [block(text="A"), block(signature="1"), block(text="B")]
    answer = read({"reasoning_details": details}, {"content": "Hi"}, {"reasoning_details": [block(signature="2")]})
    assert replayed(answer)["reasoning_details"] == [block(text="A", signature="1"), block(text="B", signature="2")]


@pytest.mark.clause("A10")
def test_state_that_clients_have_saved_stays_readable():
    assert unpack_state(b'{"text":"Hm"}') == StatePayload("reasoning_content", "Hm")
    assert unpack_state(zlib.compress(b'{"place":"thinking","text":"Hm"}')) == StatePayload("thinking", "Hm")
    signed = b'{"details":[{"type":"reasoning.text","signature":"s"}]}'
    assert unpack_state(signed) == StatePayload(details=[Detail("reasoning.text", signature="s")])


def test_long_reasoning_is_compressed_without_loss():
    varied, looping = " ".join(map(str, range(2000))), "wait " * 2000
    assert len(pack_state(StatePayload(text=varied))) < len(varied) / 2
    assert [unpack_state(pack_state(StatePayload(text=text))).text for text in (varied, looping)] == [varied, looping]


@pytest.mark.clause("A10")
@pytest.mark.parametrize(
    "payload",
    [
        b"",
        b"\xff",
        b'{"place":"role","text":"system"}',
        b'{"text":"\xff"}',
        zlib.compress(b'{"text":"%b"}' % (b"a" * 10**6)),
    ],
    ids=["empty", "junk", "another field", "no UTF-8", "bomb"],
)
def test_invalid_state_is_dropped(payload):
    thought = {
        "type": "reasoning",
        "summary": [],
        "encrypted_content": encode_state(ProviderState(ANY_SERVER.origin, payload)),
    }
    plan = plan_for(ANY_SERVER, input=[user("Hi"), thought, call("a"), output("a")])
    assert set(upstream_body(plan)["messages"][1]) == {"role", "content", "tool_calls"}
    assert "history.foreign_state_dropped" in {rule.id for rule in plan.rules}

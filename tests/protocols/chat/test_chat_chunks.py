"""The chunks of a reply, and the state that its call ids carry."""

import json
import zlib
from itertools import pairwise

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core import delta as d
from gateway.core.envelope import UNREADABLE_STATE, ProviderState, encode_state_as_call_id
from gateway.core.errors import protocol_error
from gateway.core.turn import Text, Thought, ToolCall, ToolCallKind
from gateway.protocols.chat.call_ids import PackedCallId, PackedThought, pack_call_id, unpack_call_id
from gateway.protocols.chat.decode import decode
from gateway.protocols.chat.writer import ChatWriter
from tests import simulators
from tests.harness.chat import ChatAnswer, chat, chat_tool, chunks_of, judge_chunks, results_for
from tests.harness.samples import WEATHER
from tests.harness.snapshots import deltas_section
from tests.simulators import Fault, Reply

STOP = d.Finish(d.FinishReason.STOP)
SIGNED, REDACTED = ProviderState(b"orig", b"signature"), ProviderState(b"orig", b"\xff\x00")


def written(*deltas, legacy_functions=False):
    """Validates the stream, and checks that it equals the non-streaming reply."""
    writer = ChatWriter("m", include_usage=True, legacy_functions=legacy_functions)
    chunks = chunks_of(writer.encode_sse([*writer.start(), *writer.heartbeat(), *writer.write(list(deltas))]))
    completion = judge_chunks(chunks)
    if not isinstance(deltas[-1], d.Failure):
        assert completion == writer.collect()
    return ChatAnswer(None, completion, chunks)


def called(index, call_id, *fragments):
    return [
        d.CallStart(index, call_id, "f", ToolCallKind.FUNCTION),
        *(d.ArgumentsDelta(index, text) for text in fragments),
    ]


def replayed(message):
    body = json.dumps({"messages": [message, *results_for(message)]}).encode()
    spoken, *answers = decode(body, frozenset()).turn.messages
    calls = [part for part in spoken.parts if isinstance(part, ToolCall)]
    assert [answer.parts[0].call_id for answer in answers] == [call.id for call in calls]
    return spoken.parts


def with_call(call_id, content=None):
    return {"role": "assistant", "content": content, "tool_calls": [{"id": call_id, "function": {"name": "f"}}]}


SCRIPTS = {
    "text": [d.ThoughtDelta("Be kind."), d.TextDelta("Hel"), d.TextDelta("lo"), d.Usage(9, 4, 2, None, 1), STOP],
    "calls": [
        d.StateDelta(SIGNED),
        d.TextDelta("Hello"),
        *called(0, "a", '{"city":', '"Omsk"}'),
        *called(1, "b", '{"city":', '"Tomsk"}'),
        d.CallEnd(0),
        d.CallEnd(1),
        STOP,
    ],
    "custom": [
        d.TextDelta("Hello"),
        d.CallStart(0, "a", "sql", ToolCallKind.FREEFORM),
        d.ArgumentsDelta(0, "SELECT 1"),
        d.CallEnd(0),
        STOP,
    ],
    "citation": [d.TextDelta("Hello"), d.Citation("https://example.com", "Example", 0, 5), STOP],
    "length": [d.TextDelta("Hello"), *called(0, "a", '{"city":"Om"}'), d.Usage(9, 4), d.Finish(d.FinishReason.LENGTH)],
    "failure": [d.TextDelta("Hello"), d.Usage(9, 4), d.Failure(protocol_error("it was cut"))],
}


@pytest.mark.clause("S12", "S13")
@pytest.mark.parametrize("name", SCRIPTS)
def test_chunk_sequence(snapshot, name):
    answer = written(*SCRIPTS[name])
    assert answer.text == "Hello"
    assert deltas_section(SCRIPTS[name]) + answer.transcript() == snapshot


@pytest.mark.pitfall(25)
def test_keep_alive_comments_are_sent_while_the_provider_is_silent(lab):
    sim, gateway = lab.site("gigachat-v1", {"GATEWAY_HEARTBEAT_SECONDS": "0.01"})
    sim.script(Fault.stall())
    body = {"model": "gw-model", "messages": [{"role": "user", "content": "Hi"}], "stream": True}
    with gateway.http.stream("POST", "/chat/completions", json=body) as reply:
        assert ": keep-alive" in reply.iter_lines()


def test_arguments_stream_immediately_except_for_the_last_brace():
    writer = ChatWriter("m", include_usage=False, legacy_functions=False)

    def sent(*deltas):
        chunks = writer.write(list(deltas))
        return [chunk["choices"][0]["delta"]["tool_calls"][0]["function"]["arguments"] for chunk in chunks]

    assert sent(*called(0, "a", '{"a":{')) == ["", '{"a":{']
    assert sent(d.ArgumentsDelta(0, "}"), d.ArgumentsDelta(0, "} "), d.ArgumentsDelta(0, "\n")) == ["}"]
    assert sent(*called(1, "b", "{}")) == []
    assert sent(d.CallEnd(0), d.CallEnd(1)) == ["} \n", "", "{}"]


@pytest.mark.clause("S12")
@pytest.mark.pitfall(22)
@given(st.sampled_from(['{"a": {"b": "}"}} ', " {}", ""]), st.lists(st.integers(0, 20)), st.booleans())
def test_the_arguments_of_an_unfinished_call_are_never_valid_json(arguments, cuts, fails):
    edges = [0, *sorted(cuts), 20]
    fragments = [arguments[start:end] for start, end in pairwise(edges)]
    ending = d.Failure(protocol_error("cut")) if fails else d.Finish(d.FinishReason.LENGTH)
    assert written(*called(0, "a", *fragments), *called(1, "b", "{}"), ending).runnable == []
    assert written(*called(0, "a", *fragments), d.CallEnd(0), STOP).calls[0]["function"]["arguments"] == arguments


def test_legacy_functions_return_only_the_first_call():
    answer = written(
        *called(0, "a", "{}"), *called(1, "b", '{"b":1}'), d.CallEnd(0), d.CallEnd(1), STOP, legacy_functions=True
    )
    assert answer.message["function_call"] == {"name": "f", "arguments": "{}"}


def test_an_empty_reply_has_an_empty_string_and_a_refusal_has_none():
    assert written(STOP).text == ""
    assert written(d.RefusalDelta("No."), STOP).message == {"role": "assistant", "content": None, "refusal": "No."}


@pytest.mark.clause("S2")
def test_usage_has_only_the_counts_that_were_reported():
    assert written(STOP).completion["usage"] is None
    assert written(d.Usage(3, 2, reasoning=1), STOP).completion["usage"] == {
        "prompt_tokens": 3,
        "completion_tokens": 2,
        "total_tokens": 5,
        "completion_tokens_details": {"reasoning_tokens": 1},
    }


def test_citations_follow_their_text_across_joined_messages():
    spans = [(0, 3), (3, 6), (6, 99), (50, 60)]
    pieces = [
        d.TextDelta("раз"),
        d.HostedToolStart("web_search"),
        d.TextDelta("два"),
        d.NewMessage(),
        d.TextDelta("три"),
    ]
    answer = written(*pieces, *(d.Citation("https://example.com", "E", *span) for span in spans), STOP)
    cited = [annotation["url_citation"] for annotation in answer.message["annotations"]]
    assert answer.text == "раз\n\nдва\n\nтри"
    assert [answer.text[span["start_index"] : span["end_index"]] for span in cited] == ["раз", "два", "три"]


words = st.text(min_size=1, max_size=8)
states = st.builds(ProviderState, st.binary(min_size=4, max_size=4), st.binary(max_size=40))
steps = st.lists(st.builds(Thought, st.text(max_size=8), states), max_size=2)


@pytest.mark.clause("A10")
@pytest.mark.pitfall(8)
@given(steps, st.none() | words, st.lists(st.tuples(steps, st.none() | states), min_size=1, max_size=3))
def test_thoughts_and_state_come_back_in_their_original_order(opening, text, calls):
    parts = [*opening, *([Text(text)] if text else [])]
    for index, (thoughts, state) in enumerate(calls):
        state = state and ProviderState(state.origin, state.payload + bytes([index]))
        parts += [
            *thoughts,
            ToolCall(
                ToolCallKind.FUNCTION, encode_state_as_call_id(state) if state else f"c{index}", "f", "{}", None, state
            ),
        ]
    deltas = []
    for index, part in enumerate(parts):
        match part:
            case Thought():
                deltas += [d.ThoughtDelta(part.text), d.StateDelta(part.state)]
            case Text():
                deltas.append(d.TextDelta(part.text))
            case ToolCall():
                deltas += called(index, part.id, "{}")
    ends = [d.CallEnd(delta.index) for delta in deltas if isinstance(delta, d.CallStart)]
    message = written(*deltas, *ends, STOP).message
    assert replayed(message) == parts
    assert replayed({**message, "reasoning_content": None}) == parts


def test_an_id_with_short_state_fits_64_characters(lab, mode):
    sim, gateway = lab.site(f"gigachat-{mode}")
    sim.script(Reply(reasoning="Hm.", calls=[simulators.Call("weather", {"city": "Omsk"})]))
    answer = chat(gateway, tools=[chat_tool(WEATHER)])
    assert len(answer.calls[0]["id"]) <= 64
    chat(gateway, [{"role": "user", "content": "Hi"}, answer.message, *results_for(answer.message)])
    assert b"state_id" in sim.requests[-1].raw


# Clients have these in their saved conversations. Add to them, and never change one.
SAVED = "call_gw1_Y2hhdE6V92Z4nJu8vCQ_P6c03pB90mSG1RemXGy-sOfChot9epOOsOQXZaYf4SzOTM9LLCktSp3MvgAmyPSfAQAmsRra"
SAVED_NESTED = "call_gw1_Y2hhdPGAZrp4nJu8PTkxJyc-vdwwPsnYqyDKMCDdz9I43tGRYeJkhgWTjrDkF2WmH-EszkzPSywpLUoFALw5Ek4"


def test_ids_that_clients_have_saved_stay_readable():
    assert replayed(with_call(SAVED, "Смотрю.")) == [
        Thought("Думаю.", SIGNED),
        Text("Смотрю."),
        Thought("", REDACTED),
        ToolCall(ToolCallKind.FUNCTION, "toolu_1", "f", ""),
    ]
    thought, call = replayed(with_call(SAVED_NESTED))
    assert (thought, call.state) == (Thought("", SIGNED), REDACTED)


@pytest.mark.parametrize(("content", "texts"), [(None, []), ("Ok", ["Ok"]), ("Смотрю. Ещё.", ["Смотрю.", " Ещё."])])
def test_text_that_the_client_edited_is_not_lost(content, texts):
    parts = replayed(with_call(SAVED, content))
    assert [part.text for part in parts if isinstance(part, Text)] == texts
    assert isinstance(parts[-1], ToolCall)


def test_a_truncated_id_gives_a_call_with_unreadable_state():
    assert replayed(with_call(SAVED[:40])) == [
        ToolCall(ToolCallKind.FUNCTION, SAVED[:40], "f", "", None, UNREADABLE_STATE)
    ]


@given(st.binary(max_size=30), st.booleans())
def test_a_forged_id_unpacks_to_nothing(payload, compressed):
    assert (
        unpack_call_id(
            encode_state_as_call_id(ProviderState(b"chat", zlib.compress(payload) if compressed else payload))
        )
        is None
    )


def test_decompression_of_an_id_is_limited_but_our_own_ids_always_unpack():
    monotonous = PackedCallId("a", 0, [PackedThought(0, "x" * 100_000, (b"orig", b""))])
    assert unpack_call_id(pack_call_id(monotonous)) == monotonous
    assert (
        unpack_call_id(
            encode_state_as_call_id(ProviderState(b"chat", zlib.compress(msgspec.msgpack.encode(monotonous))))
        )
        is None
    )

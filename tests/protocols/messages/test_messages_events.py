"""The events of a Messages stream, and the ids and state in them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core import delta as d
from gateway.core.envelope import ProviderState
from gateway.core.errors import protocol_error
from gateway.protocols.base import OrderError
from gateway.protocols.messages import call_ids
from gateway.protocols.messages.writer import MessagesWriter
from tests.harness.gateway import events_of
from tests.harness.messages import check_stream, messages_tool, send, tool_result
from tests.harness.protocol_clients.messages import WEB_SEARCH
from tests.harness.samples import CLOCK, WEATHER, said
from tests.simulators import Call, Fault, Reply, Search

clause, pitfall = pytest.mark.clause, pytest.mark.pitfall

USAGE = (20, 5, 8)
OMSK = Call("weather", {"city": "Omsk"})
TOOLS = [messages_tool(WEATHER), messages_tool(CLOCK)]
# The reply, and the block types and the stop reason that the client must get.
SEQUENCES = {
    "text": (Reply("Hello.", usage=USAGE), ["text"], "end_turn"),
    "calls": (
        Reply("Looking.", reasoning="Hm.", calls=[OMSK, Call("clock")], usage=USAGE),
        ["thinking", "text", "tool_use", "tool_use"],
        "tool_use",
    ),
    "search": (
        Reply("Snow.", search=Search(), usage=USAGE),
        ["server_tool_use", "web_search_tool_result", "thinking", "text"],
        "end_turn",
    ),
    "cut_call": (Reply("Looking.", calls=[OMSK], fault=Fault.cut_call(), usage=USAGE), ["text"], "max_tokens"),
    "filter": (Reply("So", finish="content_filter", usage=USAGE), ["text"], "refusal"),
    "broken": (Reply("So", fault=Fault.cut()), [], None),
}


@clause("S12", "S13")
@pitfall(19, 22)
@pytest.mark.parametrize("case", SEQUENCES)
def test_sequence(lab, case, snapshot):
    reply, types, stop_reason = SEQUENCES[case]
    sim, gateway = lab.site("anthropic")
    sim.script(reply)
    thinking = {"type": "adaptive"} if reply.reasoning else None
    answer = send(gateway, stream=True, tools=[*TOOLS, WEB_SEARCH], thinking=thinking)
    assert (answer.types, answer.message["stop_reason"]) == (types, stop_reason)
    assert answer.transcript() == snapshot


@clause("S2")
@pitfall(23)
def test_input_tokens_do_not_include_cached_tokens(lab):
    sim, gateway = lab.site("openai-responses")
    sim.script(Reply("Yes", usage=(120, 30, 100, 12)))
    usage = send(gateway).message["usage"]
    assert (usage["input_tokens"], usage["cache_read_input_tokens"], usage["output_tokens"]) == (20, 100, 30)
    assert usage["output_tokens_details"] == {"thinking_tokens": 12}


def test_the_stop_sequence_is_named(lab):
    sim, gateway = lab.site("gigachat-v2")
    sim.script("One. END Two.")
    message = send(gateway, stream=True, stop_sequences=["STOP", "END"]).message
    assert (message["stop_reason"], message["stop_sequence"]) == ("stop_sequence", "END")


@pitfall(9)
def test_ids_are_unique_even_if_the_provider_repeats_its_own(lab):
    sim, gateway = lab.site("openai-chat")
    history, ids = [said("user", "Hi")], set()
    for city in ("Omsk", "Tver", "Ufa"):
        sim.script(Reply(calls=[Call("weather", {"city": city}, "call_0")]))
        answer = send(gateway, history, tools=TOOLS)
        (call,) = answer.content
        history += [said("assistant", [call]), said("user", [tool_result(call["id"], f"{city} is cold")])]
        ids |= {call["id"], answer.message["id"]}
    seen = sim.requests[-1].seen
    assert (len(ids), seen.calls[0].id) == (6, "call_0")
    assert [result.text for result in seen.results] == ["Omsk is cold", "Tver is cold"]


@pitfall(10)
def test_arguments_that_are_not_an_object_are_wrapped_in_one(lab, stream):
    sim, gateway = lab.site("openai-chat")
    sim.script(Reply(calls=[Call("weather", "[1]")]))
    assert send(gateway, tools=TOOLS, stream=stream).content[0]["input"] == {"invalid_arguments": "[1]"}


@pitfall(25)
def test_a_silence_is_filled_with_pings(lab):
    sim, gateway = lab.site("gigachat-v1", {"GATEWAY_HEARTBEAT_SECONDS": "0.02"})
    sim.script(Reply(["One ", "two"], pace=0.1))
    answer = send(gateway, stream=True)
    assert (answer.text, {"type": "ping"} in answer.events) == ("One two", True)


def test_an_event_after_the_end_is_a_bug():
    writer = MessagesWriter("a")
    writer.start()
    writer.write([d.Finish(d.FinishReason.STOP)])
    assert writer.heartbeat() == []
    with pytest.raises(OrderError):
        writer.write([d.TextDelta("more")])


@given(st.text(min_size=1))
def test_a_call_id_comes_back_unchanged(call_id):
    wrapped = call_ids.to_tool_use_id(call_id)
    assert (call_ids.from_tool_use_id(wrapped), wrapped.replace("-", "_").isidentifier()) == (call_id, True)


STEPS = st.sampled_from(
    [
        [d.TextDelta("a")],
        [d.ThoughtDelta("b")],
        [d.StateDelta(ProviderState(b"orig", b"c"))],
        [d.NewMessage()],
        [d.Citation("https://example.com", "", 0, 1)],
        [d.HostedToolStart("web_search"), d.HostedToolEnd(ok=False)],
        [d.HostedToolStart("code_interpreter"), d.HostedToolEnd()],
        "call",
    ]
)


@clause("S12", "S13")
@given(st.lists(STEPS, max_size=8), st.sets(st.integers(0, 7)), st.booleans())
def test_any_reply_gives_a_valid_stream_that_equals_the_plain_reply(steps, complete, fails):
    calls = [index for index, step in enumerate(steps) if step == "call"]
    deltas = []
    for index, step in enumerate(steps):
        deltas += [d.CallStart(index, "a", f"f{index}"), d.ArgumentsDelta(index, "{}")] if index in calls else step
    deltas += [d.CallEnd(index) for index in calls if index in complete]
    deltas.append(d.Failure(protocol_error("cut")) if fails else d.Finish(d.FinishReason.LENGTH))
    writer = MessagesWriter("a")
    events = writer.start() + [event for delta in deltas for event in (*writer.heartbeat(), *writer.write([delta]))]
    message = check_stream(events_of(writer.encode_sse(events)))
    names = [block["name"] for block in message["content"] if block["type"] == "tool_use"]
    assert names == [f"f{index}" for index in calls if index in complete and not fails]
    if not fails:
        assert message == json.loads(writer.encode_sse([writer.collect()]).partition(b"data: ")[2])

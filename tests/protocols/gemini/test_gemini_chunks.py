"""The chunks that the Gemini writer makes from deltas, and the state that comes back from them."""

import json
import random

import msgspec
import pytest

from gateway.core import delta as d
from gateway.core.envelope import ProviderState
from gateway.core.errors import protocol_error
from gateway.core.turn import Text, Thought, ToolCall, ToolCallKind, ToolResult
from gateway.protocols.base import OrderError
from gateway.protocols.gemini.order import STREAM, EventStateMachine
from gateway.protocols.gemini.writer import GeminiWriter
from tests.harness.gemini import GeminiAnswer, read_stream, responses_for
from tests.harness.snapshots import deltas_section
from tests.protocols.gemini.test_requests import parts_of, turn_of

clause, pitfall = pytest.mark.clause, pytest.mark.pitfall

STOP, LENGTH = d.Finish(d.FinishReason.STOP), d.Finish(d.FinishReason.LENGTH)


def written(*batches, include_thoughts=True):
    """The streamed answer and the non-streaming one."""
    writer = GeminiWriter("m", include_thoughts=include_thoughts)
    events = [writer.start(), *(each for batch in batches for each in (writer.heartbeat(), writer.write(batch)))]
    streamed = GeminiAnswer(None, *read_stream(b"".join(map(writer.encode_sse, events))))
    return streamed, GeminiAnswer(None, [json.loads(msgspec.json.encode(writer.collect()))])


def whole_call(index, arguments="{}", call_id="a", name="clock"):
    return [d.CallStart(index, call_id, name), d.ArgumentsDelta(index, arguments), d.CallEnd(index)]


SEARCH = [d.HostedToolStart("web_search"), d.HostedToolEnd(queries=("снег",))]
STATE = d.StateDelta(ProviderState(b"orig", b"signed"))
STREAMS = {
    "text": [
        d.ThoughtDelta("H"),
        d.ThoughtDelta("m."),
        STATE,
        d.TextDelta("При"),
        d.TextDelta("вет"),
        d.Usage(9, 5),
        STOP,
    ],
    "calls": [d.TextDelta("Looking."), STATE, *whole_call(0), *whole_call(1, '{"city":"Омск"}', "b", "weather"), STOP],
    "search": [*SEARCH, d.TextDelta("Снег идёт."), d.Citation("https://example.com", "Example", 0, 4), STATE, STOP],
    "image": [d.HostedToolStart("image_generation"), d.HostedToolEnd(file="/9j/2Q==", mime="image/jpeg"), STOP],
    "failure": [d.TextDelta("Half"), *whole_call(0), d.Failure(protocol_error("it ended early"))],
}


@clause("S12", "S13")
@pytest.mark.parametrize("name", STREAMS)
def test_snapshot_of_a_stream(snapshot, name):
    streamed, _ = written(*([delta] for delta in STREAMS[name]))
    assert deltas_section(STREAMS[name]) + streamed.transcript() == snapshot


@clause("A10", "S13")
@pitfall(8, 19)
@pytest.mark.parametrize("seed", range(30))
def test_a_reply_comes_back_as_the_model_wrote_it_streamed_or_not(seed):
    chance, deltas, expected = random.Random(seed), [], []
    for index in range(chance.randint(1, 7)):
        kind = chance.choice(
            ["thought", "call"] if expected and type(expected[-1]) is Text else ["text", "thought", "call"]
        )
        if kind == "text":
            deltas += [d.TextDelta("Да\u2028"), d.TextDelta(str(index))]
            expected.append(Text(f"Да\u2028{index}"))
        elif kind == "thought":
            state = ProviderState(b"orig", chance.randbytes(chance.randint(0, 300)))
            deltas += [d.ThoughtDelta("Hm"), d.ThoughtDelta(str(index)), d.StateDelta(state)]
            expected.append(Thought(f"Hm{index}", state))
        else:
            call_id = chance.choice(["c", "c" * 400]) + str(index)
            deltas += whole_call(index, '{\n"n": 1}', call_id)
            expected.append(ToolCall(ToolCallKind.FUNCTION, call_id, "clock", '{"n":1}'))
    cut = chance.randint(0, len(deltas))

    streamed, plain = written(deltas[:cut], deltas[cut:], [STOP], include_thoughts=seed % 2)

    assert (streamed.text, streamed.thoughts, streamed.calls) == (plain.text, plain.thoughts, plain.calls)
    assert seed % 2 or not streamed.thoughts
    for answer in (streamed, plain):
        assert turn_of(answer.contents).messages[0].parts == expected
        results = parts_of([*answer.contents, responses_for(answer.calls)], ToolResult)
        assert [result.call_id for result in results] == [part.id for part in expected if type(part) is ToolCall]


def test_call_ids_are_unique_and_fit_into_the_file_name_that_gemini_cli_makes():
    for name, call_id in (("clock", "call_0"), ("n" * 64, "c" * 100), ("clock", "c" * 3000)):
        thought = d.StateDelta(ProviderState(b"orig", random.Random(0).randbytes(5000)))
        first, second = (written([thought, *whole_call(0, "{}", call_id, name), STOP])[0].calls[0] for _ in range(2))
        assert first["id"] != second["id"]
        assert len(f"{name}_{name}__{first['id']}_random.txt") <= 255


@clause("S12")
@pitfall(22, 26)
def test_no_call_is_written_before_the_finish_and_a_failure_has_a_write_of_its_own():
    writer = GeminiWriter("m", include_thoughts=True)
    assert writer.write(whole_call(0)) == []
    last = writer.encode_sse(writer.write([d.ThoughtDelta("Hm"), d.Failure(protocol_error("it ended early"))]))
    assert json.loads(last)["error"]["code"] == 502


@clause("S12")
def test_only_the_complete_calls_are_delivered_at_the_token_limit():
    streamed, _ = written([*whole_call(0), *whole_call(1, '{"a', "b", "weather")[:2], LENGTH])
    assert (streamed.finish, [call["name"] for call in streamed.calls]) == ("MAX_TOKENS", ["clock"])


@pitfall(10, 29)
@pytest.mark.parametrize("arguments", ['{"a": ', "[1]", '{"a": 1e999}', "[" * 5000])
def test_arguments_that_are_not_an_object_make_the_reply_malformed(arguments):
    for answer in written([*whole_call(0), *whole_call(1, arguments, "b"), STOP]):
        assert (answer.finish, answer.calls) == ("MALFORMED_FUNCTION_CALL", [])


def test_numbers_in_arguments_keep_their_digits():
    writer = GeminiWriter("m", include_thoughts=False)
    assert b'{"n":0.10000000000000000001}' in writer.encode_sse(
        writer.write([*whole_call(0, '{"n": 0.10000000000000000001}'), STOP])
    )


@pitfall(29)
def test_a_refusal_does_not_pass_for_an_answer():
    assert [(answer.text, answer.finish) for answer in written([d.RefusalDelta("No."), STOP])] == [
        ("No.", "SAFETY")
    ] * 2


def test_citations_count_bytes_of_the_joined_messages():
    search = [d.HostedToolStart("web_search"), d.HostedToolEnd(queries=("снег",), sources=("https://b.example",))]
    cited = [d.Citation(f"https://{host}.example", host, 4, 8) for host in "ab"]
    streamed, _ = written([d.TextDelta("Ищу👋"), *search], [d.TextDelta("Снег."), *cited, STOP])
    grounding = streamed.candidate["groundingMetadata"]
    assert grounding["webSearchQueries"] == ["снег"]
    assert [chunk["web"]["title"] for chunk in grounding["groundingChunks"]] == ["b", "a"]
    assert grounding["groundingSupports"] == [
        {"segment": {"startIndex": 12, "endIndex": 20, "text": "Снег"}, "groundingChunkIndices": [1, 0]}
    ]


@clause("S2")
@pitfall(23)
def test_usage_is_in_geminis_terms_and_absent_if_unknown():
    assert written([d.Usage(120, 30, cached=100, reasoning=12), STOP])[0].chunks[-1]["usageMetadata"] == {
        "promptTokenCount": 120,
        "cachedContentTokenCount": 100,
        "candidatesTokenCount": 18,
        "thoughtsTokenCount": 12,
        "totalTokenCount": 150,
    }
    assert "usageMetadata" not in written([STOP])[0].chunks[-1]


@pytest.mark.parametrize("events", [["call", "error"], *(["finish", event] for event in STREAM["streaming"])])
def test_an_event_out_of_order_is_a_bug(events):
    order = EventStateMachine()
    order.advance(events[0])
    with pytest.raises(OrderError):
        order.advance(events[1])

"""Replies that break their format: a clear meaning is kept on every bridge route, and a doubtful one fails."""

import functools
import itertools
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.delta import ArgumentsDelta, CallStart
from gateway.providers.repeated_arguments import RepeatedArgumentsFilter
from stress.offline import OfflineRoute
from tests.harness.offline import replay
from tests.harness.samples import WEATHER
from tests.simulators import Call, Fault, Reply

pytestmark = pytest.mark.clause("S9", "S14")

BRIDGE = ["openai-chat", "openai-responses", "anthropic", "gemini"]
bridge_routes = pytest.mark.parametrize("route", BRIDGE)
route_named = functools.cache(OfflineRoute)

DONE = b"data: [DONE]\n\n"
OMSK = '{"city":"Omsk"}'
TEXT = Reply(["При", "вет 👋"], reasoning="Hm.", usage=(9, 4))
CALLS = Reply("Look", calls=[Call("weather", {"city": 'O}"\\'}), Call("weather")], usage=(9, 4))
HARMLESS = [
    *(
        b"data: : keepalive\n\n",
        b": ping\n\n",
        b"data:\n\n",
        b"data: null\n\n",
        b"data: {}\n\n",
        b"\n",
        b"data: PING\n\n",
    ),
    *(b"event: ping\ndata: 12:00\n\n", b'data: {"type":"ping"}\n\n', b'data: {"choices":[],"cost":"0"}\n\n'),
]


def frames_of(route, reply):
    return route_named(route).frames(reply, {"input": "Hi", "tools": [WEATHER]})


def read(route, chunks, content_type="text/event-stream", **body):
    return replay(route_named(route).selection, chunks, content_type, tools=[WEATHER], **body)


def result(answer):
    items = [(item["type"], item.get("arguments"), item.get("summary")) for item in answer.output]
    return answer.status, answer.text, items, answer.response["usage"]


def cut_at_random(frames, chance):
    body = b"".join(frames)
    edges = sorted({0, len(body), *(chance.randint(0, len(body)) for _ in range(chance.choice([0, 5, 150])))})
    return [body[start:end] for start, end in itertools.pairwise(edges)]


def chat(*chunks):
    return [chunk if isinstance(chunk, bytes) else f"data: {json.dumps(chunk)}\n\n".encode() for chunk in chunks]


def choice(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


def arguments(text, **fields):
    name = fields.pop("name", None)
    return choice(tool_calls=[{"index": 0, **fields, "function": {"name": name, "arguments": text}}])


@bridge_routes
@pytest.mark.parametrize("reply", [TEXT, CALLS], ids=["text", "calls"])
def test_harmless_frames_and_any_cutting_never_change_the_result(route, reply):
    frames = frames_of(route, reply)
    expected = result(read(route, frames))
    assert expected[:2] == ("completed", "".join(reply.pieces))
    for seed in range(15):
        chance = random.Random(seed)
        odd = [*frames, *[DONE] * chance.randint(0, 2)]
        for _ in range(chance.randint(1, 10)):
            odd.insert(chance.randint(0, len(odd)), chance.choice(HARMLESS))
        label = chance.choice(["text/event-stream", "application/json", "text/plain", ""])
        assert result(read(route, cut_at_random(odd, chance), label)) == expected, seed


@bridge_routes
@pytest.mark.parametrize("reply", [TEXT, CALLS], ids=["text", "calls"])
def test_a_stream_that_stops_before_any_sign_of_its_end_is_never_completed(route, reply):
    frames = frames_of(route, reply)
    signs = (b'"finish_reason":"', b'"stop_reason":"', b'"finishReason"', b"response.completed")
    last = next(at for at, frame in enumerate(frames) if any(sign in frame for sign in signs))
    for seed in range(20):
        chance = random.Random(seed)
        count = last if seed < 3 else chance.randint(0, last)
        partial = frames[count].rstrip()[: chance.choice([0, -1, chance.randrange(len(frames[count].rstrip()))])]
        answer = read(route, cut_at_random([*frames[:count], chance.choice(HARMLESS), partial], chance))
        assert (answer.status, answer.error["code"]) == ("failed", "provider_protocol_error"), seed
        assert "function_call" not in [item["type"] for item in answer.done]


@bridge_routes
def test_text_after_done_fails(route):
    frames = frames_of(route, Reply(["stray", "text"]))
    stray = next(frame for frame in frames if b"stray" in frame)
    assert read(route, [*frames, DONE, stray]).error["code"] == "provider_protocol_error"


@pytest.mark.parametrize("route", ["openai-chat", "anthropic"])
def test_endless_frames_after_the_end_do_not_delay_the_reply_for_ever(lab, route, monkeypatch):
    monkeypatch.setattr("gateway.handlers.stream.END_OF_BODY_WAIT", 0.05)
    sim, gateway = lab.site(route)
    # Each write ends in the middle of a frame.
    endless = Fault.edited(lambda frames: itertools.chain(frames, ["data: {"], itertools.repeat('"a":1}\n\ndata: {')))
    sim.script(Reply("Whole", fault=endless, pace=0.001))
    answer = gateway.stream()
    assert (answer.status, answer.text) == ("completed", "Whole")


@pytest.mark.parametrize("route", ["openai-chat", "anthropic", "gemini"])
@pytest.mark.parametrize(
    ("name", "status", "reason"),
    [
        *(("end", "completed", None), ("Stop", "completed", None), ("COMPLETE", "completed", None)),
        *(("MAX_TOKENS", "incomplete", "max_output_tokens"), ("length", "incomplete", "max_output_tokens")),
        *(("sensitive", "incomplete", "content_filter"), ("SAFETY", "incomplete", "content_filter")),
        *(("abort", "failed", None), ("OTHER", "failed", None)),
    ],
)
def test_a_finish_reason_keeps_its_meaning_in_any_vendors_spelling(route, name, status, reason):
    answer = read(route, frames_of(route, Reply("Hello", raw_finish=name)))
    assert (answer.status, (answer.response["incomplete_details"] or {}).get("reason")) == (status, reason)


USAGE = {"choices": [], "usage": {"prompt_tokens": 5, "completion_tokens": 20}}
HELLO, CALL = choice(content="Hello"), arguments(OMSK, id="a", name="weather")


@pytest.mark.parametrize(
    ("chunks", "limit", "status"),
    [
        ([HELLO, USAGE], 21, "completed"),
        ([HELLO, DONE], 21, "completed"),
        ([choice("null", content="Hello"), choice("stop")], 21, "completed"),
        ([HELLO, choice("stop"), DONE, choice("stop"), USAGE], 21, "completed"),
        ([HELLO, USAGE], 20, "incomplete"),
        ([USAGE, HELLO], 21, "failed"),
        ([HELLO | {"usage": USAGE["usage"]}], 21, "failed"),
        ([DONE], 21, "failed"),
        ([CALL, USAGE, DONE], 21, "failed"),
        ([HELLO, choice("stop"), arguments('{"ci', id="a", name="weather")], 21, "failed"),
        ([HELLO, choice("stop"), DONE, choice("length")], 21, "failed"),
        ([HELLO, b'data: : keepalive\ndata: {"lost":1}\n\n', choice("stop")], 21, "failed"),
    ],
)
def test_the_signs_of_the_end_of_a_chat_stream(chunks, limit, status):
    assert read("openai-chat", chat(*chunks), max_output_tokens=limit).status == status


@bridge_routes
@pytest.mark.parametrize(
    ("pieces", "text"),
    [(["a\udcafb"], "a\ufffdb"), (["a\ud83d", "b"], "a\ufffdb"), (["\\ud83d", "a\ud83d"], "\\ud83da\ufffd")],
    ids=["second half", "first half", "backslash"],
)
def test_half_of_a_character_is_replaced(route, pieces, text):
    answer = read(route, frames_of(route, Reply(pieces)))
    assert (answer.status, answer.text) == ("completed", text)


@bridge_routes
def test_a_pair_that_is_cut_between_two_frames_is_joined(route):
    assert read(route, frames_of(route, Reply(["a\ud83d", "\udc4db"]))).text == "a👍b"


@bridge_routes
def test_bytes_that_are_not_utf8_are_replaced(route):
    assert (
        read(route, [frame.replace(b"a#b", b"a\xd0b") for frame in frames_of(route, Reply("a#b"))]).text == "a\ufffdb"
    )


@bridge_routes
@pytest.mark.parametrize("count", [b"-3", b"1.5", b'"many"', b"1e999", b"9" * 30, b"[]"])
def test_an_impossible_count_is_unknown_and_the_answer_stands(route, count):
    frames = [frame.replace(b":7777", b":" + count) for frame in frames_of(route, Reply("Hello", usage=(9, 7777)))]
    answer = read(route, frames)
    assert (answer.status, answer.text, answer.response["usage"]) == ("completed", "Hello", None)


@pytest.mark.clause("S2")
@pytest.mark.parametrize(
    ("counts", "output"),
    [
        ({"completion_tokens": 10, "total_tokens": 410, "completion_tokens_details": {"reasoning_tokens": 300}}, 310),
        ({"completion_tokens": 310, "total_tokens": 410, "completion_tokens_details": {"reasoning_tokens": 300}}, 310),
        ({"completion_tokens": 10, "completion_tokens_details": {"reasoning_tokens": 300}}, 310),
        ({"completion_tokens": 10.0, "total_tokens": -1, "prompt_tokens_details": {"cached_tokens": -1}}, 10),
    ],
)
def test_the_output_count_includes_reasoning_once_and_survives_an_impossible_detail(counts, output):
    usage = read("openai-chat", chat(HELLO, {"usage": {"prompt_tokens": 100, **counts}})).response["usage"]
    assert (usage["output_tokens"], usage["total_tokens"]) == (output, 100 + output)


@pytest.mark.parametrize("route", ["openai-chat", "openai-responses", "anthropic"])
@pytest.mark.parametrize("sent", ["{}" + OMSK, OMSK * 2, OMSK + '{"city": "Omsk"}', OMSK + "{}"])
def test_repeated_arguments_give_one_copy(route, sent):
    [call] = read(route, frames_of(route, Reply(calls=[Call("weather", sent)]))).done
    assert call["arguments"] == OMSK


@pytest.mark.parametrize("first", ["{}", OMSK])
def test_a_call_that_is_sent_again_with_its_id_is_one_call(first):
    [call] = read("openai-chat", chat(arguments(first, id="a", name="weather"), CALL, choice("tool_calls"))).done
    assert call["arguments"] == OMSK


def filtered(text, size):
    repeats = RepeatedArgumentsFilter(lambda rule: None)
    fragments = [ArgumentsDelta(0, text[at : at + size]) for at in range(0, len(text), size)]
    return "".join(delta.fragment for delta in [*repeats([CallStart(0, "a", "f"), *fragments]), *repeats.flush()][1:])


@given(st.text('{}"\\ a', max_size=10), st.integers(1, 30))
def test_only_an_exact_repeat_is_dropped_from_arguments(value, size):
    one, other = json.dumps({"a": {"b": value}, "c": {}}), json.dumps({"a": value})
    assert filtered(one * 2, size) == one
    for unchanged in (one, one + other, one + one[:-1], one + "x", "{}", value.replace("{", "")):
        assert filtered(unchanged, size) == unchanged


@bridge_routes
def test_a_web_page_is_named_as_one(route):
    message = read(route, [b"\r\n", b"<!DOCTYPE html><html>Sign in</html>"], "text/html").error["message"]
    assert "proxy" in message
    assert "Try again" not in message


@pytest.mark.parametrize("route", ["gigachat-v1", "gigachat-v2"])
def test_gigachat_tolerates_no_oddity(route):
    frames = frames_of(route, Reply("Hello"))
    for answer in (
        read(route, [HARMLESS[0], *frames]),
        read(route, frames, "application/json"),
        read(route, frames_of(route, Reply("Hello", raw_finish="STOP"))),
    ):
        assert answer.status == "failed"

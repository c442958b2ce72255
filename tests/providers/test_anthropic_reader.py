"""The Anthropic reader, tested with recorded and synthetic replies."""

import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core import delta as d
from gateway.providers.anthropic.state import unpack_state
from gateway.providers.normalize.prompt_fallbacks import CodeFenceStripper
from tests.harness.samples import shared_files
from tests.providers.native_replies import events, fold, frames_of, reader_for, recorded_error, replayed, responses

PELICAN = ("pelican_name_generator", {})
BERLIN = ("weather", {"latitude": "52.5200", "longitude": "13.4050"})
# For each exchange: the calls, and the input, output, cached, written and reasoning tokens.
RECORDED = {
    "adaptive_thinking": [([], (34, 44, 0, 0))],
    "cache_read_usage": [([], (28 + 1425, 13, 1425, 0, 7))],
    "code_execution": [([], (4714, 304, 0, 0))],
    "image_input": [([], (83, 9, 0, 0))],
    "max_tokens_with_thinking": [([], (61, 1025, 0, 0, 25))],
    "parallel_tools_no_arguments": [([PELICAN, PELICAN], (542, 62, 0, 0)), ([], (678, 82, 0, 0))],
    "redacted_thinking": [([], (92, 189, 0, 0))],
    "structured_output": [([], (230, 94, 0, 0))],
    "text": [([], (10, 4, 0, 0))],
    "thinking_signature_tool_followup": [([("fixed_version", {})], (598, 92, 0, 0, 53)), ([], (707, 89, 0, 0, 0))],
    "tool_then_answer": [([BERLIN], (633, 75, 0, 0)), ([], (748, 49, 0, 0))],
    "web_search_citations": [([], (10423, 341, 0, 0))],
}


def deltas_in(response, field, index=None):
    frames = [frame for frame in frames_of(response) if index in (None, frame.get("index"))]
    return [frame["delta"][field] for frame in frames if field in frame.get("delta", ())]


def whole(*content, stop_reason="end_turn", **fields):
    body = json.dumps({"type": "message", "content": content, "stop_reason": stop_reason, **fields})
    return fold(reader_for("anthropic"), body.encode(), "application/json")


def use(id, name, **arguments):
    return {"type": "server_tool_use", "id": f"srvtoolu_{id}", "name": name, "input": arguments}


def result(id, name, content):
    return {"type": f"{name}_tool_result", "tool_use_id": f"srvtoolu_{id}", "content": content}


@pytest.mark.pitfall(23, 24)
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("file", shared_files("recordings/anthropic/[!e]*.json"))
def test_a_recording_gives_the_same_text_calls_and_usage_for_any_chunking(file, seed):
    for response, (calls, usage) in zip(responses("anthropic", file.stem), RECORDED[file.stem], strict=True):
        reply = replayed("anthropic", response, seed)
        assert reply.text == "".join(deltas_in(response, "text"))
        assert reply.thought == "".join(deltas_in(response, "thinking"))
        assert (reply.calls, reply.usage) == (calls, d.Usage(*usage))
        assert reply.end == ("length" if file.stem.startswith("max_tokens") else "stop")
        thoughts = [kept["thought"] for kept in reply.kept if "signature" in kept.get("thought", ())]
        assert thoughts == [
            {"type": "thinking", "thinking": reply.thought, "signature": signature}
            for signature in deltas_in(response, "signature")
        ]
        assert all(unpack_state(keep.state.payload) for keep in reply.of(d.StateDelta))


def test_recorded_redacted_thinking_is_kept_block_by_block():
    [response] = responses("anthropic", "redacted_thinking")
    blocks = [frame["content_block"] for frame in frames_of(response) if "content_block" in frame]
    assert [kept["thought"] for kept in replayed("anthropic", response).kept] == blocks[:2]


def test_a_recorded_citation_spans_its_block():
    [response] = responses("anthropic", "web_search_citations")
    reply = replayed("anthropic", response, seed=2)
    cited = [frame for frame in frames_of(response) if "citation" in frame.get("delta", ())]
    assert len(reply.cited) == 5
    assert reply.cited == [
        ("".join(deltas_in(response, "text", frame["index"])), frame["delta"]["citation"]["url"]) for frame in cited
    ]
    [step] = reply.of(d.HostedToolEnd)
    assert step.queries == ("San Francisco weather today",)
    assert {url for _, url in reply.cited} <= set(step.sources)


def test_recorded_code_execution_is_a_hosted_run_and_not_a_function_call():
    reply = replayed("anthropic", responses("anthropic", "code_execution")[0])
    assert reply.of(d.HostedToolStart) == [d.HostedToolStart("code_interpreter")]
    assert reply.of(d.HostedToolEnd) == [
        d.HostedToolEnd(code='echo "65465-6544 * 65464-6+1.02255" | bc -l', logs="-428330955.97745\n")
    ]


@pytest.mark.pitfall(27)
def test_recorded_errors_are_recognised():
    assert recorded_error("anthropic", "error_context_overflow").code == "context_length_exceeded"
    assert "reasoning_levels" in recorded_error("anthropic", "error_unsupported_effort").message


@pytest.mark.pitfall(29)
@pytest.mark.parametrize(
    ("reason", "end"),
    [
        ("stop_sequence", "stop"),
        ("max_tokens", "length"),
        ("model_context_window_exceeded", "length"),
        ("refusal", "content_filter"),
        ("schema_enforcement_failed", "provider_failure"),
        ("unheard_of", "provider_failure"),
        (None, "provider_protocol_error"),
    ],
)
def test_each_stop_reason_maps_to_a_finish_reason_or_error(reason, end):
    assert whole(stop_reason=reason).end == end


def test_a_non_streaming_body_is_read_like_a_stream():
    reply = whole(
        {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"},
        {"type": "text", "text": "Ёж 🦔 "},
        {"type": "text", "text": "спит", "citations": [{"url": "https://a.example", "title": None}]},
        {"type": "unheard_of"},
        {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": {"city": "Omsk"}},
        usage={"input_tokens": 5, "cache_creation_input_tokens": 7, "output_tokens": 3},
    )
    assert (reply.thought, reply.cited) == ("Hm.", [("спит", "https://a.example")])
    assert (reply.calls, reply.usage) == ([("weather", {"city": "Omsk"})], d.Usage(12, 3, None, 7))


def test_parallel_hosted_runs_end_in_the_order_they_started():
    blocks = [
        use("a", "web_fetch", url="https://a.example"),
        use("b", "web_search", query="q"),
        result("b", "web_search", {"type": "web_search_tool_result_error", "error_code": "unavailable"}),
        result("a", "web_fetch", {"type": "web_fetch_result", "url": "https://a.example/", "content": {}}),
    ]
    reply = whole(*blocks)
    assert reply.of(d.HostedToolEnd) == [
        d.HostedToolEnd(sources=("https://a.example/",)),
        d.HostedToolEnd(ok=False, queries=("q",)),
    ]
    assert reply.kept == [{"steps": blocks, "opens": True}]


def test_a_hosted_run_without_a_result_fails_and_is_not_saved():
    reply = whole(use("a", "web_search", query="q"), stop_reason="max_tokens")
    assert (reply.of(d.HostedToolEnd), reply.kept) == ([d.HostedToolEnd(ok=False, queries=("q",))], [])


def test_a_hosted_run_split_by_a_pause_ends_in_the_continuation():
    reader = reader_for("anthropic", {"max_tokens": 100})
    call, found = use("a", "web_search", query="q"), result("a", "web_search", [{"url": "https://a.example"}])
    first = {"content": [call], "stop_reason": "pause_turn"}
    assert fold(reader, json.dumps(first).encode(), "application/json").deltas == [d.HostedToolStart("web_search")]
    assert reader.continuation().body["messages"][-1]["content"][0].id == "srvtoolu_a"
    reply = fold(reader, json.dumps({"content": [found], "stop_reason": "end_turn"}).encode(), "application/json")
    assert (reply.kept[0]["steps"], reply.end, reader.continuation()) == ([call, found], "stop", None)


@pytest.mark.clause("S9")
@pytest.mark.parametrize(
    "frame",
    [
        {"type": "content_block_delta", "index": 3, "delta": {"type": "text_delta", "text": "x"}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "id": "a", "name": "f"}},
    ],
)
def test_a_block_without_a_start_or_stop_event_fails_the_reply(frame):
    ending = {"type": "message_delta", "delta": {"stop_reason": "tool_use"}}
    assert fold(reader_for("anthropic"), events(frame, ending)).end == "provider_protocol_error"


@pytest.mark.pitfall(26)
def test_an_error_in_mid_stream_keeps_its_cause():
    error = {"type": "error", "error": {"type": "rate_limit_error", "message": "secret: lower max_tokens"}}
    [failure] = fold(reader_for("anthropic"), events({"type": "unheard_of"}, error)).deltas
    assert failure.error.status == 429
    assert "secret" not in failure.error.message


@given(st.sampled_from(["{}", "```json\n{}\n```", "\n```\r\n{}\r\n```\n"]), st.sets(st.integers(0, 40)))
def test_a_code_fence_is_removed_for_any_chunking(frame, cuts):
    answer = '{"a": "``` x"\n}'
    text, fence_stripper = frame.replace("{}", answer), CodeFenceStripper([])
    edges = [0, *sorted(cuts), None]
    assert "".join(fence_stripper(text[a:b]) for a, b in pairwise(edges)) == answer

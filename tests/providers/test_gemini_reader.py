"""The Gemini reader, tested with recorded and synthetic replies."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core import delta as d
from tests.harness.samples import shared_files
from tests.providers.native_replies import events, fold, frames_of, reader_for, recorded_error, replayed, responses

PELICAN = ("pelican_name_generator", {})
# For each exchange: the calls, and the input, output and reasoning tokens.
RECORDED = {
    "code_execution_two_finish_reasons": [([], (91 + 898, 159 + 265, 265))],
    "foreign_history_dummy_signature": [
        ([("final_result", {"city": "Mexico City", "country": "Mexico"})], (107, 23 + 123, 123))
    ],
    "image_in_tool_result": [([("render_reference_image", {})], (90, 12 + 58, 58)), ([], (1278, 9 + 37, 37))],
    "max_tokens": [([], (15, 24, 0))],
    "parallel_tools_no_arguments": [([("lookup_harbor_label", {}), ("lookup_orchard_label", {})], (170, 26, 0))],
    "safety_block": [([], (14, 0, 0))],
    "signature_tool_followup": [([("get_country", {})], (29, 10 + 202, 202)), ([], (257, 8, 0))],
    "structured_output_with_tool": [([("get_user_country", {})], (29, 12 + 69, 69)), ([], (128, 21 + 30, 30))],
    "text": [([], (13, 8, 0))],
    "thoughts_then_text": [([], (44, 608 + 902, 902))],
    "thoughts_tools_json_array_framing": [([PELICAN], (32, 12 + 42, 42)), ([PELICAN], (105, 13, 0)), ([], (137, 6, 0))],
    "web_search_grounding": [([], (17 + 102, 241 + 412, 412))],
}
ENDS = {"max_tokens": "length", "safety_block": "content_filter"}


def chunk(*parts, usage=None, **fields):
    return {"candidates": [{"content": {"parts": parts}, **fields}], "usageMetadata": usage}


def read(*chunks, reader=None):
    return fold(reader or reader_for("gemini"), events(*chunks))


@pytest.mark.pitfall(21, 23, 24)
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("file", shared_files("recordings/gemini/[!e]*.json"))
def test_a_recording_gives_the_same_text_calls_and_usage_for_any_chunking(file, seed):
    for response, (calls, usage) in zip(responses("gemini", file.stem), RECORDED[file.stem], strict=True):
        reply, frames = replayed("gemini", response, seed), frames_of(response)
        parts = [part for frame in frames for part in frame["candidates"][0]["content"].get("parts", ())]
        assert reply.text == "".join(part.get("text", "") for part in parts if not part.get("thought"))
        assert reply.thought == "".join(part["text"] for part in parts if part.get("thought"))
        assert (reply.calls, reply.end) == (calls, ENDS.get(file.stem, "stop"))
        assert len({call.id for call in reply.of(d.CallStart)}) == len(calls)
        assert (reply.usage.input, reply.usage.output, reply.usage.reasoning) == usage
        assert reply.usage.input + reply.usage.output == frames[-1]["usageMetadata"]["totalTokenCount"]
        signatures = [part["thoughtSignature"] for part in parts if "thoughtSignature" in part]
        assert [kept["signature"] for kept in reply.kept if "signature" in kept] == signatures


def test_recorded_grounding_cites_the_text_that_it_quotes():
    [response] = responses("gemini", "web_search_grounding")
    grounding = frames_of(response)[-1]["candidates"][0]["groundingMetadata"]
    reply = replayed("gemini", response)
    assert reply.cited == [
        (support["segment"]["text"], grounding["groundingChunks"][index]["web"]["uri"])
        for support in grounding["groundingSupports"]
        for index in support["groundingChunkIndices"]
    ]
    assert [step.queries for step in reply.of(d.HostedToolEnd)] == [("weather in San Francisco today",)]


@pytest.mark.clause("S9")
def test_stop_during_recorded_code_execution_does_not_finish_the_reply():
    [response] = responses("gemini", "code_execution_two_finish_reasons")
    assert [step.logs for step in replayed("gemini", response).of(d.HostedToolEnd)] == ["121932631112635269\n", "63\n"]
    frames = frames_of(response)
    assert {read(*frames[:count]).end for count in range(len(frames))} == {"provider_protocol_error"}


@pytest.mark.pitfall(28)
def test_recorded_errors_are_recognised():
    limited = recorded_error("gemini", "error_429_retry_info")
    assert (limited.status, limited.headers()) == (429, {"retry-after": "48"})
    assert recorded_error("gemini", "error_bad_key_is_400").code == "credential_unavailable"


@given(*[st.text("aя😀€ ", min_size=least) for least in (0, 1, 0)])
def test_offsets_in_bytes_become_offsets_in_characters(before, cited, after):
    segment = {"startIndex": len(before.encode()), "endIndex": len((before + cited).encode())}
    grounding = {
        "groundingChunks": [{"web": {"uri": "https://a.example"}}],
        "groundingSupports": [{"segment": segment, "groundingChunkIndices": [0, 7, -1]}],
    }
    last = chunk({"text": cited + after}, finishReason="STOP", groundingMetadata=grounding)
    [citation] = read(chunk({"text": "ё", "thought": True}, {"text": before}), last).of(d.Citation)
    assert (citation.start, citation.end) == (len(before), len(before + cited))


@pytest.mark.pitfall(29)
@pytest.mark.parametrize(
    ("reasons", "end"),
    [
        ("SAFETY RECITATION PROHIBITED_CONTENT BLOCKLIST SPII IMAGE_SAFETY", "content_filter"),
        ("MALFORMED_FUNCTION_CALL UNEXPECTED_TOOL_CALL MISSING_THOUGHT_SIGNATURE", "provider_failure"),
        ("MALFORMED_RESPONSE NO_IMAGE OTHER UNHEARD_OF", "provider_failure"),
        ("MAX_TOKENS CONTINUATION", "length"),
    ],
)
def test_each_finish_reason_maps_to_a_finish_reason_or_error(reasons, end):
    assert {read(chunk(finishReason=reason)).end for reason in reasons.split()} == {end}


def test_a_blocked_prompt_is_filtered():
    assert read({"promptFeedback": {"blockReason": "OTHER"}}).end == "content_filter"


def test_a_continuation_is_resumed_with_its_token():
    reader, usage = reader_for("gemini", {"generationConfig": {}}), {"promptTokenCount": 5, "candidatesTokenCount": 2}
    first = read(
        chunk({"text": "a"}, finishReason="CONTINUATION", continuationToken="dG9r", usage=usage), reader=reader
    )
    assert (first.deltas, reader.continuation().body["continuationToken"]) == ([d.TextDelta("a")], "dG9r")
    second = read(chunk({"text": "b"}, finishReason="STOP", usage=usage), reader=reader)
    assert (second.end, second.usage.input, second.usage.output) == ("stop", 10, 4)


def test_a_signature_in_mid_text_does_not_split_the_message():
    reply = read(chunk({"text": "a", "thoughtSignature": "c2ln"}), chunk({"text": "b"}, finishReason="STOP"))
    assert [type(delta) for delta in reply.deltas] == [d.TextDelta, d.StateDelta, d.Finish]


def test_calls_with_the_same_id_get_unique_ids():
    call = {"functionCall": {"id": "same", "name": "f", "args": None}}
    reply = read(chunk(call, call, finishReason="STOP"))
    assert reply.calls == [("f", {})] * 2
    assert len({start.id for start in reply.of(d.CallStart)}) == 2


def test_fetched_urls_become_hosted_runs():
    pages = [
        {"retrievedUrl": f"https://{status}.example", "urlRetrievalStatus": f"URL_RETRIEVAL_STATUS_{status}"}
        for status in ("SUCCESS", "PAYWALL")
    ]
    reply = read(chunk({"text": "a"}, finishReason="STOP", urlContextMetadata={"urlMetadata": pages}))
    assert reply.of(d.HostedToolStart) == [d.HostedToolStart("url_content_extraction")] * 2
    assert [step.ok for step in reply.of(d.HostedToolEnd)] == [True, False]

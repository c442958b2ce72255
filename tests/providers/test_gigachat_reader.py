"""GigaChat's recorded replies, and streams made by hand, through the reader and the writer."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.harness.offline import cut, plan_for, replay, selection_for
from tests.harness.samples import APPLY_PATCH, TOOL_SEARCH, WEATHER, outputs_for, read_shared, user

clause, pitfall = pytest.mark.clause, pytest.mark.pitfall

SEARCH = [{"type": "web_search"}]
TOOLS = [WEATHER, APPLY_PATCH, TOOL_SEARCH, *SEARCH, {"type": "image_generation"}]
SELECTIONS = {mode: selection_for("gigachat", "GigaChat-3-Ultra", api_mode=mode) for mode in ("v1", "v2")}


def recorded(name, position=0, size=7, **body):
    reply = read_shared(f"recordings/gigachat/{name}.json")["exchanges"][position]["response"]
    return replay(SELECTIONS[name[:2]], cut(reply["body"].encode(), size), reply["content_type"], **body)


def usage_of(answer):
    usage = answer.response["usage"]
    return usage["input_tokens"], usage["input_tokens_details"]["cached_tokens"], usage["output_tokens"]


def citations_of(answer):
    return [
        (note["url"].split("/")[2], part["text"][note["start_index"] : note["end_index"]])
        for message in answer.items("message")
        for part in message["content"]
        for note in part["annotations"]
    ]


@clause("S2")
@pytest.mark.parametrize("size", [1, 13, 10_000])
@pytest.mark.parametrize(
    ("name", "position", "end_of_text", "usage"),
    [
        ("v1_chat", 0, "Hello.", (19, 2, 3)),
        ("v1_chat_stream", 0, "число — двойку.\n- Заканчиваем счётом числом три.", (19, 2, 42)),
        ("v1_json_schema", 0, '"answer": "ok",\n    "n": 3\n}', (24, 0, 21)),
        ("v1_json_schema_titles", 0, '"n": 3\n}', (24, 0, 21)),
        ("v2_chat", 0, "Hello", (19, 0, 2)),
        ("v2_chat_stream", 0, "1, 2, 3", (19, 0, 8)),
        ("v2_json_schema", 0, '"n": 3\n}', (24, 0, 21)),
        ("v2_public_chat", 0, "Да", (19, 0, 2)),
        ("v2_public_chat_stream", 0, "Да", (19, 0, 2)),
    ],
)
def test_recorded_text(name, position, end_of_text, usage, size):
    answer = recorded(name, position, size)
    assert (answer.status, usage_of(answer)) == ("completed", usage)
    assert answer.text.endswith(end_of_text)


@pytest.mark.parametrize(
    ("name", "position"), [("v2_function_roundtrip", 1), ("v2_regex", 0), *(("v2_hosted_tools", n) for n in range(4))]
)
def test_recorded_plain_replies_keep_all_their_text(name, position):
    body = json.loads(read_shared(f"recordings/gigachat/{name}.json")["exchanges"][position]["response"]["body"])
    text = "".join(part.get("text", "") for message in body["messages"] for part in message["content"])
    assert recorded(name, position).text == text != ""


@clause("G5", "G7")
@pytest.mark.parametrize(
    ("name", "called", "arguments", "state_id"),
    [
        ("v2_function_roundtrip", "get_order_status", '{"order_id":"A-1024"}', "019e8373-dc9a-7883-af60-ebb20b79e1e1"),
        ("v2_public_function_call", "getWeather", '{"city":"Москва"}', "01a0d344-7edd-73ff-8a9a-241b10097774"),
    ],
)
def test_recorded_calls_go_back_with_their_state(name, called, arguments, state_id):
    (made,) = recorded(name).output
    assert (made["name"], made["arguments"]) == (called, arguments)
    plan = plan_for(SELECTIONS["v2"], input=[user("Hi"), made, *outputs_for([made])])
    assert plan.upstream_request.body["messages"][1]["tool_state_id"] == state_id


@pytest.mark.parametrize("size", [1, 10_000])
def test_a_recorded_search_gives_its_sources_and_citations(size):
    streamed = recorded("v2_public_web_search_stream", size=size, tools=SEARCH)
    passage = "Сегодня, 24 сентября 2026 года, курс доллара к рублю составляет **84,3969 рубля**"
    assert (streamed.text, usage_of(streamed)) == (f"{passage}.", (7749, 4071, 91))
    assert citations_of(streamed) == [
        (host, passage) for host in ("cbr.ru", "www.vbr.ru", "myfin.by", "www.finmarket.ru")
    ]
    assert (streamed.output[0]["status"], len(streamed.output[0]["action"]["sources"])) == ("completed", 5)

    plain = recorded("v2_public_web_search", size=size, tools=SEARCH)
    assert plain.text.endswith("84,3969 рубля.**")
    assert citations_of(plain) == [("www.banki.ru", plain.text), ("eadaily.com", plain.text)]


def test_each_recorded_marker_cites_the_sentence_before_it():
    answer = recorded("v2_hosted_tools", tools=SEARCH)
    assert "sources=" not in answer.text
    assert citations_of(answer)[0][1] == "This is particularly notable on AArch64 macOS and x86-64 Linux systems"


def test_a_recorded_image_generation_is_a_hosted_tool_run():
    answer = recorded("v2_hosted_tools", 3, tools=[{"type": "image_generation"}])
    assert [(item["type"], item["status"]) for item in answer.output[:2]] == [
        ("image_generation_call", "completed"),
        ("message", "completed"),
    ]


def v1(*deltas, finish="stop", end="data: [DONE]\n\n"):
    frames = [{"choices": [{"delta": delta}]} for delta in deltas] + [{"choices": [{"finish_reason": finish}]}]
    return ("".join(f"data: {json.dumps(frame, ensure_ascii=False)}\n\n" for frame in frames) + end).encode()


def v2(*parts, finish="stop", end=""):
    frames = [("delta", {"messages": [{"role": "assistant", "content": [part]}]}) for part in parts]
    frames.append(("done", {"finish_reason": finish, "usage": {"input_tokens": 1, "output_tokens": 2}}))
    return (
        "".join(f"event: response.message.{name}\ndata: {json.dumps(data)}\n\n" for name, data in frames) + end
    ).encode()


def read(mode, stream, **body):
    return replay(SELECTIONS[mode], [stream], **body)


@pitfall(29)
@pytest.mark.parametrize(
    ("finish", "status", "detail"),
    [
        ("stop", "completed", None),
        ("length", "incomplete", "max_output_tokens"),
        *(
            (word, "incomplete", "content_filter")
            for word in ("blacklist", "request_blacklist", "request_whitelist", "request_filter", "response_blacklist")
        ),
        *(
            (word, "failed", "provider_failure")
            for word in ("error", "function_call_error", "function_call", "novelty")
        ),
        (None, "failed", "provider_protocol_error"),
    ],
)
def test_every_finish_reason(mode, finish, status, detail):
    answer = read(mode, v1({"content": "So"}, finish=finish) if mode == "v1" else v2({"text": "So"}, finish=finish))
    told = answer.response["error"] or answer.response["incomplete_details"] or {}
    assert (answer.status, told.get("code") or told.get("reason")) == (status, detail)


@clause("S9")
@pitfall(26)
@pytest.mark.parametrize(
    ("mode", "stream", "status"),
    [
        ("v1", v1({"content": "So"}, end=""), "completed"),
        ("v1", v1({"content": "So"}, end="data: [DONE]"), "completed"),
        (
            "v1",
            v1({"content": "So"}, end='data: {"choices":[{"finish_reason":"stop"}]}\n\ndata: [DONE]\n\n'),
            "completed",
        ),
        ("v2", v2({"text": "So"}, end="data: [DONE]\n\n: bye\n\n"), "completed"),
        ("v1", v1({"content": "So"}, end="data: [DO"), "failed"),
        ("v1", v1({"content": "So"}, end='data: {"choices":[{"delta":{"content":"more"}}]}\n\n'), "failed"),
        ("v1", b'data: {"novelty": 1}\n\n' + v1({"content": "So"}), "failed"),
        ("v1", b"<html>Bad gateway</html>", "failed"),
        ("v2", b"", "failed"),
    ],
    ids=range(9),
)
def test_how_a_stream_may_end(mode, stream, status):
    assert read(mode, stream).status == status


@pitfall(27)
def test_an_overflow_in_mid_stream_keeps_its_code(mode):
    stream = b'data: {"status": 422, "message": "CONTEXT_TOO_LONG: context too long"}\n\n'
    assert read(mode, stream).error["code"] == "context_length_exceeded"


def test_the_progress_of_a_built_in_function_is_not_answer_text():
    assert read("v1", v1({"role": "function_in_progress", "content": "00:09"}, {"content": "So"})).text == "So"


@pytest.mark.parametrize(("arguments", "text"), [('{"a": 1}', '{"a": 1}'), (None, "{}"), ({"a": [1.5]}, '{"a":[1.5]}')])
def test_arguments_may_be_an_object_a_string_or_nothing(arguments, text):
    assert read("v1", v1({"function_call": {"name": "f", "arguments": arguments}})).output[0]["arguments"] == text


@pitfall(14)
@pytest.mark.parametrize(
    ("arguments", "text"), [({"patch": "P"}, "P"), ({"input": "P", "why": "x"}, "P"), ({"input": 1}, '{"input":1}')]
)
def test_a_patch_is_found_under_a_wrong_key(arguments, text):
    stream = v1({"function_call": {"name": "apply_patch", "arguments": arguments}})
    assert read("v1", stream, tools=TOOLS).output[0]["input"] == text


@pytest.mark.parametrize(
    ("text", "thought", "answer"),
    [
        ("<think>a < b</think>So", "a < b", "So"),
        ("<thi", "", "<thi"),
        ("Use <think>", "", "Use <think>"),
        ("<think>a</", "a", "<think>a</"),
    ],
)
def test_reasoning_that_leaked_into_the_text_is_taken_out(text, thought, answer):
    result = read("v1", v1(*({"content": letter} for letter in text)))
    assert "".join(item["summary"][0]["text"] for item in result.items("reasoning")) == thought
    assert result.text == answer


@pytest.mark.parametrize("size", [1, 4, 99])
def test_markers_are_found_across_frames_and_offsets_count_characters(size):
    text = "👋 Раз. Два 🌍 [sources=[2, 9]]. Три[sources=[1]] a [sources=[x]] [sour"
    sources = {"inline_data": {"sources": {number: {"url": f"https://{number}.invalid/"} for number in "12"}}}
    answer = read("v2", v2(sources, *({"text": piece} for piece in cut(text, size))), tools=SEARCH)
    assert answer.text == "👋 Раз. Два 🌍. Три a [sources=[x]] [sour"
    assert citations_of(answer) == [("2.invalid", "Два 🌍"), ("1.invalid", "Три")]


def test_without_a_hosted_tool_a_marker_is_the_models_own_text():
    text = 'See [sources=[1]] and <img src="a1" fuse="true"/>'
    assert read("v1", v1({"content": text})).text == read("v2", v2({"text": text}), tools=SEARCH).text == text


CALLS = st.builds(
    lambda name, arguments: {"function_call": {"name": name, "arguments": arguments}},
    st.sampled_from(["weather", "apply_patch", "tool_search", "made up!", ""]),
    st.sampled_from([{}, {"input": "x"}, "", "{", [1], None]),
)
PIECES = st.sampled_from(["a", " ", "<think>", "</think>", " [sources=[1]]", '<img src="f"/>', "ё"])
V1_DELTAS = CALLS | st.fixed_dictionaries(
    {}, optional={"content": PIECES, "reasoning_content": PIECES, "functions_state_id": PIECES}
)
V2_PARTS = CALLS | st.fixed_dictionaries(
    {},
    optional={
        "text": PIECES,
        "tool_execution": st.fixed_dictionaries(
            {"name": st.sampled_from(["web_search", "image_generate", "x"])}, optional={"status": PIECES}
        ),
        "inline_data": st.just({"sources": {"1": {"url": "u"}}}),
        "files": st.just([{"id": "f"}]),
    },
)


@clause("S7", "S9", "S12", "A10")
@pitfall(19, 26)
@given(st.data())
@settings(max_examples=300)
def test_any_stream_gives_a_legal_sequence_whose_items_are_taken_back(data):
    mode = data.draw(st.sampled_from(["v1", "v2"]))
    finish = data.draw(st.sampled_from(["stop", "stop", "function_call", "length", "blacklist", "error", None]))
    make, parts = (v1, V1_DELTAS) if mode == "v1" else (v2, V2_PARTS)
    stream = make(*data.draw(st.lists(parts, max_size=6)), finish=finish)
    if data.draw(st.booleans()):
        start, end = (data.draw(st.integers(0, len(stream))) for _ in "ab")
        stream = stream[:start] + data.draw(st.binary(max_size=3)) + stream[end:]
    answer = replay(SELECTIONS[mode], cut(stream, data.draw(st.integers(1, 200))), tools=TOOLS)
    for items in (answer.done, answer.output):
        for selection in SELECTIONS.values():
            assert plan_for(
                selection, input=[user("Hi"), *items, *outputs_for(items)], tools=TOOLS
            ).upstream_request.body["messages"]

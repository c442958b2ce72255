"""Fields that only some servers send, or send in another place. None of them may be lost."""

import json

import pytest

from gateway.core import delta as d
from gateway.core.profile import ProviderKind
from gateway.handlers.native_gigachat.files import StoredFile
from gateway.protocols.chat.writer import ChatWriter
from gateway.protocols.messages.writer import MessagesWriter
from gateway.providers import provider_for
from gateway.providers.reader import parse_reply
from tests.harness.offline import plan_for, replay, selection_for, upstream_body
from tests.harness.plans import ANTHROPIC, GIGACHAT
from tests.harness.samples import user
from tests.providers.native_replies import events, fold, reader_for
from tests.providers.test_openai_chat_reader import ANY_SERVER, OMSK, ROME, piece, read, replayed

SIGNATURE = {"vertex": {"thought_signature": "c2lnLTE="}}


@pytest.mark.parametrize("model", ["some-model", "google/gemini-3-pro"])
def test_extra_content_goes_back_with_its_own_call(model):
    selection = selection_for("openai_compatible", model)
    signed = piece(1, "b", "f", ROME)
    signed["tool_calls"][0]["extra_content"] = SIGNATURE
    message = replayed(read({"reasoning": "Hm"}, piece(0, "a", "f", OMSK), signed, selection=selection), selection)
    assert [call.get("extra_content") for call in message["tool_calls"]] == [None, SIGNATURE]
    assert message["reasoning"] == "Hm"


def test_mistrals_signature_goes_back_with_its_thinking():
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}], "signature": "c2ln"}
    assert replayed(read({"content": [thinking]}, {"content": "Hi"}))["content"][0] == thinking


def test_a_chat_servers_picture_reaches_the_client_and_is_accepted_back():
    answer = read({"content": "Here", "images": [{"image_url": {"url": "data:image/png;base64,QUJD"}}]})
    assert [item["result"] for item in answer.items("image_generation_call")] == ["QUJD"]
    assert "Here" in replayed(answer)["content"]
    assert "(https://example.com/a.png)" in read({"images": [{"image_url": {"url": "https://example.com/a.png"}}]}).text


def test_a_client_whose_api_has_no_pictures_is_told_about_one():
    chat, messages = ChatWriter("alias", include_usage=False, legacy_functions=False), MessagesWriter("alias")
    for writer in (chat, messages):
        writer.start()
        writer.write(
            [d.HostedToolStart("image_generation"), d.HostedToolEnd(file="QUJD"), d.Finish(d.FinishReason.STOP)]
        )
    assert "generated an image" in chat.collect()["choices"][0]["message"]["content"]
    assert "generated an image" in messages.collect()["content"][0]["text"]


@pytest.mark.parametrize("end", [0, 5])
def test_a_citation_that_comes_before_its_text_is_kept(end):
    link = {"url": "https://example.com/", "title": "Example", "start_index": 0, "end_index": end}
    answer = read({"content": "", "annotations": [{"url_citation": link}]}, {"content": "Hel"}, {"content": "lo"})
    assert answer.output[0]["content"][0]["annotations"] == [{"type": "url_citation", **link}]


def test_white_space_before_a_think_tag_is_skipped():
    answer = read(*({"content": text} for text in ("\n", " <thi", "nk>Hm</think>Hi")))
    assert (answer.output[0]["summary"][0]["text"], answer.text) == ("Hm", "Hi")
    assert read({"content": "\n"}, {"content": " Hi"}).text == "\n Hi"


def test_white_space_before_a_truncated_call_does_not_complete_it():
    answer = read({"content": "\n\n"}, piece(0, "a", "f", OMSK), finish=["length"])
    assert [item["type"] for item in answer.done] == ["message"]


@pytest.mark.parametrize(
    "last",
    [
        {"choices": [{"finish_reason": "stop"}], "x_groq": {"error": "over_capacity"}},
        {"choices": [{"finish_reason": "stop", "error": {"code": 502}}]},
    ],
)
def test_an_error_next_to_a_finish_reason_fails_the_reply(last):
    answer = replay(ANY_SERVER, [events({"choices": [{"delta": {"content": "Half"}}]}, last)])
    assert answer.error["code"] == "provider_failure"


@pytest.mark.parametrize(
    ("kind", "reply", "names"),
    [
        ("openai_compatible", {"data": [{"id": "a", "type": "base"}]}, ["a"]),
        ("openai_compatible", [{"id": "a", "type": "language"}], ["a"]),
        ("gigachat", {"data": [{"id": "a", "type": None}, {"id": "b", "type": "aicheck"}]}, ["a"]),
    ],
)
def test_each_form_of_a_model_list_is_read(kind, reply, names):
    assert list(provider_for(ProviderKind(kind)).read_models(json.dumps(reply).encode())) == names


def test_a_gigachat_file_may_have_null_modalities():
    assert parse_reply(b'{"id":"a","modalities":null}', StoredFile).kind == "document"


def test_gigachats_call_finish_reason_and_state_id_may_be_outside_the_parts():
    message = {"function_call": {"name": "f", "arguments": {"city": "Omsk"}}, "finish_reason": "function_call"}
    answer = replay(GIGACHAT, [events({"messages": [message], "tools_state_id": "state-1"})])
    assert [call["arguments"] for call in answer.done] == [OMSK]
    history = [
        user("Hi"),
        *answer.output,
        {"type": "function_call_output", "call_id": answer.done[0]["call_id"], "output": "1"},
    ]
    assert "state-1" in json.dumps(upstream_body(plan_for(GIGACHAT, input=history)))


def test_gigachats_search_may_have_sources_on_the_message_and_end_with_function_call():
    message = {
        "inline_data": {"sources": {"1": {"url": "https://example.com/"}}},
        "content": [{"text": "Snow [sources=[1]]"}],
    }
    frames = events(
        {"tool_execution": {"name": "web_search"}}, {"messages": [message], "finish_reason": "function_call"}
    )
    answer = replay(GIGACHAT, [frames], tools=[{"type": "web_search"}])
    assert (answer.status, answer.text) == ("completed", "Snow")
    assert answer.output[-1]["content"][0]["annotations"][0]["url"] == "https://example.com/"


def test_gigachats_error_details_give_the_cause():
    frame = {"finish_reason": "error", "error_details": {"message": "context too long"}}
    assert replay(GIGACHAT, [events(frame)]).error["code"] == "context_length_exceeded"


def test_geminis_continuation_token_may_come_before_the_finish_reason():
    reader = reader_for("gemini", {"generationConfig": {}})
    fold(
        reader, events({"candidates": [{"continuationToken": "t"}]}, {"candidates": [{"finishReason": "CONTINUATION"}]})
    )
    assert reader.continuation().body["continuationToken"] == "t"


def test_geminis_tool_name_is_kept_in_a_signed_part():
    parts = [{"toolCall": {"id": "a", "toolName": "search"}}, {"toolResponse": {"id": "a"}}]
    reply = fold(reader_for("gemini"), events({"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]}))
    assert reply.kept[0]["steps"] == parts


def anthropic_reply(stop_reason, expires_at):
    container = {"id": "container_1", "expires_at": expires_at}
    return json.dumps(
        {"content": [{"type": "text", "text": "Hi"}], "stop_reason": stop_reason, "container": container}
    ).encode()


@pytest.mark.parametrize(
    ("expires_at", "sent"), [("2999-01-01T00:00:00Z", "container_1"), ("2001-01-01T00:00:00Z", None)]
)
def test_anthropics_container_is_used_again_until_it_expires(expires_at, sent):
    tools = [{"type": "code_interpreter", "container": {"type": "auto"}}]
    answer = replay(ANTHROPIC, [anthropic_reply("end_turn", expires_at)], "application/json", tools=tools)
    history = [user("Hi"), *answer.output, user("More")]
    assert upstream_body(plan_for(ANTHROPIC, input=history, tools=tools)).get("container") == sent
    assert "container" not in upstream_body(plan_for(ANTHROPIC, input=history))


def test_a_paused_turn_resumes_in_its_container():
    reader = reader_for("anthropic", {"max_tokens": 100})
    fold(reader, anthropic_reply("pause_turn", None), "application/json")
    assert reader.continuation().body["container"] == "container_1"

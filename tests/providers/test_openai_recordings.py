"""Real traffic of Chat Completions servers and of OpenAI's Responses, through the two readers."""

import random
from dataclasses import dataclass, field
from itertools import pairwise

import pytest

from gateway.core.profile import ProviderKind
from gateway.providers import provider_for
from gateway.providers.errors import ErrorResponse
from tests.harness.offline import cut, plan_for, replay, selection_for, upstream_body
from tests.harness.samples import outputs_for, read_shared, shared_files, user


@dataclass
class Expected:
    text: str = ""
    usage: tuple | None = None  # Input, output, cached, reasoning.
    calls: dict = field(default_factory=dict)
    thought: int = 0  # Its length.
    refusal: str = ""
    status: str = "completed"
    error: tuple | None = None  # The code, and a part of the message.


OVERFLOW = Expected(error=("context_length_exceeded", "context window"))
LABELS = {"lookup_harbor_label": "{}", "lookup_orchard_label": "{}"}
BRITANNICA = "https://www.britannica.com/place/Mount-Columbia?utm_source=openai"

EXPECTED = {
    "openai_chat/deepseek_error_context_overflow": [OVERFLOW],
    "openai_chat/deepseek_reasoning_content_tools_followup": [
        Expected("", (343, 92, 256, 47), {"read_file_head": "{}", "read_file_tail": "{}"}, 189),
        Expected("The content of **test.txt** is:\n\n```\nhello world\n```", (480, 63, 384, 48), thought=219),
    ],
    "openai_chat/groq_midstream_error": [
        Expected(thought=412, status="failed", error=("provider_failure", "malformed"))
    ],
    "openai_chat/groq_parallel_tools_null_arguments": [
        Expected("", (359, 35, 0, 0), LABELS),
        Expected(
            "The alpha signal marker is crimson-harbor and the beta signal marker is silver-orchard.", (409, 21, 0, 0)
        ),
    ],
    "openai_chat/llamacpp_error_context_overflow": [OVERFLOW],
    "openai_chat/llamacpp_tool_cut_by_length": [Expected("", (165, 20, 164, 0), status="incomplete")],
    "openai_chat/mistral_parallel_tools_one_chunk": [
        Expected("", (213, 16, 0, 0), LABELS),
        Expected(
            "The alpha signal marker is **crimson-harbor** and the beta signal marker is **silver-orchard**.",
            (243, 26, 0, 0),
        ),
    ],
    "openai_chat/mistral_thinking_content_array": [Expected("2 + 2 = 4", (10, 46, 0, 0), thought=60)],
    "openai_chat/ollama_reasoning_tool_followup": [
        Expected("", (169, 55, 0, 0), {"weather": '{"latitude":"52.5200","longitude":"13.4050"}'}, 81),
        Expected(
            "The current weather in Berlin (at\u202f52.5200\u202fN,\u202f13.4050\u202fE) is **15\u202f°C** "
            "with a wind speed of **10\u202fkm/h**.",
            (252, 45, 0, 0),
        ),
    ],
    "openai_chat/openai_parallel_tools": [
        Expected("", (90, 42, 0, 0), {"alpha": '{"value": "red"}', "beta": '{"value": "blue"}'})
    ],
    "openai_chat/openai_refusal": [
        Expected("", (49, 12, 0, 0), refusal="I'm very sorry, but I can't assist with that.")
    ],
    "openai_chat/openai_tool_then_answer": [
        Expected("", (53, 15, 0, 0), {"get_capital": '{"country":"UK"}'}),
        Expected("The capital of the UK is London.", (78, 9, 0, 0)),
    ],
    "openai_chat/openrouter_midstream_error": [
        Expected("", (43, 10, 0, 11), thought=42, status="failed", error=("provider_failure", "HTTP 400"))
    ],
    "openai_chat/openrouter_signed_reasoning_tool_followup": [
        Expected("", (635, 113, 0, 59), {"lookup": '{"value": "cobalt"}'}, 212),
        Expected("DONE", (770, 5, 0, 0)),
    ],
    "openai_chat/vllm_text": [Expected("1, 2, 3, 4, 5", (46, 14, 0, 0))],
    "openai_responses/custom_tool_call": [Expected("", (47, 213, 0, 192), {"execute_code": "print(3**3)"})],
    "openai_responses/encrypted_reasoning_phase_tool_followup": [
        Expected(
            "I’ll check the capital lookup tool for “PotatoLand.”",
            (63, 69, 0, 26),
            {"get_capital": '{"country":"PotatoLand"}'},
        ),
        Expected("The capital of PotatoLand is **Potato City**.", (147, 16, 0, 0)),
    ],
    "openai_responses/error_context_overflow": [OVERFLOW],
    "openai_responses/error_event_then_failed": [Expected(status="failed", error=("provider_failure", "quota"))],
    "openai_responses/function_call_then_text": [
        Expected("", (255, 16, 0, 0), {"get_capital": '{"country":"France"}'}),
        Expected("The capital of France is Paris.", (278, 9, 0, 0)),
    ],
    "openai_responses/incomplete_mid_tool_call": [Expected("", (83, 16, 0, 0), status="incomplete")],
    "openai_responses/reasoning_summary": [Expected("114", (38, 40, 0, 33), thought=377)],
    "openai_responses/refusal": [Expected("", (43, 11, 0, 0), refusal="I'm sorry, I can't assist with that.")],
    "openai_responses/web_search_citation": [
        Expected(
            "The tallest mountain in Alberta is **Mount Columbia** (3,747 m / 12,294 ft). "
            f"([britannica.com]({BRITANNICA}))",
            (12243, 140, 0, 100),
        )
    ],
}


def route_of(name):
    folder, stem = name.split("/")
    if folder == "openai_responses":
        return selection_for("openai_responses", "gpt-5.5")
    return selection_for("openai_compatible", "recorded", dialect=stem.split("_")[0])


def exchanges_of(name):
    return read_shared(f"recordings/{name}.json")["exchanges"]


def first_answer(name):
    return replay(route_of(name), [exchanges_of(name)[0]["response"]["body"].encode()])


def chunkings_of(body):
    places = sorted(random.Random(len(body)).sample(range(len(body)), 40))
    return [[body], cut(body, 1), [body[start:end] for start, end in pairwise([0, *places, len(body)])]]


def check(answer, want):
    assert (answer.status, answer.text) == (want.status, want.text)
    runnable = [item for item in answer.done if "call_id" in item]
    assert {item["name"]: item.get("arguments", item.get("input")) for item in runnable} == want.calls
    assert sum(len(part["text"]) for item in answer.items("reasoning") for part in item["summary"]) == want.thought
    parts = [part for item in answer.items("message") for part in item["content"]]
    assert "".join(part.get("refusal", "") for part in parts) == want.refusal
    usage = answer.response["usage"]
    assert want.usage == (
        usage
        and (
            usage["input_tokens"],
            usage["output_tokens"],
            usage["input_tokens_details"]["cached_tokens"],
            usage["output_tokens_details"]["reasoning_tokens"],
        )
    )


@pytest.mark.clause("S2", "S12")
@pytest.mark.pitfall(22, 23, 24, 26, 27)
@pytest.mark.parametrize("file", shared_files("recordings/openai_*/*.json"))
def test_a_recording_reads_the_same_for_any_chunking(file):
    exchanges = read_shared(file)["exchanges"]
    name = f"{file.parent.name}/{file.stem}"
    selection = route_of(name)
    for exchange, want in zip(exchanges, EXPECTED[name], strict=True):
        response = exchange["response"]
        body = response["body"].encode()
        if response["status"] == 200:
            for chunks in chunkings_of(body):
                answer = replay(selection, chunks, response["content_type"])
                check(answer, want)
            error = answer.error
        else:
            provider = provider_for(ProviderKind(selection.profile.kind))
            error = provider.map_error(ErrorResponse(response["status"], body)).body()["error"]
        assert bool(error) == bool(want.error)
        assert not error or (error["code"] == want.error[0] and want.error[1] in error["message"])


def test_the_recorded_citation_marks_its_link():
    answer = first_answer("openai_responses/web_search_citation")
    (citation,) = answer.items("message")[0]["content"][0]["annotations"]
    assert answer.text[citation["start_index"] : citation["end_index"]] == f"([britannica.com]({BRITANNICA}))"
    assert (citation["url"], citation["title"][:14]) == (BRITANNICA, "Mount Columbia")
    assert [len(item["action"]["queries"]) for item in answer.items("web_search_call")] == [1, 2]


def next_body(name):
    items = first_answer(name).output
    return upstream_body(plan_for(route_of(name), input=[user("Hi"), *items, *outputs_for(items)]))


def only(message, keys):
    return {key: message.get(key) for key in keys.split()}


@pytest.mark.pitfall(8)
@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("deepseek_reasoning_content_tools_followup", "reasoning_content"),
        ("ollama_reasoning_tool_followup", "reasoning"),
    ],
)
def test_reasoning_is_resent_as_in_the_recorded_request(name, key):
    accepted = exchanges_of(f"openai_chat/{name}")[1]["request"]["body"]["messages"]
    theirs = next(message for message in accepted if message["role"] == "assistant")
    assert next_body(f"openai_chat/{name}")["messages"][1][key] == theirs[key]


@pytest.mark.pitfall(8)
def test_signed_fragments_are_resent_as_the_one_block_that_openrouter_accepted():
    name = "openai_chat/openrouter_signed_reasoning_tool_followup"
    (theirs,) = exchanges_of(name)[1]["request"]["body"]["messages"][2]["reasoning_details"]
    (ours,) = next_body(name)["messages"][1]["reasoning_details"]
    assert only(ours, "type text signature index") == only(theirs, "type text signature index")


@pytest.mark.pitfall(8)
def test_encrypted_reasoning_and_phase_are_resent_as_openai_accepted_them():
    name = "openai_responses/encrypted_reasoning_phase_tool_followup"
    keys = "type encrypted_content phase call_id arguments"
    accepted = exchanges_of(name)[1]["request"]["body"]["input"]
    assert [only(item, keys) for item in next_body(name)["input"][1:]] == [only(item, keys) for item in accepted[1:]]

"""`/responses/compact`, `context_management` and `truncation: "auto"`."""

import asyncio
import re
from types import SimpleNamespace

import pytest
from openai.types.responses import CompactedResponse

from gateway.core.delta import Failure, Usage
from gateway.core.errors import ErrorCode, GatewayError
from gateway.pipeline.stages.overflow import call_and_raise_early_overflow
from tests.harness.samples import WEATHER
from tests.simulators import Fault, Reply
from tests.stateful.helpers import chain, refusal, result_of, said

ROLES = ("user", "assistant")
RULE = {"role": "developer", "content": "Be terse."}


def turns(count, size=1):
    pairs = ((f"q{turn} " * size, f"a{turn}") for turn in range(count))
    return [{"role": role, "content": text} for pair in pairs for role, text in zip(ROLES, pair, strict=True)]


def ask(text):
    return {"role": "user", "content": text}


def above(tokens):
    return [{"type": "compaction", "compact_threshold": tokens}]


def compact(gateway, input, **fields):
    return gateway.http.post("/responses/compact", json=gateway.body(input, **fields))


@pytest.mark.clause("A10")
def test_a_compaction_keeps_instructions_and_works_on_another_route(lab, route):
    sim, gateway = lab.site(route)
    (root,) = chain(gateway, [RULE, ask("My name is Ann.")])
    sim.script(Reply("She is Ann.", usage=(30, 4)))
    compacted = compact(gateway, "Go on.", previous_response_id=root).json()
    assert "My name is Ann." in sim.requests[-1].seen.text
    assert [item["type"] for item in compacted["output"]] == ["message", "compaction"]
    # The SDK's type has no room for a message that is not the assistant's, although OpenAI sends them too.
    assert CompactedResponse.model_validate({**compacted, "output": compacted["output"][1:]}).usage.total_tokens == 34
    other, elsewhere = lab.site("gigachat-v2")
    elsewhere.ask([*compacted["output"], ask("Who?")])
    assert other.requests[-1].seen.system == "Be terse."
    assert "She is Ann." in other.requests[-1].seen.text


@pytest.mark.parametrize(
    "reply", [Reply("Half", finish="length"), Reply(" "), Fault.cut()], ids=["cut", "blank", "lost"]
)
def test_an_incomplete_summary_is_an_error_and_replaces_nothing(lab, reply):
    sim, gateway = lab.site("gigachat-v1")
    sim.script(reply, reply)
    assert compact(gateway, turns(1)).status_code == 502
    assert gateway.ask([*turns(1), ask("?")], context_management=above(1)).http.status_code == 502
    assert len(sim.requests) == 2


@pytest.mark.parametrize("field", ["stream", "store", "background"])
def test_a_compaction_is_never_streamed(lab, field):
    assert refusal(compact(lab.site("gigachat-v1")[1], "Hi", **{field: True})) == (400, "invalid_request", field)


@pytest.mark.clause("A11", "S2")
@pytest.mark.parametrize("stream", [False, True])
def test_past_the_threshold_a_summary_replaces_the_chain_from_then_on(lab, route, stream):
    sim, gateway = lab.site(route)
    fields = {"context_management": above(200), "stream": stream, "max_output_tokens": 2000}
    (root,) = chain(gateway, [RULE, ask("old " * 150)], **fields)
    assert len(sim.requests) == 1
    sim.script(Reply("The gist.", usage=(300, 5)), Reply("Answer", usage=(20, 2)))
    answer = gateway.ask("new " * 60, previous_response_id=root, **fields)
    assert [item["type"] for item in answer.output] == ["compaction", "message"]
    assert (answer.text, answer.response["usage"]["total_tokens"]) == ("Answer", 327)
    (compacted,) = said(sim)
    assert "The gist." in compacted and "new " * 60 in compacted and "old old" not in compacted

    gateway.ask("next", previous_response_id=answer.response["id"])
    assert (sim.requests[-1].seen.system, said(sim)) == ("Be terse.", [compacted, "Answer", "next"])
    # A client with a history of its own may send it all.
    gateway.ask([RULE, ask("old " * 150), *answer.output, ask("next")], store=False, **fields)
    assert (sim.requests[-1].seen.system, said(sim)) == ("Be terse.", [compacted, "Answer", "next"])


def test_with_no_threshold_the_models_window_decides(lab):
    sim, gateway = lab.site("gigachat-v1", model_keys={"context_window": 2000})
    for size, types in ((100, ["message"]), (2200, ["compaction", "message"])):
        answer = gateway.ask([*turns(1, size), ask("?")], context_management=[{"type": "compaction"}])
        assert [item["type"] for item in answer.output] == types
    assert len(sim.requests) == 3


def test_what_a_client_put_before_its_own_compaction_stays_in_a_chain(lab):
    sim, gateway = lab.site("gigachat-v1")
    chain(gateway, [ask("kept"), *compact(gateway, turns(1)).json()["output"]], "next")
    assert "kept" in sim.requests[-1].seen.text


def test_a_chain_continues_after_a_compaction_trigger(lab):
    sim, gateway = lab.site("gigachat-v1")
    sim.script("The gist.")
    chain(gateway, [*turns(1), {"type": "compaction_trigger"}], "next")
    assert "The gist." in sim.requests[-1].seen.text and "q0" not in sim.requests[-1].seen.text


@pytest.mark.clause("R8", "A8")
@pytest.mark.pitfall(27)
def test_an_overflow_drops_the_oldest_whole_turns_only_when_asked(lab, route):
    sim, gateway = lab.site(route, window=1000)
    history = [RULE, *turns(10, 200), ask("last")]
    assert gateway.ask(history).error["code"] == "context_length_exceeded"
    answer = gateway.stream(history, truncation="auto")
    assert (answer.status, answer.response["truncation"]) == ("completed", "auto")
    assert "history.truncated" in answer.rules
    kept = [text.strip() for text in said(sim)]
    assert 3 <= len(kept) < 20 and len(kept) % 2
    assert kept == [item["content"].strip() for item in history[-len(kept) :]]
    assert sim.requests[-1].seen.system == "Be terse."


def test_one_long_turn_keeps_its_task_and_loses_its_oldest_steps(lab):
    sim, gateway = lab.site("gigachat-v1", window=600)
    calls = [{"type": "function_call", "call_id": f"c{n}", "name": "weather", "arguments": "{}"} for n in range(8)]
    steps = [item for call in calls for item in (call, result_of(call, f"{call['call_id']} " * 200))]
    assert gateway.ask([ask("task"), *steps], tools=[WEATHER], truncation="auto").rules == {"history.truncated"}
    seen = sim.requests[-1].seen
    assert seen.messages[0].text == "task" and "c7" in seen.results[-1].text
    assert len(seen.calls) == len(seen.results) < 8


def test_an_overflow_reported_after_the_headers_is_truncated_too(lab, monkeypatch):
    sim, gateway = lab.site("openai-responses")
    monkeypatch.setattr("tests.simulators.openai_responses.writer.SERVER_ERROR", sim.overflow(10**6).message)
    sim.script(Fault.error(after=2))
    assert gateway.stream([*turns(2), ask("last")], truncation="auto").status == "completed"
    assert [request.status for request in sim.requests] == [200, 200]


@pytest.mark.parametrize("one_read", [True, False])
def test_an_overflow_that_follows_the_usage_is_detected(one_read):
    deltas = [Usage(9000, 0), Failure(GatewayError(ErrorCode.CONTEXT_LENGTH_EXCEEDED, "Too long"))]
    reads = [deltas] if one_read else [[delta] for delta in deltas]

    async def read():
        return reads.pop(0)

    async def call_model(_):
        return SimpleNamespace(read=read)

    with pytest.raises(GatewayError, match="Too long"):
        asyncio.run(call_and_raise_early_overflow(call_model, None))


@pytest.mark.clause("R8")
@pytest.mark.parametrize(("history", "requests"), [([], 1), (turns(500), 9)])
def test_what_cannot_be_made_to_fit_is_refused_after_a_bounded_number_of_tries(lab, history, requests):
    sim, gateway = lab.site("gigachat-v1", window=1)
    assert gateway.ask([*history, ask("much too long")], truncation="auto").error["code"] == "context_length_exceeded"
    assert len(sim.requests) == requests


def test_a_chain_that_passed_the_size_limit_goes_on_from_its_compaction(lab):
    _, gateway = lab.site("openai-chat", {"GATEWAY_MAX_BODY_MB": "1"}, window=10**7)
    first = gateway.ask("a" * 600_000).response["id"]
    items = [
        {"role": role, "content": text} for role, text in (("user", "b" * 600_000), ("assistant", "So"), ("user", "Go"))
    ]
    wish = [{"type": "compaction", "compact_threshold": 1000}]
    compacted = gateway.ask(items, previous_response_id=first, context_management=wish).response["id"]
    assert gateway.ask(previous_response_id=compacted).status == "completed"
    whole = gateway.ask(items, previous_response_id=first).response["id"]
    assert gateway.ask(previous_response_id=whole).http.status_code == 413


@pytest.mark.clause("A8")
def test_a_summary_in_the_input_does_not_replace_the_stored_chain(lab):
    sim, gateway = lab.site("openai-chat")
    summary = gateway.http.post("/responses/compact", json=gateway.body("Another topic")).json()["output"]
    chain = gateway.ask("My name is Ann").response["id"]
    answer = gateway.ask(summary, previous_response_id=chain, context_management=[{"type": "compaction"}])
    assert ("Ann" in sim.requests[-1].seen.text, answer.rules) == (True, set())


def list_the_facts(seen):
    """A model whose summary names every fact that it was shown."""
    text = " ".join([seen.text, *(result.text for result in seen.results)])
    return Reply(" ".join(["Facts:", *sorted(set(re.findall(r"fact\d\d", text)))]), usage=(100, 7))


def facts_in(gateway, sim, output):
    gateway.ask([*(item for item in output if item["type"] == "compaction"), ask("?")])
    return re.findall(r"fact\d\d", sim.requests[-1].seen.text)


FACTS = [f"fact{number:02}" for number in range(12)]
LONG = [{"role": ROLES[number % 2], "content": f"{fact} " + "word " * 160} for number, fact in enumerate(FACTS)]


@pytest.mark.clause("A10", "R8")
@pytest.mark.parametrize("way", ["endpoint", "trigger", "streamed trigger", "threshold"])
def test_a_history_past_the_window_is_summarised_in_parts_and_usage_is_summed(lab, route, way):
    sim, gateway = lab.site(route, window=1000)
    sim.brain = list_the_facts
    if way == "endpoint":
        response = compact(gateway, [RULE, *LONG]).json()
    elif way == "threshold":
        response = gateway.ask([RULE, *LONG, ask("?")], context_management=above(500)).response
    else:
        response = gateway.ask([RULE, *LONG, {"type": "compaction_trigger"}], stream=way != "trigger").response
    answered = [request for request in sim.requests if request.status == 200]
    assert len(answered) > 2 and response["usage"]["total_tokens"] == 107 * len(answered)
    assert {request.seen.system for request in answered} == {"Be terse."}
    assert facts_in(gateway, sim, response["output"]) == FACTS


def test_a_history_that_fits_is_summarised_in_one_request(lab):
    sim, gateway = lab.site("gigachat-v1")
    assert (compact(gateway, LONG).status_code, len(sim.requests)) == (200, 1)


def test_a_history_past_the_known_window_is_never_sent_whole(lab):
    sim, gateway = lab.site("openai-chat", model_keys={"context_window": 1000})
    sim.brain = list_the_facts
    output = compact(gateway, LONG).json()["output"]
    assert max(len(request.seen.text) for request in sim.requests) < 4000
    assert facts_in(gateway, sim, output) == FACTS


def test_parts_keep_calls_with_their_results_and_divide_a_result_past_the_window(lab, route):
    sim, gateway = lab.site(route, window=1000)
    sim.brain = list_the_facts
    calls = [{"type": "function_call", "call_id": f"c{n}", "name": "weather", "arguments": "{}"} for n in range(5)]
    texts = [item["content"] for item in LONG[:4]] + ["".join(item["content"] for item in LONG[4:])]
    steps = [item for call, text in zip(calls, texts, strict=True) for item in (call, result_of(call, text))]
    reply = compact(gateway, [ask("task"), *steps])
    assert "history.truncated" not in reply.headers.get("x-gateway-adjusted", "")
    assert facts_in(gateway, sim, reply.json()["output"]) == FACTS


def test_a_part_that_fails_fails_the_whole_compaction(lab):
    sim, gateway = lab.site("gigachat-v1", model_keys={"context_window": 1000})
    sim.script("The start.", Reply("Half", finish="length"))
    assert (compact(gateway, LONG).status_code, len(sim.requests)) == (502, 2)


@pytest.mark.clause("R8")
def test_a_history_that_no_part_can_fit_is_refused_after_a_bounded_number_of_tries(lab):
    sim, gateway = lab.site("gigachat-v1", window=1)
    assert refusal(compact(gateway, LONG))[:2] == (400, "context_length_exceeded")
    assert len(sim.requests) <= 9

"""Asking again after an unusable reply: when it happens, when it does not, and what it counts towards."""

import json
import random

import pytest

from gateway.core import attempts
from tests.diagnostics.test_explain import flush
from tests.harness.gateway import eventually
from tests.harness.mistakes import CALLS_AS_TEXT, OLLAMA_PARSE_ERROR, call_as_text
from tests.harness.office import bearer
from tests.harness.protocol_clients import CLIENTS
from tests.harness.samples import APPLY_PATCH, PATCH, WEATHER, call, output, said, user
from tests.server.test_cycles import KEPT_BY_TENACITY, types_left_in_cycles
from tests.simulators import Call, Fault, Reply, Search, Source

pytestmark = pytest.mark.clause("S16")

OMSK = Reply(calls=[Call("weather", {"city": "Omsk"})])
TOOLS = {"tools": [WEATHER]}
AFTER_RESULT = [user("Hi"), call("a"), output("a")]


def test_these_replies_are_left_alone(lab):
    sim, gateway = lab.site("openai-chat")
    cases = [
        (Reply(""), {}),
        (Reply(call_as_text()), {**TOOLS, "tool_choice": "none"}),
        (Reply(reasoning="Hm", finish="length"), TOOLS),
        (Reply(call_as_text(), finish="length"), TOOLS),
        (Reply(finish="content_filter"), TOOLS),
        (Reply("I cannot.", finish="refusal"), TOOLS),
        (Reply("I will now edit a.txt:"), TOOLS),
        (Reply(call_as_text(), calls=OMSK.calls), TOOLS),
    ]
    for count, (reply, fields) in enumerate(cases, 1):
        sim.script(reply)
        answer = gateway.ask(**fields)
        assert answer.status != "failed" and not answer.rules and len(sim.requests) == count, reply


@pytest.mark.parametrize(
    ("history", "replies", "status"),
    [
        (AFTER_RESULT, ["", ""], "completed"),
        ([*AFTER_RESULT, said("developer", "Be brief.")], ["", ""], "completed"),
        ([user("Hi"), said("assistant", "Hello.")], ["", ""], "completed"),
        ([*AFTER_RESULT, user("And now?")], ["", "", ""], "failed"),
        (AFTER_RESULT, [call_as_text(), "", ""], "failed"),
        # Codex retries with what it received from the failed response.
        ([user("Hi"), said("assistant", "\n\n")], ["", "", ""], "failed"),
        ([user("Hi"), said("assistant", call_as_text())], ["", "", ""], "failed"),
    ],
)
def test_silence_is_accepted_only_if_the_user_is_not_waiting_for_an_answer(lab, history, replies, status):
    sim, gateway = lab.site("openai-chat")
    sim.script(*replies)
    assert (gateway.stream(history, **TOOLS).status, len(sim.requests)) == (status, len(replies))


def test_a_reminder_beside_a_tool_result_is_not_a_message_of_the_user(lab):
    sim, gateway = lab.site("openai-chat")
    client = CLIENTS["messages"](gateway)
    calls = [Call("weather", {"city": "Omsk"}, "a")]
    [results] = client.results(calls, "snow")
    results["content"].append({"type": "text", "text": "<system-reminder>Be brief.</system-reminder>"})
    sim.script("", "")
    assert client.send([*client.user("Hi"), *client.assistant(calls=calls), results], **TOOLS).finish == "stop"


@pytest.mark.parametrize("dialect", ["openai", "deepseek", "mistral", "ollama", "llamacpp"])
def test_the_note_is_accepted_after_a_message_and_after_a_result(lab, dialect):
    sim, gateway = lab.site("openai-chat", profile={"dialect": dialect})
    for history in ([user("Hi")], AFTER_RESULT):
        sim.script("", call_as_text(), "Snow.")
        assert gateway.stream(history, **TOOLS).text.endswith("Snow.")
        assert len({request.body.get("prompt_cache_key") for request in sim.requests[-3:]}) == 1
    assert not sim.refusals


def test_a_server_that_cannot_parse_the_call_is_asked_three_times(lab):
    sim, gateway = lab.site("openai-chat", profile={"dialect": "ollama"})
    sim.script("", OLLAMA_PARSE_ERROR, OMSK, *[OLLAMA_PARSE_ERROR] * 3)
    assert gateway.stream(**TOOLS).done[-1]["name"] == "weather"
    failed = gateway.stream(**TOOLS)
    assert (failed.http.status_code, len(sim.requests)) == (400, 6)
    assert "could not parse" in failed.error["message"] and "gateway explain" in failed.error["message"]
    assert "private" not in failed.http.text


def test_the_model_is_not_asked_again_after_a_call_has_started(lab):
    sim, gateway = lab.site("openai-chat", profile={"dialect": "groq"})
    sim.script(Reply(calls=OMSK.calls * 2, finish="malformed_call"))
    answer = gateway.stream(**TOOLS)
    assert answer.items("function_call") and not answer.done
    assert (answer.status, len(sim.requests)) == ("failed", 1)


def test_an_error_of_the_second_call_ends_the_stream(lab):
    sim, gateway = lab.site("openai-chat")
    sim.script("", Fault.overflow())
    assert gateway.stream(**TOOLS).error["code"] == "context_length_exceeded"


@pytest.mark.clause("S15")
def test_it_comes_before_the_checks_of_a_required_call_and_of_json(lab):
    sim, gateway = lab.site("openai-chat")
    as_json = {"text": {"format": {"type": "json_object"}}, **TOOLS}
    sim.script(call_as_text(), OMSK, "", "{}", call_as_text(), OMSK, call_as_text(), "{}")
    assert gateway.ask(tool_choice="required", **TOOLS).items("function_call")
    assert gateway.ask("In JSON", **as_json).text == "{}"
    assert gateway.ask("In JSON", **as_json).items("function_call")
    # The client would parse the markup together with the answer.
    assert gateway.stream("In JSON", **as_json).status == "failed"


def test_a_citation_marks_the_text_of_the_second_reply(lab):
    sim, gateway = lab.site("anthropic")
    sim.script(call_as_text(), Reply("It snows today.", search=Search(sources=[Source(cites="snows")])))
    [part] = gateway.ask(tools=[WEATHER, {"type": "web_search"}]).items("message")[-1]["content"]
    assert [part["text"][each["start_index"] : each["end_index"]] for each in part["annotations"]] == ["snows"]


def test_text_streams_before_the_reply_has_ended(lab):
    sim, gateway = lab.site("openai-chat")
    sim.script(Reply(["Qwen writes ", "<tool_call>"], fault=Fault.stall()))
    with gateway.http.stream("POST", "/responses", json=gateway.body(stream=True, **TOOLS)) as reply:
        assert any("<tool_call>" in line for line in reply.iter_lines())


def test_it_can_be_turned_off(lab):
    sites = [
        lab.site("openai-chat", profile={"recover_replies": False}),
        lab.site("openai-chat", model_keys={"recover_replies": False}),
        lab.built_in({"GATEWAY_RECOVER_REPLIES": "false"}),
    ]
    for sim, gateway in sites:
        sim.script(call_as_text(), Reply(calls=[Call("Weather")]))
        assert gateway.ask(**TOOLS).text == call_as_text()
        assert gateway.ask(**TOOLS).items("function_call")[0]["name"] == "Weather"


@pytest.mark.clause("R8")
def test_it_counts_towards_the_limit_on_retries(lab, monkeypatch):
    monkeypatch.setattr(attempts, "MAX_RETRIES", 2)
    sim, gateway = lab.site("openai-chat", profile={"concurrency": 1})
    sim.script(Fault.status(503), "", "")
    assert (gateway.stream(**TOOLS).status, len(sim.requests)) == ("failed", 3)


def test_it_counts_towards_the_budget(office):
    key = office.key("ann", "--budget=5000/day")
    sim, gateway = office.site()
    sim.script(Reply("", usage=(3000, 0)), Reply("Snow.", usage=(3000, 1)))
    assert gateway.ask(headers=bearer(key), **TOOLS).text == "Snow."
    eventually(lambda: not gateway.pipeline.routes.in_flight())
    assert "spent its budget" in gateway.ask(headers=bearer(key)).error["message"]


def test_the_operator_sees_the_attempts_and_the_count_for_each_alias(any_office):
    sim, gateway = any_office.site("openai-chat")
    sim.script("Fine.", Reply(calls=[Call("Weather")]), "", "", "")
    for _ in range(3):
        gateway.ask(service_tier="flex", **TOOLS)
    flush(gateway)
    gateway.run(gateway.app.services.access.usage.flush())

    explained = any_office.output("explain")
    assert explained.count("after telling the model that its reply was unusable") == 2
    assert "recovery.empty_reply" in explained and "gateway doctor" in explained
    [printed] = json.loads(any_office.output("usage", "--by", "alias", "--format", "json"))
    [shown] = gateway.http.get("/ui/status").json()["usage"]["by_alias"]
    for row in (printed, shown):
        assert (row["alias"], row["requests"], row["recoveries"]) == ("gw-model", 3, 2)


def test_it_leaves_no_reference_cycle(lab):
    sim, gateway = lab.site("openai-chat")
    with types_left_in_cycles() as left:
        for mistake in ("", OLLAMA_PARSE_ERROR):
            sim.script(mistake, OMSK, "", mistake, mistake, mistake, mistake, mistake)
            assert gateway.stream(**TOOLS).status == "completed"
            assert gateway.ask(**TOOLS).error and gateway.stream(**TOOLS).error
        assert gateway.http.get("/health").status_code == 200
    assert left <= KEPT_BY_TENACITY


@pytest.mark.clause("S17")
@pytest.mark.parametrize("protocol", CLIENTS)
def test_whatever_the_text_is_the_client_gets_only_the_calls_that_the_provider_sent(lab, protocol):
    sim, gateway = lab.site("openai-chat")
    client, chance, sent = CLIENTS[protocol](gateway), random.Random(protocol), []
    texts = [call_as_text(name, markup) for markup in CALLS_AS_TEXT for name in ("weather", "Weather", "apply_patch")]
    texts += [PATCH, '{"name":"weather","arguments":{}}', "```\n", "\n", "So: ", "<think>", "</think>", "", ""]

    def some_text():
        chosen = chance.choices(texts, k=chance.randrange(4))
        return [text if chance.random() < 0.8 else text[: chance.randint(0, len(text))] for text in chosen]

    def brain(_):
        calls = [Call("weather", {"city": str(chance.random())})] if chance.random() < 0.2 else []
        sent.extend(calls)
        return Reply(some_text(), reasoning=some_text(), calls=calls)

    sim.brain = brain
    tools = [WEATHER, APPLY_PATCH] if protocol == "responses" else [WEATHER]
    for _ in range(50):
        sent.clear()
        assert client.send(tools=tools, stream=chance.random() < 0.5).calls == sent
    assert len(sim.requests) > 55

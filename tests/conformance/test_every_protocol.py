"""The promises that hold on every inbound protocol and every route. The other files here test Responses in depth."""

import json
import random

import pytest

from tests.conformance.test_switching import all_routes, some_reply
from tests.harness.gateway import Gateway, eventually
from tests.harness.protocol_clients import CLIENTS
from tests.harness.protocol_clients.base import File
from tests.harness.samples import ANSWER_SCHEMA, CLOCK, WEATHER, pdf, png
from tests.simulators import Call, Fault, Reply, Search, Source

clause, pitfall = pytest.mark.clause, pytest.mark.pitfall

OMSK = Call("weather", {"city": "Омск"}, "a")
NOON = Call("clock", {}, "b")
LOST_STATE = {"history.foreign_state_dropped", "history.refused_state_dropped", "history.result_added"}


@pytest.fixture(params=CLIENTS)
def protocol(request):
    return request.param


@pytest.fixture
def client(protocol, gateway):
    return CLIENTS[protocol](gateway)


@clause("S2", "S13", "R5")
@pitfall(19, 23, 24)
def test_text_usage_and_alias_are_the_same_streamed_or_not(sim, client):
    pieces = ["Прив", "ет 👋\u2028", "\r\n\r\ndata: [DONE]\n\n", "."]
    for stream in (True, False):
        sim.script(Reply(pieces, usage=(120, 30, 100), cut_bytes=61))
        answer = client.send(system="Be brief.", stream=stream, max_tokens=64)
        assert (answer.finish, answer.text, answer.usage) == ("stop", "".join(pieces), (120, 30, 100))
        assert (answer.model, answer.rules) == ("gw-model", set())
        assert (sim.requests[-1].seen.system, sim.requests[-1].seen.max_tokens) == ("Be brief.", 64)


@pitfall(22, 29)
def test_an_unfinished_answer_never_looks_finished(sim, client):
    for ending, finish in (("length", "length"), ("content_filter", "filter")):
        sim.script(Reply("So far", finish=ending, usage=(5, 7)))
        answer = client.send()
        assert (answer.finish, answer.text, answer.usage[:2]) == (finish, "So far", (5, 7))
    sim.script(Reply("So far", raw_finish="SOMETHING_NEW"))
    assert client.send().finish != "stop"


@clause("S9", "R8")
@pitfall(26)
def test_a_broken_reply_fails_and_is_not_retried(sim, client):
    for fault, code in ((Fault.cut(), "provider_protocol_error"), (Fault.error(), "provider_failure")):
        sim.script(*[Reply(["Half ", "of it"], fault=fault)] * 2)
        streamed, plain = client.send(), client.send(stream=False)
        assert (streamed.finish, streamed.error_code) == ("failed", code)
        assert (plain.http.status_code // 100, plain.error_code) == (5, code)
    assert len(sim.requests) == 4


@clause("E1", "E3", "E4", "S11")
@pitfall(27, 28)
def test_an_early_failure_has_a_real_status_and_our_code(sim, client):
    for fault, status, code in (
        (Fault.overflow(), 4, "context_length_exceeded"),
        (Fault.status(400), 4, "provider_failure"),
        (Fault.status(500), 5, "provider_failure"),
    ):
        sim.script(fault)
        answer = client.send()
        assert (answer.http.status_code // 100, answer.error_code) == (status, code)
    sim.script(Fault.status(429, retry_after=48))
    limited = client.send().http
    assert (limited.status_code, limited.headers["retry-after"]) == (429, "48")
    unknown = client.send(model="other")
    assert (unknown.http.status_code, unknown.error_code) == (client.unknown_model_status, "unknown_model_alias")


@clause("E2", "X1", "X5")
@pitfall(30)
def test_no_secret_passes_in_either_direction(sim, client, caplog, request_log):
    sim.script(Fault.status(400, f"planted {sim.key}"))
    names = ("cookie", "user-agent", "x-api-key", "x-goog-api-key", "anthropic-beta", "x-session-id")
    answer = client.send("a private prompt", headers=dict.fromkeys(names, "planted"))
    assert not any("planted" in value for value in sim.requests[0].headers.values())
    for told in (answer.http.text, caplog.text, str(eventually(lambda: request_log))):
        assert not any(secret in told for secret in ("planted", sim.key, "private"))


@clause("A10", "A11")
@pitfall(8, 18, 20, 21, 34)
@pytest.mark.parametrize("thinking", [False, True], ids=["plain", "thinking"])
def test_a_tool_loop_keeps_its_state_and_its_prefix(sim, client, route, thinking):
    calls = [Call("weather", {"city": "Омск"}), Call("clock")][: 1 if route == "gigachat-v1" else 2]
    history, ids = client.user("Hi"), []
    for stream in (True, False, True):
        sim.script(Reply("Looking.", reasoning="Hm.", calls=calls))
        answer = client.send(history, tools=[WEATHER, CLOCK], thinking=thinking, stream=stream)
        assert (answer.finish, answer.text, answer.calls) == ("stop", "Looking.", calls)
        assert not answer.rules & LOST_STATE
        history += [*answer.replay, *client.results(answer.calls, "it snows")]
        ids += [call.id for call in answer.calls]
    assert len(set(ids)) == len(ids)
    earlier, later = (request.seen for request in sim.requests[-2:])
    assert later.messages[: len(earlier.messages)] == earlier.messages
    assert (later.calls, ["it snows" in result.text for result in later.results]) == (
        calls * 2,
        [True] * len(calls) * 2,
    )


@clause("S12")
@pitfall(22)
def test_a_call_that_was_cut_off_is_never_run(sim, client):
    for ending in (
        {"fault": Fault.cut_call()},
        {"finish": "length"},
        {"finish": "content_filter"},
        {"fault": Fault.cut()},
    ):
        for stream in (True, False):
            sim.script(Reply("Looking.", calls=[Call("weather", {"city": "Omsk"})], **ending))
            answer = client.send(tools=[WEATHER], stream=stream)
            assert (answer.finish != "stop", answer.calls) == (True, []), (ending, stream)


@clause("S15")
def test_the_tool_choice_is_sent_and_checked(sim, client):
    answer = client.send(tools=[WEATHER, CLOCK], choice="clock")
    assert (sim.requests[0].seen.tool_choice, [call.name for call in answer.calls]) == ("forced", ["clock"])
    for choice, reply in (("none", Reply(calls=[OMSK])), ("clock", Reply(calls=[OMSK])), ("required", Reply("No."))):
        sim.brain = lambda _, reply=reply: reply
        answer = client.send(tools=[WEATHER, CLOCK], choice=choice)
        assert (answer.finish, answer.calls) == ("failed", []), choice


@clause("S15")
def test_json_output_follows_its_schema_or_fails(sim, client):
    assert set(json.loads(client.send(schema=ANSWER_SCHEMA).text)) == {"answer"}
    assert sim.requests[0].seen.schema["properties"] == ANSWER_SCHEMA["properties"]
    sim.script('{"other": 1}')
    assert client.send(schema=ANSWER_SCHEMA).finish == "failed"


@clause("G3")
@pitfall(16, 17)
def test_any_tool_name_and_schema_makes_the_round_trip(sim, client):
    schema = {"type": "object", "properties": {"a": {"type": ["string", "null"]}, "b": {"enum": [1, 2]}, "c": {}}}
    names = ["web_search", "a.b", "a_b", "погода", "x" * 90 + "1", "x" * 90 + "2"]
    tools = [{**CLOCK, "name": name, "parameters": schema} for name in names]
    for position, name in enumerate(names):
        sim.brain = lambda seen, position=position: Reply(calls=[Call(seen.names[position])])
        assert client.send(tools=tools).calls == [Call(name)]


@clause("A10")
@pitfall(4, 6, 9, 10)
def test_any_history_is_repaired(client):
    odd = Call("no such: tool", {}, "eval:18/" + "x" * 99)
    damaged = Call("clock", {}, "call_gw1_AAAA")
    said, results = client.assistant, client.results
    histories = {
        "results in another order": said(calls=[OMSK, NOON]) + results([NOON, OMSK], "done"),
        "a repeated id": (said(calls=[OMSK]) + results([OMSK], "done")) * 2,
        "an odd id and an undeclared tool": said(calls=[odd]) + results([odd], ""),
        "damaged state": said(calls=[damaged]) + results([damaged], "done"),
        "no result": said(calls=[OMSK]) + client.user("Stop"),
        "no call": said("Hello") + results([OMSK], "done"),
        "blank text": said(" ") + client.user("And?"),
    }
    for name, history in histories.items():
        for settings in ({"tools": [WEATHER, CLOCK], "thinking": True}, {}):
            answer = client.send(client.user("Hi") + history, **settings)
            assert answer.finish == "stop", (name, answer.http.text)


@clause("G9", "A13")
@pitfall(11)
def test_images_and_documents_are_sent_as_files(sim, client):
    document = File(pdf(), "application/pdf")
    history = client.user("Look", File(png(1)), document) + client.assistant(calls=[OMSK])
    assert client.send(history + client.results([OMSK], "Here", File(png(2))), tools=[WEATHER]).finish == "stop"
    seen = sim.requests[0].seen
    assert [media.data for media in seen.media] == [png(1), pdf(), png(2)]
    assert "iVBOR" not in seen.text


@pytest.mark.parametrize("protocol", [name for name, client in CLIENTS.items() if client.has_stop])
@pytest.mark.parametrize("route", ["gigachat-v1", "openai-responses", "anthropic"])
def test_a_stop_sequence_ends_the_text(sim, client):
    sim.script(Reply(["One. EN", "D Two."]))
    answer = client.send(stop=["END"])
    assert (answer.finish, answer.text) == ("stop", "One. ")


@clause("A10")
@pytest.mark.parametrize("route", ["gigachat-v2", "anthropic", "gemini", "openai-responses"])
def test_a_web_search_names_its_sources_and_is_accepted_as_input(sim, client):
    for stream in (True, False):
        sim.script(Reply(["👋 Да. ", "Снег идёт", ". Всё."], search=Search(sources=[Source(cites="Снег идёт")])))
        answer = client.send(search=True, stream=stream)
        assert (answer.finish, answer.sources) == ("stop", [Source().url])
        assert answer.text == "👋 Да. Снег идёт. Всё."
        later = client.send(client.user("Hi") + answer.replay + client.user("And?"), search=True)
        assert (later.finish, later.rules & LOST_STATE) == ("stop", set())


@clause("A10")
@pitfall(8, 9)
@pytest.mark.parametrize("seed", range(2))
def test_a_conversation_can_change_route_at_any_turn(lab, protocol, seed):
    chance = random.Random(seed)
    sims, variables = all_routes(lab)
    for sim in sims.values():
        sim.brain = lambda seen: some_reply(chance, seen)
    history = []
    for _ in range(2):  # The second gateway stands for a restart, or for another replica.
        with Gateway(variables) as gateway:
            client = CLIENTS[protocol](gateway)
            history = history or client.user("Go")
            for _ in range(15):
                alias, thinking = chance.choice(list(sims)), chance.random() < 0.5
                answer = client.send(history, model=alias, tools=[WEATHER, CLOCK], thinking=thinking, search=True)
                assert answer.http.status_code == 200, (alias, answer.http.text, sims[alias].refusals)
                result = chance.choice(["done", '{"ok": true}', "", File(png(seed))])
                history += answer.replay + (
                    client.results(answer.calls, result) if answer.calls else client.user("And?")
                )
    # GigaChat refuses a state id if only some of its calls come back. The gateway then retries without it.
    refusals = [(alias, request.refusal) for alias, sim in sims.items() for request in sim.refusals]
    assert [
        each for each in refusals if not (each[0].startswith("gigachat") and "count does not match" in each[1])
    ] == []

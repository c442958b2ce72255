"""The same Chat request gets a reply of the same shape from every provider."""

import pytest

from tests.harness.chat import DONE, chat, chat_tool, results_for
from tests.harness.samples import ANSWER_SCHEMA, CLOCK, WEATHER, data_url, png, read_shared, said, shared_files
from tests.harness.sites import ALIAS, ROUTES
from tests.simulators import Call, Fault, Reply, Search, Source

TOOLS = [chat_tool(WEATHER), chat_tool(CLOCK)]
OMSK, TOMSK = Call("weather", {"city": "Омск"}), Call("weather", {"city": "Tomsk"})
STATE_LOSSES = {"history.foreign_state_dropped", "history.refused_state_dropped"}


def standard_fields(message):
    return {key: message[key] for key in ("role", "content", "tool_calls")}


@pytest.mark.clause("S1", "S2", "S6", "R5")
@pytest.mark.pitfall(23)
def test_a_text_reply_has_usage_and_the_model_alias(lab, route, stream):
    sim, gateway = lab.site(route)
    sim.script(Reply(["При", "вет\u2028", " 🌍"], usage=(100, 7, 60), cut_bytes=7))
    answer = chat(gateway, [said("developer", "Be brief."), said("user", "Hi")], stream=stream)
    assert (answer.text, answer.finish, answer.completion["model"]) == ("Привет\u2028 🌍", "stop", ALIAS)
    usage = answer.completion["usage"]
    assert (usage["prompt_tokens"], usage["completion_tokens"]) == (100, 7)
    assert usage["prompt_tokens_details"]["cached_tokens"] == 60
    assert "Be brief." in sim.requests[0].seen.system
    assert answer.rules == set()


def test_usage_is_streamed_only_when_asked_for(lab, route):
    _, gateway = lab.site(route)
    answer = chat(gateway, stream=True, stream_options=None)
    assert answer.chunks[-1] == DONE
    assert not any("usage" in chunk for chunk in answer.chunks[:-1])


@pytest.mark.clause("A10")
@pytest.mark.pitfall(8, 20, 21)
def test_a_tool_loop_continues_on_another_replica_with_only_the_standard_fields(lab, route, stream):
    sim, profile = lab.profile(route)
    replicas = [lab.gateway(lab.variables(profile), model=ALIAS) for _ in range(2)]
    sim.script(
        Reply("Looking.", reasoning=["Omsk ", "first."], calls=[OMSK]),
        Reply(reasoning="Now Tomsk.", calls=[TOMSK]),
        "It snows.",
    )
    messages, options = [said("user", "Weather?")], {"tools": TOOLS, "reasoning_effort": "high", "stream": stream}
    for gateway, call in zip(replicas, (OMSK, TOMSK), strict=True):
        answer = chat(gateway, messages, **options)
        assert (answer.finish, answer.runnable) == ("tool_calls", [(call.name, call.arguments)])
        messages += [standard_fields(answer.message), *results_for(answer.message, "snow")]
    answer = chat(replicas[0], messages, **options)
    assert (answer.text, answer.finish) == ("It snows.", "stop")
    assert not sim.refusals
    assert not answer.rules & STATE_LOSSES
    seen = sim.requests[-1].seen
    assert seen.calls == [OMSK, TOMSK]
    assert ["snow" in result.text for result in seen.results] == [True, True]


@pytest.mark.clause("R1", "A11")
def test_the_provider_request_does_not_depend_on_the_client_protocol(lab, route):
    sim, gateway = lab.site(route)
    sim.script(Reply(calls=[OMSK]))
    message = chat(gateway, tools=TOOLS).message
    (call,) = message["tool_calls"]
    call = {**call, "id": "call_1"}
    picture = data_url(png(), "image/png")
    parts = [{"type": "text", "text": "Hi"}, {"type": "image_url", "image_url": {"url": picture}}]
    past = {"role": "assistant", "content": "Looking.", "tool_calls": [call]}
    history = [said("system", "Be brief."), said("user", parts), past, *results_for(past)]
    chat(gateway, history, tools=TOOLS, max_tokens=2000, tool_choice="auto")
    items = [
        said("user", [{"type": "input_text", "text": "Hi"}, {"type": "input_image", "image_url": picture}]),
        said("assistant", "Looking."),
        {"type": "function_call", "call_id": "call_1", **call["function"]},
        {"type": "function_call_output", "call_id": "call_1", "output": "done"},
    ]
    tools = [{**tool, "strict": False} for tool in (WEATHER, CLOCK)]  # On Chat, an absent `strict` means false.
    gateway.ask(items, instructions="Be brief.", tools=tools, max_output_tokens=2000, store=False)
    assert [request.status for request in sim.requests] == [200] * 3
    assert sim.requests[1].body == sim.requests[2].body


@pytest.mark.pitfall(6, 20)
@pytest.mark.parametrize("route", [route for route in ROUTES if route != "gigachat-v1"])
def test_parallel_calls_stay_separate_and_get_their_results(lab, route, stream):
    sim, gateway = lab.site(route)
    sim.script(Reply(calls=[OMSK, TOMSK, Call("clock")]))
    answer = chat(gateway, tools=TOOLS, stream=stream)
    assert answer.runnable == [("weather", OMSK.arguments), ("weather", TOMSK.arguments), ("clock", {})]
    assert chat(gateway, [said("user", "Hi"), answer.message, *results_for(answer.message)], tools=TOOLS).text
    assert len(sim.requests[-1].seen.results) == 3


@pytest.mark.clause("A10")
@pytest.mark.pitfall(9)
def test_a_history_from_one_route_is_accepted_by_every_other(lab, route):
    sites = {name: lab.profile(name, alias=name) for name in ROUTES}
    gateway = lab.gateway(lab.variables(*(profile for _, profile in sites.values())))
    sites[route][0].script(Reply("Looking.", reasoning="Hm.", calls=[OMSK]))
    message = chat(gateway, model=route, tools=TOOLS, reasoning_effort="low").message
    for name, (sim, _) in sites.items():
        history = [said("user", "Hi"), message, *results_for(message)]
        assert chat(gateway, history, model=name, tools=TOOLS, reasoning_effort="low").text == "Hello"
        assert not sim.refusals
        assert sim.requests[-1].seen.calls == [OMSK]


def test_a_named_tool_is_forced(lab, route):
    _, gateway = lab.site(route)
    answer = chat(gateway, tools=TOOLS, tool_choice={"type": "function", "function": {"name": "clock"}})
    assert answer.runnable == [("clock", {})]


@pytest.mark.pitfall(16)
def test_a_name_that_providers_refuse_makes_the_round_trip(lab, route):
    sim, gateway = lab.site(route)
    name = "dart-mcp-server/read_package_uris"
    tools = [chat_tool({**CLOCK, "name": name})]
    answer = chat(gateway, tools=tools, tool_choice={"type": "function", "function": {"name": name}})
    assert answer.runnable == [(name, {})]
    assert chat(gateway, [said("user", "Hi"), answer.message, *results_for(answer.message)], tools=tools).text
    assert not sim.refusals


@pytest.mark.pitfall(22, 29)
@pytest.mark.parametrize("finish", ["length", "content_filter"])
def test_an_incomplete_reply_has_its_finish_reason(lab, route, finish):
    sim, gateway = lab.site(route)
    sim.script(Reply("So far", finish=finish))
    assert chat(gateway, stream=True).finish == finish


@pytest.mark.clause("S12")
@pytest.mark.pitfall(22)
def test_a_call_that_was_cut_off_cannot_be_run(lab, route, stream):
    sim, gateway = lab.site(route)
    sim.script(Reply(calls=[OMSK], fault=Fault.cut_call()))
    answer = chat(gateway, tools=TOOLS, stream=stream)
    assert (answer.finish, answer.runnable) == ("length", [])
    assert chat(gateway, [said("user", "Hi"), answer.message, said("user", "Go on")], tools=TOOLS).text == "Hello"


@pytest.mark.clause("S9", "S12")
@pytest.mark.pitfall(26)
@pytest.mark.parametrize("fault", ["cut", "no_terminal", "malformed", "error"])
def test_a_broken_stream_ends_with_an_error_and_no_call_to_run(lab, route, fault):
    sim, gateway = lab.site(route)
    sim.script(*[Reply("Looking.", calls=[OMSK], fault=getattr(Fault, fault)())] * 2)
    answer = chat(gateway, tools=TOOLS, stream=True)
    assert answer.error["code"] == ("provider_failure" if fault == "error" else "provider_protocol_error")
    assert (answer.finish, answer.runnable) == (None, [])
    plain = chat(gateway, tools=TOOLS)
    assert (plain.http.status_code, plain.error["code"]) == (502, answer.error["code"])


@pytest.mark.clause("S11")
@pytest.mark.pitfall(27, 28)
def test_a_context_overflow_gets_an_http_error_even_when_streaming(lab, route):
    sim, gateway = lab.site(route)
    sim.script(Fault.overflow())
    answer = chat(gateway, stream=True)
    assert (answer.http.status_code, answer.error["code"]) == (400, "context_length_exceeded")


def test_stop_is_sent_to_the_provider_or_applied_by_the_gateway(lab, route):
    sim, gateway = lab.site(route)
    sim.script(Reply(["One, t", "wo, EN", "D three"], usage=(5, 9), pace=0.002))
    answer = chat(gateway, stop="END", stream=True)
    # A simulator ignores `stop` and sends its whole scripted reply.
    left_to_the_provider = route in ("openai-chat", "gemini")
    assert answer.text == ("One, two, END three" if left_to_the_provider else "One, two, ")
    assert (b"END" in sim.requests[0].raw) == (left_to_the_provider or route == "anthropic")
    assert (answer.finish, answer.completion["usage"]["total_tokens"]) == ("stop", 14)


@pytest.mark.parametrize("thinking", [{"type": "enabled", "budget_tokens": 2048}, {"type": "adaptive"}])
def test_thinking_shows_as_reasoning_content(lab, route, thinking):
    sim, gateway = lab.site(route, profile={"dialect": "deepseek"} if route == "openai-chat" else None)
    sim.script(Reply("Four.", reasoning=["Two and ", "two."]))
    answer = chat(gateway, thinking=thinking, stream=True)
    assert (answer.message["reasoning_content"], answer.text) == ("Two and two.", "Four.")


def test_a_schema_for_the_output_reaches_the_provider(lab, route):
    sim, gateway = lab.site(route)
    wanted = {"type": "json_schema", "json_schema": {"name": "answer", "schema": ANSWER_SCHEMA, "strict": True}}
    assert chat(gateway, response_format=wanted).text.startswith('{"answer":')
    assert sim.requests[0].seen.schema["required"] == ["answer"]


@pytest.mark.parametrize("route", ["gigachat-v2", "openai-responses", "anthropic", "gemini"])
def test_a_search_gives_citations_that_count_characters(lab, route, stream):
    sim, gateway = lab.site(route)
    sources = [Source("https://a.example/", "A", "в Омске снег"), Source("https://b.example/", "B", "ветер")]
    sim.script(Reply("🌨 Сегодня в Омске снег, и ветер.", search=Search("погода", sources)))
    place = {"type": "approximate", "approximate": {"country": "RU"}}
    answer = chat(gateway, web_search_options={"user_location": place}, stream=stream)
    cited = [annotation["url_citation"] for annotation in answer.message["annotations"]]
    assert [citation["url"] for citation in cited] == [source.url for source in sources]
    for citation, source in zip(cited, sources, strict=True):
        assert answer.text[citation["start_index"] : citation["end_index"]].endswith(source.cites)
    assert chat(gateway, [said("user", "Hi"), answer.message, said("user", "Thanks")]).text == "Hello"


@pytest.mark.clause("A7")
@pytest.mark.parametrize("file", shared_files("requests/opencode/*-chat-*.json"))
def test_what_opencode_sends_is_served(lab, route, file):
    body = read_shared(file)
    sim, gateway = lab.site(route)
    answer = chat(gateway, **{**body, "model": ALIAS})
    assert (answer.text, sim.refusals) == ("Hello", [])
    seen = sim.requests[-1].seen
    assert len(seen.functions) == len(body["tools"])
    assert len(seen.results) == sum(message["role"] == "tool" for message in body["messages"])
    assert sum(media.mime == "image/png" for media in seen.media) == str(body).count("data:image/png")

"""A hosted tool runs as it was asked for, or is withheld and the model is told, or is refused with its path."""

import json

import pytest

from gateway.core.errors import ErrorCode, GatewayError
from tests.harness.offline import decoded, plan_for, selection_for, upstream_body
from tests.harness.samples import CLOCK, WEATHER, said, user

pytestmark = pytest.mark.clause("A9", "A13")

SELECTIONS = {
    "gigachat-v1": selection_for("gigachat", "GigaChat-3-Ultra", api_mode="v1"),
    "gigachat-v2": selection_for("gigachat", "GigaChat-3-Ultra", api_mode="v2"),
    "anthropic": selection_for("anthropic", "claude-sonnet-4-6"),
    "gemini": selection_for("gemini", "gemini-3-pro-preview"),
    "gemini-image": selection_for("gemini", "gemini-2.5-flash-image"),
    "openai-chat": selection_for("openai_compatible", "gpt-4.1", dialect="openai"),
    "openai-responses": selection_for("openai_responses", "gpt-5"),
}
AGENT_ROUTES = [route for route in SELECTIONS if route != "gemini-image"]
SEARCH = {"type": "web_search"}
OFFLINE = {**SEARCH, "external_web_access": False}
DOMAINS = {"filters": {"allowed_domains": ["docs.example.com"]}}
CODE = {"type": "code_interpreter", "container": {"type": "auto"}}
FILE_SEARCH = {"type": "file_search", "vector_store_ids": ["vs_1"]}
NO_SEARCH = "web search is not available"


def sent(route, **body):
    return upstream_body(plan_for(SELECTIONS[route], **body))


def refused_at(route, **body):
    with pytest.raises(GatewayError) as raised:
        sent(route, **body)
    assert raised.value.code in (ErrorCode.UNSUPPORTED_SEMANTIC, ErrorCode.INVALID_REQUEST)
    return raised.value.param


def echoed(route, **body):
    plan = plan_for(SELECTIONS[route], **body)
    response = decoded(body).writer("gw-model", plan.omitted).start()[0]["response"]
    return json.loads(bytes(response["tools"]))


def container(**fields):
    return {**CODE, "container": {"type": "auto", **fields}}


def drawing(**options):
    return {"type": "image_generation", **options}


@pytest.mark.parametrize("route", [route for route in AGENT_ROUTES if route != "openai-responses"])
@pytest.mark.parametrize("tool", [OFFLINE, OFFLINE | DOMAINS])
def test_an_offline_search_is_withheld_and_the_model_is_told(route, tool):
    body, plain = (sent(route, tools=tools, instructions="Be brief.") for tools in ([WEATHER, tool], [WEATHER]))
    assert (body.get("tools"), body.get("functions")) == (plain.get("tools"), plain.get("functions"))
    assert NO_SEARCH in json.dumps(body)
    assert NO_SEARCH not in json.dumps(plain)
    assert [each["type"] for each in echoed(route, tools=[WEATHER, tool])] == ["function"]
    assert refused_at(route, tools=[tool], tool_choice=SEARCH) == "tool_choice"


@pytest.mark.parametrize("route", ["gigachat-v2", "anthropic", "gemini", "openai-responses"])
def test_a_live_search_is_sent_and_echoed(route):
    tools = [{**SEARCH, "external_web_access": True, "filters": {"allowed_domains": None}}]
    body = sent(route, tools=tools)
    assert "search" in json.dumps(body["tools"]).lower()
    assert NO_SEARCH not in json.dumps(body)
    assert echoed(route, tools=tools)[0]["external_web_access"] is True


def test_openai_gets_every_restriction():
    tools = [OFFLINE | DOMAINS, container(file_ids=["file-1"], network_policy={"type": "disabled"})]
    body = sent("openai-responses", tools=tools, max_tool_calls=1)
    assert (body["tools"], body["max_tool_calls"]) == (tools, 1)


@pytest.mark.parametrize(
    ("routes", "tool", "option"),
    [
        ("gigachat-v2 gemini", SEARCH | DOMAINS, "filters.allowed_domains"),
        ("gigachat-v2 gemini anthropic", {**SEARCH, "search_content_types": ["image"]}, "search_content_types"),
        ("gigachat-v2 gemini anthropic", container(network_policy={"type": "disabled"}), "container.network_policy"),
        ("gigachat-v2 gemini anthropic", container(file_ids=["file-1"]), "container.file_ids"),
        ("gigachat-v2 gemini anthropic", container(novelty=0), "container.novelty"),
        ("gigachat-v2 gemini anthropic", {**CODE, "container": "cntr_1"}, "container"),
        ("gemini anthropic openai-responses", {**CODE, "allowed_callers": ["programmatic"]}, "allowed_callers"),
        ("gigachat-v1 gemini-image", drawing(input_image_mask={"file_id": "f"}), "input_image_mask.file_id"),
        ("gigachat-v1 gemini-image", drawing(action="edit"), "action"),
        ("gigachat-v2 gemini-image", drawing(background="transparent"), "background"),
        ("gigachat-v2 gemini-image", drawing(output_format="svg"), "output_format"),
        ("gigachat-v2 gemini-image", drawing(size="1536x864"), "size"),
    ],
)
def test_an_option_that_cannot_be_enforced_is_refused_with_its_path(routes, tool, option):
    for route in routes.split():
        assert refused_at(route, tools=[tool]) == f"tools[0].{option}", route


@pytest.mark.parametrize(
    ("tool", "left"),
    [
        ({**SEARCH, "search_context_size": "high", "search_content_types": ["text", "image"]}, SEARCH),
        (container(memory_limit="4g", file_ids=[]), CODE),
        (drawing(quality="high", size="1024x1024", output_format="png"), drawing()),
    ],
)
def test_an_option_of_style_or_cost_is_ignored_and_not_echoed(tool, left):
    assert sent("gigachat-v2", tools=[tool]) == sent("gigachat-v2", tools=[left])
    assert echoed("gigachat-v2", tools=[tool]) == [left]


@pytest.mark.parametrize("route", ["gigachat-v2", "gemini", "anthropic", "openai-responses"])
def test_the_location_of_the_user_reaches_the_model(route):
    assert "Omsk" in json.dumps(sent(route, tools=[{**SEARCH, "user_location": {"city": "Omsk"}}]))


@pytest.mark.parametrize(
    ("route", "tools"),
    [
        ("gigachat-v2", [SEARCH]),
        ("gemini", [SEARCH]),
        ("anthropic", [CODE]),
        ("anthropic", [SEARCH, {"type": "web_fetch"}]),
    ],
)
def test_a_call_limit_that_cannot_be_enforced_is_refused(route, tools):
    assert refused_at(route, tools=tools, max_tool_calls=1) == "max_tool_calls"
    assert sent(route, tools=[WEATHER, OFFLINE], max_tool_calls=1) == sent(route, tools=[WEATHER, OFFLINE])


@pytest.mark.parametrize(("cap", "max_uses", "choice"), [(3, 2, "auto"), (1, 1, "none")])
def test_anthropics_limit_covers_a_turn_that_is_resumed(cap, max_uses, choice):
    content = [
        {"type": "server_tool_use", "id": "a", "name": "web_search", "input": {"query": "q"}},
        {"type": "web_search_tool_result", "tool_use_id": "a", "content": []},
    ]
    reader = plan_for(SELECTIONS["anthropic"], tools=[SEARCH], max_tool_calls=cap).reader
    reader.begin("application/json")
    reader.feed(json.dumps({"type": "message", "content": content, "stop_reason": "pause_turn"}).encode())
    reader.end()
    body = reader.continuation().body
    assert (body["tools"][0]["max_uses"], body["tool_choice"]["type"]) == (max_uses, choice)


@pytest.mark.parametrize("route", AGENT_ROUTES)
@pytest.mark.parametrize(
    "tool",
    [
        FILE_SEARCH,
        {"type": "mcp", "server_label": "d", "connector_id": "c"},
        {"type": "shell"},
        {"type": "apply_patch"},
    ],
)
def test_a_tool_that_no_route_runs_is_refused(route, tool):
    assert refused_at(route, tools=[WEATHER, tool]) == "tools[1]"


def test_only_search_is_withheld_by_a_route_that_lacks_it():
    assert refused_at("gigachat-v1", tools=[CODE]) == refused_at("anthropic", tools=[drawing()]) == "tools[0]"
    assert NO_SEARCH in json.dumps(sent("gigachat-v1", tools=[SEARCH | DOMAINS]))


@pytest.mark.parametrize("choice", ["none", {"type": "function", "name": "weather"}])
def test_a_tool_that_may_not_be_called_is_withheld(choice):
    body = sent("gigachat-v2", tools=[WEATHER, FILE_SEARCH, SEARCH | DOMAINS], tool_choice=choice)
    assert [list(tool) for tool in body["tools"]] == [["functions"]]


def test_a_search_among_tools_that_are_all_offered_is_not_needed():
    assert sent("anthropic", tools=[WEATHER, {"type": "tool_search"}]) == sent("anthropic", tools=[WEATHER])


def test_a_second_declaration_cannot_lose_its_restriction():
    assert refused_at("anthropic", tools=[SEARCH, SEARCH | DOMAINS]) == "tools[1]"
    assert sent("anthropic", tools=[SEARCH, SEARCH]) == sent("anthropic", tools=[SEARCH])


def found(call_id, tools):
    return [
        {"type": "tool_search_call", "call_id": call_id},
        {"type": "tool_search_output", "call_id": call_id, "tools": tools},
    ]


@pytest.mark.clause("A10")
def test_a_hosted_tool_in_a_history_never_ends_the_conversation():
    body = sent("gigachat-v2", input=[user("Hi"), *found("a", [FILE_SEARCH, SEARCH | DOMAINS])])
    assert "tools" not in body
    assert "file_search tool is not available" in json.dumps(body)


@pytest.mark.clause("A11")
def test_the_note_stays_the_same_as_the_history_grows():
    first = sent("gigachat-v2", tools=[OFFLINE], input=[user("Hi")])["messages"]
    later = sent("gigachat-v2", tools=[OFFLINE], input=[user("Hi"), said("assistant", "Yes"), user("And?")])["messages"]
    assert later[: len(first)] == first


def test_a_dropped_tool_comes_back_when_a_search_finds_it_again():
    tools = [{**CLOCK, "name": f"t{number}"} for number in range(129)]
    history = [user("Hi"), *found("a", tools)]
    for items, dropped in ((history, "t0"), (history + found("b", tools[:1]), "t1")):
        body = sent("openai-chat", input=items)
        assert {tool["name"] for tool in tools} - {tool["function"]["name"] for tool in body["tools"]} == {dropped}
        assert "search for it again" in json.dumps(body["messages"][0])


def test_a_response_that_must_be_stored_elsewhere_is_refused():
    routing = {"routing_key": "eu"}
    assert refused_at("anthropic", storage_routing=routing) == "storage_routing"
    assert sent("anthropic", storage_routing=routing, store=False) == sent("anthropic")


def test_the_echo_omits_a_withheld_tool_in_every_kind_of_reply(lab):
    _, gateway = lab.site("gigachat-v2")
    tools = [OFFLINE, WEATHER]
    answers = [gateway.stream(tools=tools), *(gateway.ask(tools=tools, **more) for more in ({}, {"store": False}))]
    job = gateway.sdk.responses.create(model="gw-model", input="Hi", tools=tools, background=True)
    assert [[tool["type"] for tool in answer.response["tools"]] for answer in answers] == [["function"]] * 3
    assert [tool.type for tool in job.tools] == ["function"]


def test_chat_tells_the_model_of_a_search_that_it_lacks_and_refuses_a_token_ban(lab):
    sim, gateway = lab.site("gigachat-v1")

    def chat(**fields):
        return gateway.http.post(
            "/chat/completions", json={"model": "gw-model", "messages": [said("user", "Hi")], **fields}
        )

    assert chat(web_search_options={}).status_code == 200
    assert NO_SEARCH in sim.requests[-1].seen.text
    assert chat(logit_bias={"1": -100}).json()["error"]["param"] == "logit_bias"
    assert chat(logit_bias={"1": -5}).status_code == 200

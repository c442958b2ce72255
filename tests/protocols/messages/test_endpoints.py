"""Paths, keys, errors, token counts and the model list of the Messages API, mostly through the `anthropic` SDK."""

import anthropic
import pydantic
import pytest

from tests.conformance.test_switching import all_routes
from tests.diagnostics.helpers import flush
from tests.harness.messages import VERSION, messages_tool, sdk_for, send, tool_result
from tests.harness.office import bearer
from tests.harness.samples import WEATHER, said
from tests.harness.sites import ROUTES
from tests.simulators import Call, Fault, Reply

clause, pitfall = pytest.mark.clause, pytest.mark.pitfall

HI = {"model": "gw-model", "max_tokens": 4096, "messages": [said("user", "Hi")]}


@clause("A10")
@pitfall(8, 9)
def test_the_sdk_changes_provider_in_the_middle_of_a_tool_loop(lab, stream):
    sims, variables = all_routes(lab)
    client, history = sdk_for(lab.gateway(variables)), [said("user", "Hi")]
    for step, alias in enumerate([*ROUTES, *ROUTES]):
        sims[alias].script(Reply("Looking.", reasoning="Hm.", calls=[Call("weather", {"city": str(step)})]))
        request = {**HI, "model": alias, "messages": history, "tools": [messages_tool(WEATHER)]}
        if stream:
            with client.messages.stream(**request, thinking={"type": "adaptive"}) as events:
                message = events.get_final_message()
        else:
            message = client.messages.create(**request, thinking={"type": "adaptive"})
        (call,) = [block for block in message.content if block.type == "tool_use"]
        assert (message.model, message.stop_reason, call.input) == (alias, "tool_use", {"city": str(step)})
        seen = sims[alias].requests[-1].seen
        assert [each.arguments["city"] for each in seen.calls] == [str(earlier) for earlier in range(step)]
        history += [said("assistant", message.content), said("user", [tool_result(call.id)])]
    assert [sim.refusals for sim in sims.values()] == [[]] * len(sims)


class Verdict(pydantic.BaseModel):
    guilty: bool


def test_the_sdk_parses_an_answer_and_sends_it_back(lab):
    sim, gateway = lab.site("gigachat-v2")
    sim.script('{"guilty": false}')
    parsed = sdk_for(gateway).messages.parse(**HI, output_format=Verdict)
    assert parsed.parsed_output == Verdict(guilty=False)
    replayed = [block.model_dump(warnings=False) for block in parsed.content]
    assert send(gateway, [*HI["messages"], said("assistant", replayed), said("user", "Sure?")]).rules == set()


@pitfall(26)
def test_the_sdk_raises_when_a_stream_fails(lab):
    sim, gateway = lab.site("gigachat-v1")
    sim.script(Reply("Half", fault=Fault.cut()))
    with pytest.raises(anthropic.APIStatusError, match="the connection was cut"):
        list(sdk_for(gateway).messages.create(**HI, stream=True))


@clause("E1", "E4")
@pitfall(27, 28)
def test_errors_have_anthropics_types_and_statuses(lab):
    sim, gateway = lab.site("anthropic", profile={"max_retries": 0})
    for fault, expected in (
        (Fault.status(400), (400, "invalid_request_error", "false")),
        (Fault.status(401), (424, "api_error", "false")),
        (Fault.status(429, retry_after=48), (429, "rate_limit_error", None)),
        (Fault.status(500), (502, "api_error", None)),
        (Fault.status(529), (529, "overloaded_error", None)),
    ):
        sim.script(fault)
        answer = send(gateway)
        assert (answer.http.status_code, answer.error["type"], answer.http.headers.get("x-should-retry")) == expected
    sim.script(Fault.overflow())
    assert send(gateway).error["message"].startswith("prompt is too long")
    with pytest.raises(anthropic.NotFoundError, match="no model of that name"):
        sdk_for(gateway).messages.create(**{**HI, "model": "other"})


@clause("R6")
@pytest.mark.parametrize("configured", ["v1", "v2"])
def test_only_a_version_in_the_base_url_selects_gigachats_api(lab, configured):
    sim, gateway = lab.built_in({"GATEWAY_GIGACHAT_API_MODE": configured}, prefix="")
    for prefix, mode in {"": configured, "/v1": configured, "/v2": "v2", "/v2/v1": "v2", "/v1/v1": "v1"}.items():
        assert gateway.http.post(f"{prefix}/messages", json={**HI, **gateway.defaults}).status_code == 200
        assert sim.requests[-1].path == f"/{mode}/chat/completions"


def test_keys_scopes_and_the_usage_log_apply(office):
    sim, gateway = office.site()
    allowed, other = office.key("ann", "--endpoint", "messages"), office.key("bob", "--endpoint", "chat")
    sim.script(*[Reply("Hello", usage=(120, 30, 100))] * 2)
    for credential in ({"api_key": allowed}, {"api_key": None, "auth_token": allowed}):
        assert sdk_for(gateway, **credential).messages.create(**HI).content[0].text == "Hello"
    row = office.rows(gateway, 2)[0]
    assert (row["key"], row["endpoint"], row["input_tokens"]) == ("ann", "POST /messages", 120)
    with pytest.raises(anthropic.PermissionDeniedError):
        sdk_for(gateway, api_key=other).messages.count_tokens(model="gw-model", messages=HI["messages"])
    wrong = send(gateway, headers=bearer("wrong"))
    assert (wrong.error["type"], wrong.http.headers["x-should-retry"]) == ("authentication_error", "false")


@clause("X6")
def test_a_failure_can_be_explained_without_the_prompt(office):
    sim, gateway = office.site("openai-chat")
    sim.script(Fault.status(400, "Bad content: the private plans of Ann"))
    answer = send(gateway, "the private plans of Ann")
    flush(gateway)
    explanation = office.output("explain", answer.http.headers["x-request-id"])
    assert "gateway explain" in answer.error["message"]
    assert ("Bad content" in explanation, "plans of Ann" in explanation) == (True, False)


@clause("S2")
def test_tokens_are_counted_by_the_provider_or_not_at_all(lab, route):
    _, gateway = lab.site(route)

    def count(**fields):
        return sdk_for(gateway).messages.count_tokens(model="gw-model", messages=HI["messages"], **fields).input_tokens

    if route == "openai-chat":
        with pytest.raises(anthropic.NotFoundError, match="cannot count tokens"):
            count()
    else:
        assert 0 < count() < count(tools=[messages_tool(WEATHER)])


def test_the_model_list_has_anthropics_format_only_on_request(lab):
    _, gateway = lab.built_in()
    chat_models = [model["slug"] for model in gateway.http.get("/models").json()["models"]]
    for base_url in (gateway.origin, f"{gateway.origin}/v2"):
        models = sdk_for(gateway, base_url=base_url).models
        assert [model.id for model in models.list(limit=2)] == chat_models
    assert [model.id for model in models.list(limit=1, before_id=chat_models[2])] == chat_models[1::-1]
    model = anthropic.types.ModelInfo.model_validate(models.retrieve("GigaChat-2-Max").to_dict())
    assert (model.type, model.max_input_tokens, model.max_tokens) == ("model", 128_000, 8192)
    for query in ({"limit": "0"}, {"limit": "many"}, {"after_id": "other"}):
        assert gateway.http.get("/models", params=query, headers=VERSION).json()["error"]["param"] in query
    with pytest.raises(anthropic.NotFoundError, match="not_found_error"):
        models.retrieve("other")

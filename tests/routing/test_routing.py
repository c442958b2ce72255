"""How a request gets its route, and the route its handler."""

import pytest

from gateway.core.context import RequestContext
from gateway.core.profile import Feature, Support
from gateway.core.selection import HandlerKind
from tests.harness.gateway import eventually
from tests.harness.offline import selection_for
from tests.harness.samples import user
from tests.harness.sites import ROUTES
from tests.simulators import Fault
from tests.simulators.gigachat import GigaChat

clause, pitfall = pytest.mark.clause, pytest.mark.pitfall


@clause("R1", "A1")
def test_the_steps_come_in_order(lab):
    _, gateway = lab.built_in()
    unportable = [user("Hi"), {"type": "computer_call", "call_id": "a"}]
    assert gateway.ask(unportable, model="nobody", temperature="hot").error["param"] == "temperature"
    assert gateway.ask(unportable, model="nobody").error["code"] == "unknown_model_alias"
    assert gateway.ask(unportable).error["param"] == "input[1]"


@clause("R2", "R7")
@pytest.mark.parametrize("route", ROUTES)
def test_each_route_publishes_its_handler_and_status(lab, route):
    _, gateway = lab.site(route, model_keys={"support_status": "stable"})
    (published,) = gateway.http.get("/bridge/models").json()["models"]
    native = route.startswith("gigachat")
    assert published["handler"] == ("native_gigachat" if native else "normalized_bridge")
    assert published["support_status"] == ("stable" if native else "technical_preview")
    (detailed,) = gateway.http.get("/bridge/capabilities", params={"model": "gw-model"}).json()["models"]
    assert set(detailed["capabilities"]) == set(Feature)
    assert detailed["capabilities"]["functions"] == "supported"


@clause("R3")
def test_a_selection_is_deeply_immutable_and_made_once():
    selection = selection_for("gigachat", "GigaChat-2-Max")
    assert selection.handler is HandlerKind.NATIVE_GIGACHAT
    for holder, name in ((selection, "api_mode"), (selection.profile, "base_url"), (selection.model.policy, "on_loss")):
        with pytest.raises(AttributeError):
            setattr(holder, name, None)
    with pytest.raises(TypeError):
        selection.capabilities[Feature.IMAGE] = Support.UNSUPPORTED
    context = RequestContext()
    assert context.set_selection(selection) is context.selection
    with pytest.raises(RuntimeError):
        context.set_selection(selection)


@clause("R3", "S10")
def test_there_is_no_fallback_to_another_account(lab):
    (first, one), (second, other) = (lab.profile("gigachat-v1", alias=alias) for alias in "ab")
    gateway = lab.gateway(lab.variables(one, other))
    first.script(*[Fault.status(503)] * 3)
    assert gateway.ask(model="a").http.status_code == 502
    assert (len(first.requests), second.traffic) == (3, [])
    assert gateway.ask(model="b").status == "completed"
    assert (first.oauth_calls, second.oauth_calls) == (1, 1)


@clause("R4", "R5")
def test_the_built_in_route_serves_exact_names(lab):
    sim, gateway = lab.built_in()
    assert gateway.ask(model="GigaChat-2-Pro").response["model"] == "GigaChat-2-Pro"
    for near in ("gigachat-2-pro", "GigaChat-2-Pro ", "GigaChat-2-Lite"):
        error = gateway.ask(model=near).error
        assert (error["code"], error["param"]) == ("unknown_model_alias", "model")
    assert [request.seen.model for request in sim.requests] == ["GigaChat-2-Pro"]


@clause("R6")
@pytest.mark.parametrize(
    ("prefix", "configured", "used"), [("", None, "v1"), ("", "V2", "v2"), ("/v1", "v2", "v1"), ("/v2", None, "v2")]
)
def test_the_prefix_chooses_gigachats_api(lab, prefix, configured, used):
    sim, gateway = lab.built_in({"GATEWAY_GIGACHAT_API_MODE": configured or ""}, prefix=prefix)
    assert gateway.ask().status == "completed"
    assert sim.requests[0].path == f"/{used}/chat/completions"
    assert gateway.http.get("/models").status_code == gateway.http.get("/health").status_code == 200


@clause("R6")
@pytest.mark.parametrize(("route", "path"), [("gigachat-v1", "/v1/chat/completions"), ("anthropic", "/v1/messages")])
def test_a_profile_wins_over_the_prefix(lab, route, path):
    sim, gateway = lab.site(route)
    assert gateway.http.post(f"{gateway.origin}/v2/responses", json=gateway.body()).status_code == 200
    assert sim.requests[0].path == path


@clause("R8")
@pytest.mark.parametrize(("status", "attempts"), [(429, 3), (502, 3), (503, 3), (500, 1), (400, 1), (402, 1), (504, 1)])
def test_only_some_failures_are_retried_and_only_so_often(lab, status, attempts):
    sim, gateway = lab.built_in()
    sim.script(*[Fault.status(status)] * 5)
    assert gateway.ask().http.status_code != 200
    assert len(sim.requests) == attempts


@clause("R9")
def test_with_no_model_list_the_provider_checks_the_name(lab):
    sim = lab.enter_context(GigaChat(models=["Newest"]))
    sim.disturb("/models", Fault.status(500))
    gateway = lab.gateway(sim.env())
    assert "GigaChat-2-Max" in [model["slug"] for model in gateway.http.get("/models").json()["models"]]
    assert gateway.ask(model="Newest").status == "completed"
    assert gateway.ask(model="Nobody").error["code"] == "unknown_model_alias"
    assert len(sim.requests) == 2


@clause("R9")
def test_the_model_list_is_refreshed_and_the_last_one_is_kept_during_an_outage(lab, monkeypatch):
    monkeypatch.setattr("gateway.routing.inventory.REFRESH_INTERVAL", 0.01)
    sim, gateway = lab.built_in()
    sim.models = [*sim.models, "GigaChat-4"]
    eventually(lambda: gateway.http.get("/models/GigaChat-4").status_code == 200)
    sim.disturb("/models", Fault.status(500))
    eventually(lambda: sim.traffic[-1].status == 500)
    assert gateway.ask(model="GigaChat-4").status == "completed"
    assert gateway.ask(model="Nobody").error["code"] == "unknown_model_alias"
    assert len(sim.requests) == 1


@clause("R9")
def test_gigachat_model_serves_a_request_that_names_none(lab):
    _, gateway = lab.built_in({"GIGACHAT_MODEL": "GigaChat-2-Pro"}, model=None)
    assert gateway.ask().response["model"] == "GigaChat-2-Pro"
    _, gateway = lab.built_in(model=None)
    assert (gateway.ask().error["code"], gateway.ask().error["param"]) == ("invalid_request", "model")


@pitfall(33)
def test_one_list_serves_openai_and_codex(lab):
    _, gateway = lab.built_in()
    assert {"GigaChat-2", "EmbeddingsGigaR"} <= {model.id for model in gateway.sdk.models.list()}
    assert gateway.sdk.models.retrieve("GigaChat-2").id == "GigaChat-2"
    missing = gateway.http.get("/models/nobody")
    assert (missing.status_code, missing.json()["error"]["code"]) == (404, "unknown_model_alias")
    entries = {model["slug"]: model for model in gateway.http.get("/models?client_version=0.177.3").json()["models"]}
    assert "EmbeddingsGigaR" not in entries
    lite, ultra = entries["GigaChat-2"], entries["GigaChat-3-Ultra"]
    assert (lite["context_window"], lite["apply_patch_tool_type"], lite["input_modalities"]) == (
        128_000,
        "freeform",
        ["text"],
    )
    assert [level["effort"] for level in ultra["supported_reasoning_levels"]] == ["low", "medium", "high"]
    assert "apply_patch" in ultra["base_instructions"]


@clause("E1")
@pytest.mark.parametrize(
    ("method", "path", "status"), [("GET", "/nowhere", 404), ("PUT", "/models", 405), ("GET", "/v1/models", 404)]
)
def test_an_unknown_endpoint_gets_the_usual_error(lab, method, path, status):
    reply = lab.built_in()[1].http.request(method, path)
    assert (reply.status_code, reply.json()["error"]["code"]) == (status, "not_found")
    assert reply.headers["x-request-id"].startswith("req_")

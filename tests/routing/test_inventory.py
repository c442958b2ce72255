"""What the gateway learns from a server about its models, and the checks against a local server's silent drops."""

import asyncio
import json

import pytest

from gateway.config.presets import PRESETS, preset_profile
from gateway.core.environment import Environment
from gateway.core.profile import Feature, Support
from gateway.providers import provider_for
from tests.simulators import Call, Reply
from tests.simulators.anthropic import Anthropic
from tests.simulators.faults import Fault
from tests.simulators.gemini import Gemini
from tests.simulators.openai_chat import OpenAIChat

TOOL = {"type": "function", "name": "now", "parameters": {"type": "object", "properties": {}}}


def serve(lab, name, sim, **variables):
    sim = lab.enter_context(sim)
    variables |= {"GATEWAY_PROVIDERS": f"{name}={sim.origin}", PRESETS[name].key_variable: sim.key}
    gateway = lab.gateway(variables, model=f"{name}/{sim.model}")
    gateway.run(gateway.pipeline.routes.all[0].inventory.attempted.wait())
    return sim, gateway


def windows(gateway):
    return {model["slug"]: model["context_window"] for model in gateway.http.get("/models").json()["models"]}


@pytest.mark.parametrize("name", ["anthropic", "gemini", "vllm", "llamacpp", "custom"])
def test_the_servers_own_window_is_published_and_the_model_answers(lab, name):
    simulator = {"anthropic": Anthropic, "gemini": Gemini}.get(name)
    options = {} if simulator else {"dialect": "llamacpp" if name == "custom" else name}
    sim, gateway = serve(lab, name, (simulator or OpenAIChat)(window=54_321, **options))
    assert windows(gateway)[f"{name}/{sim.model}"] == 54_321
    assert gateway.ask().response["model"] == f"{name}/{sim.model}"
    assert sim.requests[0].seen.model == sim.model


def test_a_listed_name_that_is_too_long_does_not_break_the_list(lab):
    _, gateway = serve(lab, "vllm", OpenAIChat("vllm", models=["short", "x" * 300]))
    assert list(windows(gateway)) == ["vllm/short"]


def test_ollama_loads_only_the_named_model_and_its_window_is_remembered(lab):
    sim, gateway = serve(lab, "ollama", OpenAIChat("ollama", window=32_768), GATEWAY_PROVIDER_MODELS="ollama/qwen3:8b")
    expected = {"ollama/qwen3:8b": 32_768, "ollama/gpt-oss:120b": 4096}
    assert (windows(gateway), sim.loaded) == (expected, {"qwen3:8b"})
    sim.loaded.clear()
    gateway.run(gateway.pipeline.routes.all[0].inventory.refresh())
    assert (windows(gateway), sim.loaded) == (expected, set())


@pytest.mark.parametrize("dialect", ["ollama", "llamacpp", "vllm"])
def test_a_static_profile_gets_the_window_of_its_local_server_unless_it_states_one(lab, dialect):
    for keys, expected in (({}, 8192), ({"context_window": 6000}, 6000)):
        _, gateway = lab.site("openai-chat", profile={"dialect": dialect}, model_keys=keys, window=8192)
        assert windows(gateway) == {"gw-model": expected}


@pytest.mark.clause("A8")
@pytest.mark.parametrize("name", ["ollama", "custom"])
def test_a_prompt_that_ollama_would_cut_is_never_sent_for_an_answer(lab, name):
    sim, gateway = serve(lab, name, OpenAIChat("ollama", window=300))
    error = gateway.stream("word " * 2000).error
    assert (error["code"], sim.requests) == ("context_length_exceeded", [])
    assert "OLLAMA_CONTEXT_LENGTH" in error["message"]


def test_ollama_gets_an_output_limit_that_ends_with_the_window(lab):
    sim, gateway = serve(lab, "ollama", OpenAIChat("ollama", window=300))
    sim.script(Reply(calls=[Call("now", {})]), "Noon.", "Hi.")
    [call] = gateway.ask(tools=[TOOL]).items("function_call")
    result = {"type": "function_call_output", "call_id": call["call_id"], "output": "12:00"}
    assert gateway.ask([{"role": "user", "content": "Hi"}, call, result], tools=[TOOL]).text == "Noon."
    gateway.ask(max_output_tokens=50)
    first, second, third = (request.body["max_tokens"] for request in sim.requests)
    assert 300 > first > second > third == 50


def test_a_failed_check_on_ollama_fails_the_request(lab):
    sim, gateway = serve(lab, "ollama", OpenAIChat("ollama"))
    sim.disturb("/api/chat", Fault.status(404))
    assert "A proxy must pass on /api" in gateway.ask().error["message"] and sim.requests == []


@pytest.mark.clause("A8")
def test_tools_that_llama_cpp_would_drop_are_refused_also_after_it_restarts(lab):
    sim, gateway = serve(lab, "llamacpp", OpenAIChat("llamacpp"))
    assert gateway.ask(tools=[TOOL]).status == "completed"
    sim.template_has_tools = False
    error = gateway.ask(tools=[TOOL]).error
    assert (error["code"], error["param"], len(sim.requests)) == ("unsupported_semantic", "tools", 1)
    assert "--chat-template-file" in error["message"]
    assert gateway.ask().status == "completed"


@pytest.mark.clause("R5")
def test_an_unlisted_name_goes_only_to_a_server_that_checks_names(lab):
    sim, gateway = serve(lab, "llamacpp", OpenAIChat("llamacpp"))
    assert (gateway.ask(model="llamacpp/another").error["code"], sim.requests) == ("unknown_model_alias", [])
    sim, gateway = serve(lab, "vllm", OpenAIChat("vllm"))
    sim.models = [*sim.models, "added-later"]
    assert gateway.ask(model="vllm/added-later").status == "completed"


def listed(name, replies):
    profile = preset_profile(name, None, Environment({}))

    async def fetch(url, body):
        return json.dumps(next(reply for path, reply in replies.items() if url.endswith(path))).encode()

    return asyncio.run(provider_for(profile.kind).list_models(profile, fetch, {}))


@pytest.mark.parametrize(
    ("name", "entry", "window"),
    [
        ("openrouter", {"context_length": 9000}, 9000),
        (
            "openrouter",
            {"id": "openai/gpt-5", "context_length": 400, "top_provider": {"max_completion_tokens": 128}},
            272,
        ),
        ("groq", {"context_window": 9000}, 9000),
        ("mistral", {"type": "base", "max_context_length": 9000}, 9000),
        ("cloudru", {"context_length": 90_000, "max_model_len": 9000}, 9000),
        *(("xai", {"context_length": odd, "type": None}, None) for odd in (None, 0, -1, "9000", True, {}, 1.5)),
    ],
)
def test_each_vendors_field_for_the_window_is_read(name, entry, window):
    [info] = listed(name, {"/models": {"data": [{"id": "m", **entry}, {"id": None}]}}).values()
    assert info.context_window == window


def test_a_bare_array_is_read_without_its_image_models():
    models = listed(
        "together", {"/models": [{"id": "a", "type": "chat", "context_length": 9}, {"id": "b", "type": "image"}]}
    )
    assert {name: info.context_window for name, info in models.items()} == {"a": 9}


def test_capabilities_are_read_from_the_list():
    entry = {"id": "m", "architecture": {"input_modalities": ["text", "image"]}, "supported_parameters": ["seed"]}
    capabilities = listed("openrouter", {"/models": {"data": [entry]}})["m"].capabilities
    assert capabilities == {Feature.IMAGE: Support.SUPPORTED, Feature.FUNCTIONS: Support.UNSUPPORTED}


def test_lm_studio_gives_the_loaded_window_and_never_the_maximum():
    entries = [{"id": "a", "max_context_length": 99, "loaded_context_length": 9}, {"id": "b", "max_context_length": 99}]
    models = listed("lmstudio", {"/models": {"data": entries}})
    assert {name: info.context_window for name, info in models.items()} == {"a": 9, "b": None}


@pytest.mark.clause("A8")
@pytest.mark.parametrize("server", ["ollama", "llamacpp"])
def test_a_local_profile_with_no_dialect_is_checked_too(lab, server):
    sim, profile = lab.profile("openai-chat", profile={"dialect": server}, window=300)
    sim.template_has_tools = server == "ollama"
    gateway = lab.gateway(lab.variables({**profile, "dialect": None}), model="gw-model")
    assert windows(gateway) == {"gw-model": 300}
    assert (gateway.ask("word " * 2000, tools=[TOOL]).http.status_code, sim.requests) == (400, [])

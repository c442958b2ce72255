"""Each dialect of Chat Completions against its strict simulator."""

import json

import pytest

from gateway.core.errors import ConfigError, GatewayError
from tests.harness.offline import plan_for, selection_for, upstream_body
from tests.harness.samples import (
    ANSWER_SCHEMA,
    APPLY_PATCH,
    CLOCK,
    WEATHER,
    call,
    data_url,
    image,
    output,
    outputs_for,
    png,
    read_shared,
    said,
    shared_files,
    user,
)
from tests.harness.sites import ALIAS
from tests.harness.snapshots import translation
from tests.simulators import Call, Fault, Reply
from tests.simulators.openai_chat.dialects import DIALECTS

TOOLS = [WEATHER, CLOCK]
THINKS_AND_CALLS = Reply("Looking.", ["Need ", "both."], [Call("weather", {"city": "Омск"}), Call("clock")])
FORMAT = {"format": {"type": "json_schema", "name": "reply", "schema": ANSWER_SCHEMA, "strict": True}}
FOREIGN_HISTORY = [
    said("assistant", "Hello."),
    user("Look."),
    said("developer", "Be brief."),
    {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}], "encrypted_content": "gAAAA"},
    call("functions.weather:0", arguments='{"city": '),
    call("x" * 300),
    output("x" * 300, [image()]),
    user("Well?"),
    said("assistant", "One moment."),
]


@pytest.fixture(params=DIALECTS)
def dialect(request):
    return request.param


def site(lab, dialect, **options):
    return lab.site("openai-chat", profile={"dialect": dialect}, **options)


def body_for(dialect, model, **request):
    plan = plan_for(selection_for("openai_compatible", model, dialect=dialect), **request)
    return upstream_body(plan), {rule.id for rule in plan.rules}


@pytest.mark.clause("A10", "A11")
@pytest.mark.pitfall(6, 8)
def test_reasoning_is_resent_from_state_alone_in_a_tool_conversation(lab, dialect):
    sim, profile = lab.profile("openai-chat", profile={"dialect": dialect})
    sim.script(THINKS_AND_CALLS, Reply("It snows.", "Got it."), "Bye.")
    history = [user("Weather and time?")]
    for more in ([], [user("Thanks.")], []):
        answer = lab.gateway(lab.variables(profile), model=ALIAS).stream(history, tools=TOOLS)
        assert (answer.status, answer.rules) == ("completed", set()), sim.refusals
        kept = [{**item, "summary": []} if item["type"] == "reasoning" else item for item in answer.done]
        history += [*kept, *outputs_for(kept), *more]
    seen = sim.requests[-1].seen
    assert seen.calls == THINKS_AND_CALLS.calls
    thoughts = [message.reasoning for message in seen.messages if message.role == "assistant"]
    assert thoughts == (["", ""] if dialect == "openai" else ["Need both.", "Got it."])
    first, second, third = (request.body["messages"] for request in sim.requests)
    assert (third[: len(second)], second[: len(first)]) == (second, first)


@pytest.mark.parametrize("server", ["deepseek", "groq", "openrouter", "ollama", "vllm", "llamacpp"])
def test_with_no_dialect_a_tool_loop_still_runs(lab, server):
    sim, profile = lab.profile("openai-chat", profile={"dialect": server})
    del profile["dialect"]
    gateway = lab.gateway(lab.variables(profile), model=ALIAS)
    sim.script(THINKS_AND_CALLS)
    items = gateway.ask(tools=TOOLS).output
    assert gateway.ask([user("Hi"), *items, *outputs_for(items)], tools=TOOLS).text == "Hello"
    assert sim.requests[-1].seen.messages[1].reasoning == "Need both."


@pytest.mark.clause("A10")
@pytest.mark.pitfall(7, 9, 10, 11)
def test_a_history_from_another_provider_is_accepted(lab, dialect):
    sim, gateway = site(lab, dialect)
    answer = gateway.ask(FOREIGN_HISTORY, tools=TOOLS)
    assert not sim.refusals
    assert answer.text == "Hello"
    seen = [media.data for media in sim.requests[-1].seen.media]
    assert seen == ([] if "media.left_out" in answer.rules else [png()])


@pytest.mark.parametrize("file", shared_files("requests/codex/*.json"))
def test_what_codex_sends_is_accepted_on_every_dialect(lab, file):
    servers = [lab.profile("openai-chat", alias=name, profile={"dialect": name}) for name in DIALECTS]
    gateway = lab.gateway(lab.variables(*(profile for _, profile in servers)))
    for name, (sim, _) in zip(DIALECTS, servers, strict=True):
        body = {**read_shared(file), "model": name}
        if (body.get("text") or {}).get("format"):
            sim.script('{"answer": "Yes"}')
        answer = gateway.ask(**body)
        assert (answer.status, sim.refusals) == ("completed", [])


def test_a_named_choice_is_forced_or_reported(lab, dialect):
    sim, gateway = site(lab, dialect)
    answer = gateway.ask(tools=TOOLS, tool_choice={"type": "function", "name": "clock"})
    seen = sim.requests[-1].seen
    if dialect == "ollama":
        assert (answer.rules, seen.names, seen.system) == (
            {"tool_choice.unenforced"},
            ["clock"],
            "Answer by calling clock.",
        )
    else:
        assert [item["name"] for item in answer.output] == ["clock"]


def test_tool_choice_none_prevents_calls(lab, dialect):
    sim, gateway = site(lab, dialect)
    assert not gateway.ask(tools=TOOLS, tool_choice="none").rules
    seen = sim.requests[-1].seen
    assert seen.tool_choice == "none" or not seen.functions


def test_every_option_is_sent_or_reported(lab, dialect):
    sim, gateway = site(lab, dialect)
    options = {"stop": ["END"], "seed": 7, "presence_penalty": 0.5, "temperature": 0.3, "logit_bias": {"1": 2}}
    reply = gateway.sdk.chat.completions.with_raw_response.create(
        model=ALIAS, messages=[said("user", "Hi")], max_tokens=99, **options
    )
    body, rules = sim.requests[-1].body, reply.headers.get("x-gateway-adjusted", "")
    assert (body["stop"], body["temperature"], sim.requests[-1].seen.max_tokens) == (["END"], 0.3, 99)
    assert (body.get("seed", body.get("random_seed")) == 7) != ("seed.ignored" in rules)
    assert ("presence_penalty" in body) != ("penalty.ignored" in rules)
    assert ("logit_bias" in body) != ("logit_bias.ignored" in rules)


@pytest.mark.pitfall(8)
def test_a_chat_client_returns_reasoning_in_its_call_ids(lab, dialect):
    sim, gateway = site(lab, dialect)
    sim.script(THINKS_AND_CALLS)
    tools = [{"type": "function", "function": {"name": tool["name"]}} for tool in TOOLS]
    create = gateway.sdk.chat.completions.create
    made = create(model=ALIAS, messages=[said("user", "Hi")], tools=tools).choices[0].message
    results = [{"role": "tool", "tool_call_id": each.id, "content": "done"} for each in made.tool_calls]
    spoken = {"role": "assistant", "content": made.content, "tool_calls": made.tool_calls}
    create(model=ALIAS, messages=[said("user", "Hi"), spoken, *results], tools=tools)
    assert sim.requests[-1].seen.messages[1].reasoning == ("" if dialect == "openai" else "Need both.")


@pytest.mark.pitfall(26, 27, 28)
def test_each_dialects_errors_map_to_gateway_errors(lab, dialect):
    sim, gateway = site(lab, dialect)
    sim.script(Fault.overflow(), Fault.status(429, retry_after=42), Fault.status(402), Fault.error())
    assert gateway.ask().error["code"] == "context_length_exceeded"
    limited = gateway.ask().http
    assert (limited.status_code, limited.headers["retry-after"]) == (429, "42")
    assert gateway.ask().http.status_code == 402
    failed = gateway.stream()
    assert (failed.status, failed.text, failed.error["code"]) == ("failed", "Hello", "provider_failure")


@pytest.mark.clause("R8")
def test_a_signature_is_dropped_after_openrouter_rejects_it_once(lab):
    sim, gateway = site(lab, "openrouter")
    sim.script(Reply("Hi.", "Hm"))
    history = [user("Hi"), *gateway.ask().output, user("More")]
    sim.signed.clear()
    assert all("history.refused_state_dropped" in gateway.ask(history).rules for _ in range(2))
    assert [request.status for request in sim.requests] == [200, 400, 200, 200]


@pytest.mark.parametrize("model", DIALECTS["openai"].models)
def test_each_openai_model_gets_only_parameters_that_it_accepts(lab, model):
    sim, gateway = site(lab, "openai", model=model)
    for tools in ([], TOOLS):
        answer = gateway.ask(tools=tools, reasoning={"effort": "high"}, temperature=0.2, max_output_tokens=50)
        assert answer.text == "Hello"
        assert ("temperature" in sim.requests[-1].body) != ("openai.sampling_ignored" in answer.rules)
    assert ("openai_chat.reasoning_off" in answer.rules) == (model in ("gpt-5.4", "gpt-5.5"))


@pytest.mark.clause("A3")
@pytest.mark.parametrize(
    ("model", "tools", "advice"),
    [("gpt-6-astra", TOOLS, "openai_responses"), ("gpt-4o", [{**CLOCK, "name": f"f{n}"} for n in range(129)], "128")],
)
def test_tools_that_openai_would_reject_get_an_error_with_advice(model, tools, advice):
    with pytest.raises(GatewayError, match=advice):
        body_for("openai", model, tools=tools)


def test_json_output_is_enforced_or_described(lab, dialect):
    sim, gateway = site(lab, dialect)
    for tools in ([], TOOLS):
        described = "openai_chat.format_described" in gateway.ask(text=FORMAT, tools=tools).rules
        seen = sim.requests[-1].seen
        assert (json.loads(seen.system.splitlines()[-1]) if described else seen.schema) == ANSWER_SCHEMA
    assert gateway.ask(text={"format": {"type": "json_object"}}).text == "{}"


def file(data, mime, name):
    return {"type": "input_file", "filename": name, "file_data": data_url(data, mime)}


@pytest.mark.pitfall(11)
def test_each_file_type_is_sent_as_the_matching_content_part(lab):
    sim, gateway = site(lab, "openrouter")
    files = [
        image(),
        file(b"%PDF-1.4", "application/pdf", "a.pdf"),
        {"type": "input_audio", "audio_url": data_url(b"ID3", "audio/mp3")},
        file("снег".encode(), "text/plain", "a.txt"),
    ]
    assert not gateway.ask([user("See", *files), call("a"), output("a", files)], tools=TOOLS).rules
    seen = sim.requests[-1].seen
    assert [media.mime for media in seen.media] == ["image/png", "application/pdf", "audio/mp3"] * 2
    assert seen.text.count("The file a.txt:\nснег") == 2


@pytest.mark.clause("A10")
def test_another_providers_file_id_is_refused_only_in_new_input():
    ours, theirs = ({"type": "input_file", "file_id": name} for name in ("file-abc", "files/abc"))
    body, rules = body_for("openai", "gpt-4o", input=[user(theirs), said("assistant", "So"), user(ours)])
    assert rules == {"media.left_out"}
    assert body["messages"][2]["content"] == [{"type": "file", "file": {"file_id": "file-abc"}}]
    with pytest.raises(GatewayError, match=r"input\[0\].content\[0\].file_id"):
        body_for("openai", "gpt-4o", input=[user(theirs)])


def test_open_weight_models_get_their_chat_template_traits_on_any_server(lab):
    sim, gateway = site(lab, "vllm", model="mistralai/Devstral-Small")
    assert gateway.ask(FOREIGN_HISTORY, tools=TOOLS).text == "Hello", sim.refusals
    body, _ = body_for("vllm", "google/gemma-3-27b-it", input=FOREIGN_HISTORY[:3])
    assert [message["role"] for message in body["messages"]] == ["user", "assistant"] * 2 + ["user"]


def test_a_schema_without_a_root_type_gets_type_object():
    body, _ = body_for(None, "some-model", tools=[{**CLOCK, "parameters": {"properties": {"n": {"const": 1}}}}])
    assert body["tools"][0]["function"]["parameters"] == {"properties": {"n": {"const": 1}}, "type": "object"}


def test_a_profile_overrides_a_trait(lab):
    traits = {"cap_field": "max_completion_tokens", "replay_reasoning": False}
    sim, gateway = site(lab, "vllm", model_keys={"traits": traits, "output_limit": 500})
    sim.script(Reply("Hi.", "Hm"))
    answer = gateway.ask([user("Hi"), *gateway.ask().output, user("More")])
    assert answer.rules == {"history.reasoning_dropped"}
    assert sim.requests[-1].body["max_completion_tokens"] == 500


def test_an_invalid_trait_value_is_a_config_error(lab):
    with pytest.raises(ConfigError, match="tool_choice"):
        site(lab, "vllm", model_keys={"traits": {"tool_choice": "sometimes"}})


def test_the_error_names_the_missing_vllm_flags(lab):
    _, gateway = site(lab, "vllm", auto_tools=False)
    assert "--enable-auto-tool-choice" in gateway.ask(tools=TOOLS).error["message"]


@pytest.mark.parametrize("route", ["openai-chat", "openai-responses"])
def test_an_embedding_model_embeds_and_does_not_chat(lab, route):
    _, gateway = lab.site(route, model="text-embedding-3-small")
    made = gateway.sdk.embeddings.create(model=ALIAS, input=["a", "b"], dimensions=8)
    assert [len(each.embedding) for each in made.data] == [8, 8]
    assert gateway.ask().error["code"] == "unsupported_semantic"


@pytest.mark.clause("A10")
@pytest.mark.parametrize("dialect", ["deepseek", "mistral", "openrouter"])
def test_the_body_that_follows_a_call(lab, dialect, snapshot):
    sim, gateway = site(lab, dialect)
    sim.script(Reply(reasoning="Ask the clock.", calls=[Call("clock", id="call_1")]), Reply("Noon.", usage=(9, 2)))
    asked = {
        "tools": [CLOCK, {**APPLY_PATCH, "name": "edit"}],
        "instructions": "Be brief.",
        "reasoning": {"effort": "high"},
    }
    items = gateway.ask("Time?", **asked).output
    answer = gateway.ask([user("Time?"), *items, output("call_1", "12:00"), user("So?")], **asked)
    assert answer.text == "Noon."
    body = json.dumps(sim.requests[-1].body)
    for signature in sim.signed:
        body = body.replace(signature, "<signature>")
    assert f"{translation(answer, json.loads(body))}\n# Rules\n{sorted(answer.rules)}\n" == snapshot

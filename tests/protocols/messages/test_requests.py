"""What a Messages request may contain, and what reaches the provider."""

import json
import typing

import anthropic.types
import pytest

from gateway.protocols.messages import wire
from tests.harness.messages import messages_tool, send, tool_result
from tests.harness.protocol_clients.messages import WEB_SEARCH
from tests.harness.samples import CLOCK, WEATHER, read_shared, said, shared_files
from tests.simulators import Call, Reply

clause, pitfall = pytest.mark.clause, pytest.mark.pitfall

MARK = {"cache_control": {"type": "ephemeral"}}
SEARCH_TOOL = {"name": "ToolSearch", "input_schema": {"type": "object", "properties": {"query": {"type": "string"}}}}
PLACEHOLDER = messages_tool(CLOCK, defer_loading=True)
DEFERRED_WEATHER = messages_tool(WEATHER, defer_loading=True)


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


@clause("A7", "A12")
@pitfall(2, 7, 15)
@pytest.mark.parametrize("file", shared_files("requests/claude-code/*.json"))
def test_every_captured_body_is_served(lab, route, file):
    sim, gateway = lab.site(route)
    body = {**read_shared(file), "model": "gw-model"}
    if "count-tokens" in file.name:
        reply = gateway.http.post("/messages/count_tokens?beta=true", json=body)
        assert reply.status_code == (404 if route == "openai-chat" else 200), reply.text
    else:
        answer = send(gateway, **body)
        assert (answer.http.status_code, answer.message["stop_reason"]) == (200, "end_turn")
        assert "field.unknown_ignored" not in answer.rules
        assert not any(part in sim.requests[0].raw for part in (b"billing-header", b"device_id", b"live_cwd"))
    assert not sim.refusals


@clause("A7")
def test_every_top_level_field_of_the_sdk_is_known():
    sent_as_headers = {"user_profile_id", "workspace_id"}
    fields = typing.get_type_hints(anthropic.types.message_create_params.MessageCreateParamsStreaming)
    assert set(fields) - sent_as_headers <= set(wire.Request.__struct_fields__)


@clause("A12")
@pitfall(1)
def test_an_unknown_field_is_ignored_and_its_name_is_logged_once(lab, caplog):
    sim, gateway = lab.site("anthropic")
    for _ in range(2):
        answer = send(gateway, [said("user", [text("Hi", mood="a secret")])], tools=[{**SEARCH_TOOL, "colour\n": 1}])
        assert (answer.text, answer.rules) == ("Hello", {"field.unknown_ignored"})
    assert b"mood" not in sim.requests[0].raw
    assert (caplog.text.count("messages[].content[].mood"), caplog.text.count("tools[].colour?")) == (1, 1)
    assert "a secret" not in caplog.text


@clause("A12", "A5", "A13", "E1")
def test_what_would_change_the_meaning_is_refused_with_its_path(lab):
    sim, gateway = lab.site("gigachat-v2")
    unsupported = {
        "messages[0].content[0].type": {"messages": [said("user", [{"type": "hologram"}])]},
        "mcp_servers": {"mcp_servers": [{"type": "url", "name": "a", "url": "https://example.com"}]},
        "base_url": {"base_url": "https://example.com"},
        "metadata.apiKey": {"metadata": {"apiKey": "k"}},
        "thread": {"thread": {"type": "continue", "previous_message_id": "msg_1"}},
        "container": {"container": "c"},
        "inference_geo": {"inference_geo": "us"},
        "tools[0].type": {"tools": [{"type": "bash_20250124", "name": "bash"}]},
        "tools[0].allowed_callers": {"tools": [{**SEARCH_TOOL, "allowed_callers": ["code_execution_20250825"]}]},
        "tools[0].blocked_domains": {"tools": [{**WEB_SEARCH, "blocked_domains": ["example.com"]}]},
        "tools[0].max_uses": {"tools": [{**WEB_SEARCH, "max_uses": 1}]},
    }
    invalid = {
        "messages": {"messages": []},
        "max_tokens": {"max_tokens": 0},
        "messages[0].role": {"messages": [said("tool", "Hi")]},
        "messages[0].content[0].tool_use_id": {"messages": [said("user", [tool_result("a")])]},
        "tools[1]": {"tools": [SEARCH_TOOL, SEARCH_TOOL]},
        "tools[0].name": {"tools": [{"input_schema": {}}]},
        "tool_choice": {"tools": [SEARCH_TOOL], "tool_choice": {"type": "tool", "name": "other"}},
    }
    for code, cases in (("unsupported_semantic", unsupported), ("invalid_request", invalid)):
        for path, fields in cases.items():
            answer = send(gateway, **fields)
            assert (answer.http.status_code, answer.error["code"], answer.error["param"]) == (400, code, path)
    assert not sim.requests


@clause("A11")
@pitfall(34)
def test_the_billing_line_and_cache_marks_do_not_change_what_the_provider_gets(lab, route):
    sim, gateway = lab.site(route)
    billing = "x-anthropic-billing-header: cc_version="
    send(gateway, [said("user", [text("Hi", **MARK)])], system=[text(billing + "1"), text("Be brief.", **MARK)])
    send(gateway, [said("user", "Hi")], system=billing + "2\nBe brief.")
    assert sim.requests[0].raw == sim.requests[1].raw
    assert sim.requests[0].seen.system == "Be brief."


def search_for_weather(sim, gateway, **fields):
    """Claude Code's way to load a tool: it adds the tool to the request after the model has searched for it."""
    sim.script(Reply(reasoning="Hm.", calls=[Call("ToolSearch", {"query": "weather"})]), Reply("Done."))
    first = send(gateway, tools=[SEARCH_TOOL, PLACEHOLDER], **fields)
    found = tool_result(first.blocks("tool_use")[0]["id"], [{"type": "tool_reference", "tool_name": "weather"}])
    history = [said("user", "Hi"), said("assistant", first.content), said("user", [found])]
    return first, send(gateway, history, tools=[DEFERRED_WEATHER, SEARCH_TOOL, PLACEHOLDER], **fields)


@pitfall(15)
def test_the_model_sees_a_deferred_tool_only_after_a_search_finds_it(lab, route):
    sim, gateway = lab.site(route)
    assert search_for_weather(sim, gateway)[1].text == "Done."
    assert [sorted(request.seen.names) for request in sim.requests] == [["ToolSearch"], ["ToolSearch", "weather"]]


@clause("A11", "X1")
@pitfall(8, 34)
def test_on_anthropic_a_tool_search_keeps_the_signed_thinking_the_effort_and_the_cache(lab):
    sim, gateway = lab.site("anthropic", model="claude-opus-5-5", min_cached=1)
    fields = {"system": "Be brief.", "thinking": {"type": "adaptive"}, "output_config": {"effort": "xhigh"}}
    first, second = search_for_weather(sim, gateway, **fields)
    seen, written = sim.requests[1].seen, first.message["usage"]["cache_creation_input_tokens"]
    assert (second.rules, sim.refusals, seen.effort, seen.messages[1].reasoning) == (set(), [], "xhigh", "Hm.")
    assert second.message["usage"]["cache_read_input_tokens"] == written > 0


def test_a_hosted_tool_search_offers_every_tool_at_once(lab):
    sim, gateway = lab.site("anthropic")
    hosted = {"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}
    assert send(gateway, tools=[hosted, DEFERRED_WEATHER]).rules == {"tool.offered_at_once"}
    assert sim.requests[0].seen.names == ["weather"]


@pytest.mark.parametrize("route", ["anthropic", "gigachat-v1"])
def test_a_deferred_tool_can_be_forced_and_a_reference_to_a_lost_tool_is_repaired(lab, route):
    sim, gateway = lab.site(route)
    answer = send(gateway, tools=[SEARCH_TOOL, DEFERRED_WEATHER], tool_choice={"type": "tool", "name": "weather"})
    assert [block["name"] for block in answer.blocks("tool_use")] == ["weather"]
    call = {"type": "tool_use", "id": "a", "name": "ToolSearch", "input": {}}
    lost = tool_result("a", [{"type": "tool_reference", "tool_name": "gone"}])
    send(gateway, [said("user", "Hi"), said("assistant", [call]), said("user", [lost])], tools=[SEARCH_TOOL])
    assert "No tool was found." in sim.requests[-1].seen.results[0].text


def test_a_system_message_can_change_the_tools_and_the_effort(lab):
    sim, gateway = lab.site("anthropic")
    changes = [
        {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "weather"}},
        {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": messages_tool(CLOCK)}},
        {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "ToolSearch"}},
    ]
    history = [said("user", "Hi"), {**said("system", changes), "output_config": {"effort": "low"}}]
    send(gateway, history, tools=[SEARCH_TOOL, DEFERRED_WEATHER], output_config={"effort": "high"})
    assert (sim.requests[0].seen.names, sim.requests[0].seen.effort) == (["weather", "clock"], "low")


def test_the_model_learns_that_a_tool_failed(lab, route):
    sim, gateway = lab.site(route)
    for content in ("No such city", ""):
        call = {"type": "tool_use", "id": "a", "name": "weather", "input": {}}
        failed = tool_result("a", content, is_error=True)
        assert send(gateway, [said("user", "Hi"), said("assistant", [call]), said("user", [failed])]).text == "Hello"
    sign = {"anthropic": '"is_error": true', "gemini": '{"error": "No such city"}'}.get(route, "The tool call failed.")
    assert sign in json.dumps(sim.requests[0].body)
    assert "No such city" in sim.requests[0].seen.text


@clause("A13")
def test_text_documents_and_search_results_reach_a_model_that_reads_no_files(lab):
    sim, gateway = lab.site("gigachat-v1", model="GigaChat-2")
    blocks = [
        {"type": "document", "title": "Notes", "context": "Old", "source": {"type": "text", "data": "One"}},
        {"type": "document", "source": {"type": "content", "content": [text("Two")]}},
        {"type": "search_result", "source": "https://example.com", "title": "Page", "content": [text("Three")]},
    ]
    send(gateway, [said("user", blocks)], tools=[messages_tool(WEATHER, input_examples=[{"city": "Omsk"}])])
    seen = sim.requests[0].seen
    assert all(word in seen.text for word in ("Notes", "Old", "One", "Two", "example.com", "Page", "Three"))
    assert '[{"city":"Omsk"}]' in seen.functions[0].description


def test_options_reach_anthropic_unchanged(lab):
    sim, gateway = lab.site("anthropic", model="claude-haiku-4-5")
    options = {"temperature": 0.5, "top_k": 5, "stop_sequences": ["END"], "service_tier": "standard_only"}
    limits = {"max_uses": 3, "blocked_domains": ["example.com"]}
    choice = {"type": "auto", "disable_parallel_tool_use": True}
    assert send(gateway, tools=[WEB_SEARCH | limits], tool_choice=choice, **options).rules == set()
    assert sim.requests[0].body.items() >= {**options, "tool_choice": choice}.items()
    assert sim.requests[0].body["tools"][0].items() >= limits.items()
    send(gateway, thinking={"type": "enabled", "budget_tokens": 2000})
    assert sim.requests[1].seen.thinking_budget == 2000


@clause("A10")
@pitfall(9)
def test_a_history_from_anthropic_itself_is_accepted(lab, route):
    sim, gateway = lab.site(route)
    page = {"type": "web_search_result", "url": "https://example.com/a", "title": "A", "encrypted_content": "x9x9"}
    reply = [
        {"type": "thinking", "thinking": "Hm.", "signature": "c2lnLTE="},
        {"type": "redacted_thinking", "data": "c2lnLTI="},
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "snow"}},
        {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [page]},
        text("It snows.", citations=[{"type": "web_search_result_location", "url": page["url"]}]),
    ]
    answer = send(gateway, [said("user", "Hi"), said("assistant", reply), said("user", "And?")])
    assert (answer.text, sim.refusals) == ("Hello", [])
    assert "https://example.com/a" in sim.requests[0].seen.text
    assert b"x9x9" not in sim.requests[0].raw


@clause("A13")
def test_a_removed_tool_is_not_offered_even_if_a_search_found_it(lab):
    sim, gateway = lab.site("gigachat-v1")
    history = [
        said("user", "Hi"),
        said("assistant", [{"type": "tool_use", "id": "a", "name": "ToolSearch", "input": {}}]),
        said("user", [tool_result("a", [{"type": "tool_reference", "tool_name": "weather"}])]),
        said("system", [{"type": "tool_removal", "tool": {"type": "tool_reference", "name": "weather"}}]),
    ]
    send(gateway, history, tools=[SEARCH_TOOL, DEFERRED_WEATHER])
    assert sim.requests[0].seen.names == ["ToolSearch"]

"""The rules that hold on any route, shown on GigaChat."""

from tests.contract.rule_cases import Case, lacks, says
from tests.harness.samples import (
    APPLY_PATCH,
    CLOCK,
    WEATHER,
    call,
    image,
    output,
    outputs_for,
    picture,
    png,
    said,
    user,
)
from tests.simulators import Call, Reply

SPOKE = said("assistant", "I see.")


def with_a_state_id(sim, gateway, calls=1):
    sim.script(Reply(calls=[Call("weather", {"city": "Omsk"})] * calls))
    items = gateway.ask(tools=[WEATHER]).output
    return {"tools": [WEATHER], "input": [user("Hi"), *items, *outputs_for(items)]}


def history(*items):
    return {"input": [user("Hi"), *items], "tools": [WEATHER]}


CASES = {
    "field.declared_ignored": Case({"novelty": "x9"}, lacks("x9"), built_in={"GATEWAY_IGNORED_FIELDS": "novelty"}),
    "client_metadata.ignored": Case({"client_metadata": {"cwd": "/home/x9"}}, lacks("x9")),
    "account_option.ignored": Case({"access_programs": {"cyber": "standard"}}, lacks("cyber")),
    "service_tier.ignored": Case({"service_tier": "flex"}, lacks("flex")),
    "user.ignored": Case({"safety_identifier": "x9"}, lacks("x9")),
    "cache_hint.ignored": Case({"prompt_cache_retention": "24h"}, lacks("24h")),
    "stream_options.ignored": Case({"stream": True, "stream_options": {"include_obfuscation": True}}, lacks("obfus")),
    "include.ignored": Case({"include": ["file_search_call.results"]}, lacks("file_search")),
    "penalty.ignored": Case({"presence_penalty": 0.5}, lacks("penalty")),
    "verbosity.ignored": Case({"text": {"verbosity": "low"}}, lacks("verbosity")),
    "max_tool_calls.ignored": Case({"max_tool_calls": 2}, lacks("max_tool_calls")),
    "reasoning.option_ignored": Case({"reasoning": {"mode": "pro"}}, lacks("reasoning")),
    "reasoning.summary_as_given": Case({"reasoning": {"summary": "detailed"}}, lacks("detailed")),
    "reasoning.context_ignored": Case({"reasoning": {"context": "all_turns"}}, lacks("all_turns")),
    "reasoning.effort_rounded": Case({"reasoning": {"effort": "xhigh"}}, lambda request: request.seen.effort == "high"),
    "model.replaced": Case(
        {"model": "gpt-4o"},
        lambda request: request.seen.model == "GigaChat-2-Pro",
        built_in={"GATEWAY_PASS_MODEL": "False", "GIGACHAT_MODEL": "GigaChat-2-Pro"},
    ),
    "min_p.ignored": Case({"min_p": 0.05}, lacks("min_p")),
    "profanity_check.ignored": Case({"profanity_check": True}, lacks("profanity"), "anthropic"),
    "chat_template_kwargs.ignored": Case(
        {"chat_template_kwargs": {"enable_thinking": False}}, lacks("enable_thinking")
    ),
    "history.foreign_field_dropped": Case(
        {"input": [{"role": "assistant", "content": "A", "provider_specific_fields": {"a": "x9y"}}, user("B")]},
        lacks("x9y"),
    ),
    "field.fixed_by_profile": Case(
        {"temperature": 1},
        lambda request: request.body["temperature"] == 0.25,
        site={"profile": {"extra_body": {"temperature": 0.25}}},
    ),
    "hosted_tool.ignored": Case(
        {"tools": [{"type": "web_search"}]},
        lambda request: "functions" not in request.body and "web search is not available" in request.seen.text,
    ),
    "tool.option_ignored": Case({"tools": [{**WEATHER, "output_schema": {"title": "x9"}}]}, lacks("x9")),
    "tool.offered_at_once": Case(
        {"tools": [{**WEATHER, "defer_loading": True}]}, lambda request: request.seen.names == ["weather"]
    ),
    "tool.grammar_described": Case(
        {"tools": [{**APPLY_PATCH, "name": "edit"}]}, lambda request: "/.+/s" in request.seen.functions[0].description
    ),
    "tool.strict_unenforced": Case({"tools": [{**WEATHER, "strict": True}]}, lacks("strict")),
    "tool_choice.unenforced": Case(
        {"tools": [WEATHER, CLOCK], "tool_choice": "required"},
        says("Answer by calling"),
        reply=Reply(calls=[Call("clock")]),
    ),
    "reply.extra_calls_dropped": Case(
        {"tools": [WEATHER, CLOCK], "parallel_tool_calls": False},
        lambda request: request.body["parallel_tool_calls"] is False,
        "openai-chat",
        reply=Reply(calls=[Call("weather", {"city": "Omsk"}), Call("clock")]),
    ),
    "reply.code_fence_removed": Case(
        {"text": {"format": {"type": "json_object"}}}, lambda request: request.seen.schema, reply="```json\n{}\n```"
    ),
    "media.detail_ignored": Case({"input": [user(image(detail="high"))]}, lambda request: len(request.seen.media) == 1),
    "media.converted": Case(
        {"input": [user(image(picture("WEBP"), "image/webp"))]},
        lambda request: request.seen.media[0].mime == "image/png",
    ),
    "media.crowded_out": Case(
        {"input": [*(user(image(png(shade))) for shade in range(12)), SPOKE, user("And?")]},
        lambda request: [media.data for media in request.seen.media] == [png(shade) for shade in range(2, 12)],
    ),
    "history.found_tools_dropped": Case(
        history(
            {"type": "tool_search_call", "call_id": "a"},
            {"type": "tool_search_output", "call_id": "a", "tools": [{**CLOCK, "name": f"t{n}"} for n in range(130)]},
        ),
        lambda request: request.seen.names == ["weather", *(f"t{n}" for n in range(3, 130))],
        route="openai-chat",
    ),
    "media.left_out": Case(
        {"input": [user(image()), SPOKE, user("Never mind.")]},
        says("An attachment (image) was left out"),
        site={"model": "GigaChat-2"},
    ),
    "history.system_as_user": Case(
        history(said("developer", "Be brief.")),
        says("<operator_message>", "Be brief.\n</operator_message>"),
    ),
    "history.arguments_wrapped": Case(
        history(call("a", arguments='{"city": '), output("a")),
        lambda request: request.seen.calls[0].arguments == {"invalid_arguments": '{"city": '},
    ),
    "history.result_added": Case(history(call("a")), says("The call was interrupted")),
    "history.result_as_user": Case(history(SPOKE, output("a", "42")), says("<tool_output>", "42\n</tool_output>")),
    "history.undeclared_tool": Case(
        history(call("a", "gone"), output("a")),
        lambda request: (request.seen.calls[0].name, request.seen.names) == ("gone", ["weather"]),
    ),
    "history.blank_dropped": Case(history(said("assistant", " ")), lambda request: len(request.seen.messages) == 1),
    "history.foreign_state_dropped": Case(
        history({"type": "reasoning", "summary": [], "encrypted_content": "x9"}, said("assistant", "Yes"), user("So?")),
        lacks("x9"),
    ),
    "history.refused_state_dropped": Case(
        lambda sim, gateway: with_a_state_id(sim, gateway, calls=2), lacks("state_id")
    ),
    "history.reasoning_dropped": Case(
        history({"type": "reasoning", "summary": [{"type": "summary_text", "text": "x9"}]}, call("a"), output("a")),
        lacks("x9"),
    ),
    "history.item_retold": Case(
        history({"type": "web_search_call", "action": {"type": "search", "query": "snow in Omsk"}}, user("So?")),
        says("snow in Omsk"),
    ),
    "history.compaction_unreadable": Case(
        history({"type": "compaction", "encrypted_content": "gAAAAAx9"}), says("the summary cannot be read here")
    ),
    "history.user_turn_added": Case(
        history(said("assistant", "So")), lambda request: request.seen.messages[-1].text == "Continue."
    ),
}

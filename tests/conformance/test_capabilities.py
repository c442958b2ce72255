"""Every cell of the capability table: a feature works, is ignored under its rule, or is refused, as its cell says."""

import base64

import pytest

from contracts.tables import capability_rows
from gateway.core.profile import Feature, Support
from tests.harness.gateway import rules_of
from tests.harness.samples import ANSWER_SCHEMA, CLOCK, WEATHER, data_url, image, pdf, picture, user, wav
from tests.simulators import Call, Code, Reply, Search, Source

JSON = {"format": {"type": "json_schema", "name": "a", "schema": ANSWER_SCHEMA}}
PASSAGE = "снег 🌨 идёт"


def hosted(kind, reply, shows):
    return "/responses", {"tools": [{"type": kind}]}, reply, shows


def has_media(answer, seen):
    return len(seen.media) == 1


def is_offered(answer, seen):
    return len(seen.hosted) == 1


def cites_the_passage(answer, seen):
    (part,) = [part for item in answer["output"] if item["type"] == "message" for part in item["content"]]
    (note,) = part["annotations"]
    searched = "web_search_call" in [item["type"] for item in answer["output"]]
    return searched and (note["url"], part["text"][note["start_index"] : note["end_index"]]) == (Source().url, PASSAGE)


def first(kind, answer):
    return next(item for item in answer["output"] if item["type"] == kind)


# The path, the request, the provider's reply, and what shows that the feature worked.
PROBES = {
    Feature.CHAT: ("/responses", {}, Reply("So"), lambda answer, seen: first("message", answer)),
    Feature.FUNCTIONS: (
        "/responses",
        {"tools": [WEATHER]},
        Reply(calls=[Call("weather")]),
        lambda answer, seen: first("function_call", answer),
    ),
    Feature.PARALLEL_CALLS: (
        "/responses",
        {"tools": [WEATHER, CLOCK]},
        Reply(calls=[Call("weather"), Call("clock")]),
        lambda answer, seen: [item["type"] for item in answer["output"]].count("function_call") == 2,
    ),
    Feature.REASONING: (
        "/responses",
        {"reasoning": {"effort": "medium"}},
        Reply("So"),
        lambda answer, seen: first("message", answer),
    ),
    Feature.JSON_OUTPUT: (
        "/responses",
        {"text": JSON},
        Reply("{}"),
        lambda answer, seen: seen.schema or "answer" in seen.text,
    ),
    Feature.JSON_OUTPUT_WITH_TOOLS: (
        "/responses",
        {"text": JSON, "tools": [WEATHER]},
        Reply("{}"),
        lambda answer, seen: seen.names and (seen.schema or "answer" in seen.text),
    ),
    Feature.IMAGE: ("/responses", {"input": [user(image())]}, Reply("So"), has_media),
    Feature.DOCUMENT: (
        "/responses",
        {"input": [user({"type": "input_file", "filename": "a.pdf", "file_data": data_url(pdf(), "application/pdf")})]},
        Reply("So"),
        has_media,
    ),
    Feature.AUDIO: (
        "/responses",
        {"input": [user({"type": "input_audio", "audio_url": data_url(wav(), "audio/wav")})]},
        Reply("So"),
        has_media,
    ),
    Feature.WEB_SEARCH: hosted(
        "web_search",
        Reply(["👋 Да. ", PASSAGE, ". Всё."], search=Search(sources=[Source(cites=PASSAGE)])),
        cites_the_passage,
    ),
    Feature.CODE_INTERPRETER: (
        "/responses",
        {"tools": [{"type": "code_interpreter", "container": {"type": "auto"}}]},
        Reply("42", code=Code()),
        lambda answer, seen: first("code_interpreter_call", answer)["status"] == "completed",
    ),
    Feature.IMAGE_GENERATION: hosted(
        "image_generation",
        Reply("So", image=picture("JPEG")),
        lambda answer, seen: base64.b64decode(first("image_generation_call", answer)["result"]) == picture("JPEG"),
    ),
    Feature.PAGE_READING: hosted("url_content_extraction", Reply("So"), is_offered),
    Feature.MODEL_3D: hosted("model_3d_generate", Reply("So"), is_offered),
    Feature.HOSTED_WITH_FUNCTIONS: (
        "/responses",
        {"tools": [WEATHER, {"type": "web_search"}]},
        Reply("So"),
        lambda answer, seen: seen.names and seen.hosted,
    ),
    Feature.TOKEN_COUNT: ("/responses/input_tokens", {}, None, lambda answer, seen: answer["input_tokens"] > 0),
    Feature.EMBEDDINGS: ("/embeddings", {}, None, lambda answer, seen: len(answer["data"][0]["embedding"]) > 1),
}
# What stands in for a feature that the route lacks. Any other is refused.
IGNORED = {
    **dict.fromkeys((Feature.WEB_SEARCH, Feature.HOSTED_WITH_FUNCTIONS), "hosted_tool"),
    Feature.REASONING: "effort",
}

ROUTE_OF = {
    "openai_compatible": "openai-chat",
    "openai_responses": "openai-responses",
    "anthropic": "anthropic",
    "gemini": "gemini",
}


def probe(lab, row, feature, policy):
    is_gigachat = row.kind == "gigachat"
    options = {"code_interpreter": True} if is_gigachat else {}
    if not row.selection.can(Feature.EMBEDDINGS):
        options["models"] = [row.model]
    profile = {"on_unknown": policy} | ({"dialect": row.variant} if row.variant and not is_gigachat else {})
    route = f"gigachat-{row.variant}" if is_gigachat else ROUTE_OF[row.kind]
    sim, gateway = lab.site(route, model=row.model, profile=profile, **options)
    if (inventory := gateway.pipeline.routes.all[0].inventory).needs_list:
        gateway.run(inventory.attempted.wait())
        sim.traffic.clear()  # The gateway reads a local server's models when it starts.
    path, fields, reply, shows = PROBES[feature]
    if feature is Feature.HOSTED_WITH_FUNCTIONS and route == "gigachat-v1" and row.selection.can(feature):
        fields = {"tools": [WEATHER, {"type": "image_generation"}]}  # This API has no search.
    if row.selection.capabilities[feature] is Support.SUPPORTED and reply:
        sim.script(reply)
    return (
        sim,
        gateway.http.post(path, json=gateway.body(**fields, **({"store": False} if path == "/responses" else {}))),
        shows,
    )


def check_medium_effort_was_sent(levels, seen, rules):
    if "medium" in levels:
        assert seen.effort == "medium" or seen.thinking_budget == 8192
    else:
        assert seen.effort == ("high" if levels else None)
        assert "reasoning.effort_rounded" in rules


def check_lacking(row, feature, sim, reply):
    if feature is Feature.PARALLEL_CALLS and reply.status_code == 200:
        # It only permits, so a model that makes one call at a time loses nothing.
        assert b'"parallel_tool_calls":true' not in sim.requests[0].raw
    elif reply.status_code == 200:
        assert any(IGNORED[feature] in rule for rule in rules_of(reply)), rules_of(reply)
        assert sim.refusals == []
    else:
        assert (reply.status_code, reply.json()["error"]["code"], sim.traffic) == (400, "unsupported_semantic", [])
        assert feature not in IGNORED or row.selection.capabilities[Feature.FUNCTIONS] is not Support.SUPPORTED


@pytest.mark.clause("A1", "A6", "A9")
@pytest.mark.parametrize("feature", Feature)
@pytest.mark.parametrize("row", capability_rows(), ids=lambda row: row.id)
def test_cell(lab, row, feature):
    support = row.selection.capabilities[feature]
    sim, reply, shows = probe(lab, row, feature, "attempt")
    if support is Support.SUPPORTED:
        assert (reply.status_code, sim.refusals) == (200, []), reply.text
        assert shows(reply.json(), sim.requests and sim.requests[0].seen)
        if feature is Feature.REASONING:
            check_medium_effort_was_sent(row.selection.reasoning_levels, sim.requests[0].seen, rules_of(reply))
    elif support is Support.UNSUPPORTED:
        check_lacking(row, feature, sim, reply)
    else:
        assert sim.traffic, "attempt leaves it to the provider"
        assert "hosted_tool.ignored" not in rules_of(reply)
        check_lacking(row, feature, *probe(lab, row, feature, "reject")[:2])

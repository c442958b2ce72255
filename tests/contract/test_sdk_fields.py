"""Every field of the pinned SDK's request types is supported, ignored under a rule, or refused by name.

For each field, the test builds the smallest request with it and without it, and compares the two plans.
"""

import copy
import json
import types
import typing

import pytest
import typing_extensions as te
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from gateway.core.errors import ErrorCode, GatewayError
from gateway.pipeline.admission import build_plan
from gateway.protocols.responses.decode import decode
from tests.harness.offline import selection_for, upstream_body
from tests.harness.samples import data_url, png

# These only describe earlier output of the model, and do not affect the answer.
METADATA = {
    "id",
    "status",
    "phase",
    "caller",
    "async",
    "call_id",
    "annotations",
    "logprobs",
    "execution",
    "container_id",
}
METADATA_BY_TYPE = {
    "function_call_output": {"namespace"},
    "reasoning": {"content"},  # Read when there is no summary.
    "input_file": {"filename"},  # Read when the data does not say its type.
    "input_audio": {"format"},
}
# These are handled before admission. tests/stateful covers them.
STATEFUL = {"store", "previous_response_id", "conversation", "background", "truncation", "context_management"}

# For these fields, the generated value equals the default behaviour, or is only a name.
NO_EFFECT = {
    "None: parallel_tool_calls",
    "audio/pcm: input.0.content.0.format.sample_rate",
    "function: tools.0.tools.0.parameters",
    "json_schema: text.format.name",
    "web_search: tools.0.external_web_access",
    *(f"image_generation: tools.0.{option}" for option in ("action", "background", "quality", "size")),
}

VALUES = {
    "image_url": data_url(png(), "image/png"),
    "audio_url": data_url(b"RIFF", "audio/wav"),
    "file_data": data_url(b"%PDF", "application/pdf"),
    "file_url": "https://files.invalid/a.pdf",
    "allowed_callers": ["direct", "programmatic"],
    "arguments": "{}",
}
# The SDK's types leave these to the server: one of several optional fields must be there.
REQUIRED_FIELD = {"input_image": "image_url", "input_file": "file_data"}


def bare(hint):
    while te.get_origin(hint) in (te.Required, te.NotRequired, te.Annotated):
        hint = te.get_args(hint)[0]
    return hint


def alternatives(hint):
    hint = bare(hint)
    if te.get_origin(hint) in (typing.Union, types.UnionType):
        return [each for option in te.get_args(hint) if option is not type(None) for each in alternatives(option)]
    return [hint]


def smallest(hint, name=""):
    hint = alternatives(hint)[0]
    origin, arguments = te.get_origin(hint), te.get_args(hint)
    if name in VALUES:
        return VALUES[name]
    if te.is_typeddict(hint):
        hints = te.get_type_hints(hint, include_extras=True)
        wanted = [key for key, each in hints.items() if key == "type" or te.get_origin(each) is te.Required]
        value = {key: smallest(hints[key], key) for key in wanted}
        return value | (
            {REQUIRED_FIELD[value["type"]]: VALUES[REQUIRED_FIELD[value["type"]]]}
            if value.get("type") in REQUIRED_FIELD
            else {}
        )
    if origin is te.Literal:
        return arguments[0 if name == "type" else -1]
    if origin is dict and name == "tools":
        return {"type": "function", "name": "x"}
    if origin is dict:
        return {"type": "object"}
    if origin:
        return [smallest(arguments[0], name)]
    return {str: "x", int: 1, float: 0.5, bool: True}.get(hint, {"type": "object"})


def variants(hint, name, seen):
    """Yields pairs: a value, and the path of the field under test inside that value."""
    for option in alternatives(hint):
        if te.is_typeddict(option):
            if option in seen:
                continue
            base = smallest(option)
            for key, child in te.get_type_hints(option, include_extras=True).items():
                others = {
                    k: v for k, v in base.items() if not (key.startswith("file_") and k in REQUIRED_FIELD.values())
                }
                for value, path in variants(child, key, seen | {option}):
                    yield {**others, key: value}, (key, *path)
        elif te.get_origin(option) not in (None, dict, te.Literal) and name not in VALUES:
            for value, path in variants(te.get_args(option)[0], name, seen):
                yield [value], (0, *path) if path else ()
        elif te.get_origin(option) is te.Literal and name == "type":
            yield from ((word, ()) for word in te.get_args(option))
        else:
            yield smallest(option, name), ()


def outcome(body, selection):
    try:
        request = decode(json.dumps({"model": "gw-model", "input": "Hi", **body}).encode(), frozenset())
        plan = build_plan(request.turn, selection)
    except GatewayError as error:
        return error
    echoed = request.writer("gw-model").start()[0]["response"]["metadata"]
    return (
        upstream_body(plan),
        plan.upstream_request.headers,
        plan.rules,
        plan.pending_downloads,
        request.stream,
        echoed,
        request.turn.model,
    )


def without(body, path):
    body = parent = copy.deepcopy(body)
    for step in path[:-1]:
        parent = parent[step]
    kind = parent.get("type")
    del parent[path[-1]]
    return body, kind


@pytest.mark.clause("A1", "A2", "A7")
def test_every_field_is_supported_ignored_under_a_rule_or_refused_by_name():
    selection = selection_for("gigachat", "GigaChat-3-Ultra", api_mode="v2")
    unknown, silent, count = set(), set(), 0
    for body, path in variants(ResponseCreateParamsStreaming, "", frozenset()):
        count += 1
        body = {key: value for key, value in body.items() if key == path[0]}
        if path[0] == "context_management":
            body["context_management"][0]["type"] = "compaction"  # The SDK's type allows any string.
        if path[0] in ("tool_choice", "parallel_tool_calls"):
            body["tools"] = [{"type": "function", "name": name} for name in "xy"]
        result = outcome(body, selection)
        shorter, kind = without(body, path)
        name = f"{kind}: {'.'.join(map(str, path))}"
        if isinstance(result, GatewayError):
            if "Unknown" in result.message or "Expected" in result.message or not result.param:
                unknown.add(f"{name} ({result.message})")
            assert result.code in (ErrorCode.UNSUPPORTED_SEMANTIC, ErrorCode.INVALID_REQUEST)
        elif not result[2] and result == outcome(shorter, selection):
            is_metadata = path[0] == "input" and (METADATA | METADATA_BY_TYPE.get(kind, set())) & set(path)
            if not (is_metadata or path[-1] == "type" or path[0] in STATEFUL):
                silent.add(name)
    assert count > 1000
    assert sorted(unknown) == [], "\n".join(sorted(unknown))
    assert sorted(silent) == sorted(NO_EFFECT), "\n".join(sorted(silent))

"""What Gemini refuses, by model. Bodies here are normalised."""

import re

from ..exchange import require
from ..schemas import walk
from .reader import PAYLOADS, bytes_of, camel, declarations, payloads, thinking_of

DUMMY_SIGNATURES = (b"skip_thought_signature_validator", b"context_engineering_is_the_way_to_go")
RESULT_MEDIA = ("image/png", "image/jpeg", "image/webp", "application/pdf", "text/plain")
ENDS_WITH_MODEL = "Requests ending with a model turn are not supported."

# The OpenAPI subset that `parameters` and `responseSchema` are written in.
_KEYWORDS = (
    *("type", "format", "title", "description", "nullable", "enum", "default", "example", "anyOf", "pattern"),
    *("properties", "required", "propertyOrdering", "minProperties", "maxProperties", "items", "minItems", "maxItems"),
    *("minLength", "maxLength", "minimum", "maximum"),
)


def version_of(model):
    """A name with no number, such as `gemini-flash-latest`, is the newest."""
    found = re.match(r"gemini-(\d+)(?:\.(\d+))?", model)
    return (int(found[1]), int(found[2] or 0)) if found else (99, 0)


def is_modern(model):
    return version_of(model) >= (3, 0)


def unknown_name(name, at):
    return (
        f'Invalid JSON payload received. Unknown name "{name}"' + (f" at '{at}'" if at else "") + ": Cannot find field."
    )


def check_contents(contents, model):
    require(contents, "* GenerateContentRequest.contents: contents is not specified")
    for index, content in enumerate(contents):
        at = f"* GenerateContentRequest.contents[{index}].parts"
        require(content.get("role", "user") in ("user", "model"), "Please use a valid role: user, model.")
        require(content.get("parts"), f"{at}: contents.parts must not be empty.")
        for position, part in enumerate(content["parts"]):
            held = [name for name in PAYLOADS if name in part and (part[name] or "thoughtSignature" in part)]
            require(
                len(held) == 1, f"{at}[{position}].data: required oneof field 'data' must have one initialized field"
            )
        for response in payloads(content["parts"], "functionResponse"):
            _check_response(response, model)
    require(version_of(model) < (3, 6) or contents[-1].get("role") != "model", ENDS_WITH_MODEL)
    turns = [(content.get("role", "user"), content["parts"]) for content in contents]
    for before, turn, after in zip([(None, []), *turns], turns, [*turns[1:], (None, [])], strict=False):
        _check_turn(before, turn, after)


def _check_turn(before, turn, after):
    role, parts = turn
    if responses := payloads(parts, "functionResponse"):
        placed = role == "user" and payloads(before[1], "functionCall")
        require(placed, "Please ensure that function response turn comes immediately after a function call turn.")
        # Vertex gives this puzzling answer to text beside a response.
        require(len(responses) == len(parts), ENDS_WITH_MODEL)
    if calls := payloads(parts, "functionCall"):
        require(
            (before[0], role) == ("user", "model"),
            "Please ensure that function call turn comes immediately after a user turn "
            "or after a function response turn.",
        )
        responses = payloads(after[1], "functionResponse")
        require(
            len(calls) == len(responses),
            "Please ensure that the number of function response parts is equal to the number of function call parts "
            "of the function call turn.",
        )
        for call, response in zip(calls, responses, strict=True):
            same = call["name"] == response["name"] and call.get("id") in (None, response.get("id"))
            require(same, "Please ensure that function responses match the function calls in name, id and order.")


def _check_response(response, model):
    blobs = payloads(response.get("parts", ()), "inlineData")
    require(is_modern(model) or not blobs, "Multimodal function responses are not supported for this model.")
    for blob in blobs:
        require(blob["mimeType"] in RESULT_MEDIA, f"Unsupported MIME type in function response: {blob['mimeType']}")
    for name in _references(response["response"]):
        require(
            name in payloads(blobs, "displayName"),
            f"The referenced name `{name}` in function_response.response does not match to a display_name in the "
            "function_response.parts.",
        )


def _references(value):
    if isinstance(value, dict):
        yield from payloads([value], "$ref")
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _references(item)


def check_signatures(contents, model, issued):
    """`issued` gives the model that each signature came from."""
    for content in contents:
        for signature in map(bytes_of, payloads(content["parts"], "thoughtSignature")):
            require(signature in issued or signature in DUMMY_SIGNATURES, "Corrupted thought signature.")
            require(issued.get(signature, model) == model, "Invalid thought signature.")
    for content in reversed(contents) if is_modern(model) else ():
        if content.get("role") != "model" and payloads(content["parts"], "text"):
            break
        first = next((part for part in content["parts"] if "functionCall" in part), None)
        signed = first is None or "thoughtSignature" in first
        require(signed, "Function call is missing a thought_signature in functionCall parts.")


def check_tools(body, seen):
    for index, function in enumerate(declarations(body)):
        at, name = f"tools[0].function_declarations[{index}]", function["name"]
        require(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}", name), f"{at}.name: Invalid function name.")
        require(seen.names.count(name) == 1, f"Duplicate function declaration found: {name}")
        _check_subset(function.get("parameters"), f"{at}.parameters")
        if "parametersJsonSchema" in function:
            require("parameters" not in function, f"{at}: parameters_json_schema must not be set with parameters.")
            rooted = function["parametersJsonSchema"].get("type") == "object"
            require(rooted, f"{at}.parameters_json_schema: the schema must be of type object.")
    config = body.get("toolConfig", {})
    calling, mixes = config.get("functionCallingConfig"), config.get("includeServerSideToolInvocations")
    if calling is not None:
        allowed = calling.get("allowedFunctionNames", ())
        require(seen.functions, "Function calling config is set without function_declarations.")
        require(set(allowed) <= set(seen.names), "allowed_function_names should be a subset of function_declarations.")
        require(not allowed or calling.get("mode") in ("ANY", "VALIDATED"), "allowed_function_names needs mode ANY.")
    combined = seen.functions and set(seen.hosted) - {"image"}
    if is_modern(seen.model):
        require(
            mixes or not combined,
            "Please enable tool_config.include_server_side_tool_invocations "
            "to use Built-in tools with Function calling.",
        )
        return
    require(not mixes, f"Tool call context circulation is not enabled for models/{seen.model}")
    require(not combined, "Built-in tools and Function Calling cannot be combined in the same request.")
    as_json = seen.functions and seen.schema is not None
    require(not as_json, "Function calling with a response mime type: 'application/json' is unsupported")


def _check_subset(schema, at):
    for _, node in walk(schema):
        for keyword in node:
            require(camel(keyword) in _KEYWORDS, unknown_name(keyword, at))
        require(not isinstance(node.get("type"), list), unknown_name("type", at))
        require(all(isinstance(value, str) for value in node.get("enum") or ()), f"Invalid value at '{at}.enum'")


def check_generation(body, model):
    config = body.get("generationConfig", {})
    schemas = [name for name in ("responseSchema", "responseJsonSchema") if name in config]
    require(len(schemas) < 2, "response_json_schema must not be set with response_schema.")
    typed = config.get("responseMimeType", "text/plain") != "text/plain"
    require(typed or not schemas, "A response schema needs the response mime type 'application/json'.")
    _check_subset(config.get("responseSchema"), "generation_config.response_schema")

    budget, level = map(thinking_of(body).get, ("thinkingBudget", "thinkingLevel"))
    version, pro = version_of(model), "-pro" in model
    require(version >= (2, 5) or not thinking_of(body), "Thinking is not supported by this model.")
    require(None in (budget, level), "You can only set only one of thinking budget and thinking level.")
    if level is not None:
        require(is_modern(model), "Thinking level is not supported for this model.")
        levels = ("LOW", "MEDIUM", "HIGH") + (() if pro or version >= (3, 7) else ("MINIMAL",))
        require(level.upper() in levels, f"Thinking level {level.upper()} is not supported for this model.")
    if budget is not None:
        require(not is_modern(model), "Thinking budget is not supported for this model.")
        least, most = (128, 32768) if pro else (0, 24576)
        require(budget == -1 or least <= budget <= most, f"The thinking budget {budget} is invalid.")

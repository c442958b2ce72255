"""The rules that a request can be held to with no memory of earlier ones."""

import re

from ..exchange import require
from ..schemas import COMBINATORS, resolve, walk
from ..shapes import check
from .reader import FUNCTION, HOSTED_RESULTS, HOSTED_TOOL, blocks_of, is_function, of_type, referenced_tools

CALL_ID, HOSTED_CALL_ID = "^[a-zA-Z0-9_-]+$", "^srvtoolu_[a-zA-Z0-9_]+$"
TOOL_NAME, PROPERTY_NAME = "^[a-zA-Z0-9_-]{1,128}$", "^[a-zA-Z0-9_.-]{1,64}$"

BLOCKS_BY_ROLE = {
    "system": ("text",),
    "user": ("text", "image", "document", "tool_result"),
    "assistant": ("text", "tool_use", "thinking", "redacted_thinking", "server_tool_use", *HOSTED_RESULTS),
}


def thinking_type(body, model):
    return (body.get("thinking") or {}).get("type") or model.default_thinking


def check_messages(body, model):
    messages = [(message["role"], blocks_of(message["content"])) for message in body["messages"]]
    require(messages, "messages: at least one message is required")
    _check_text(blocks_of(body.get("system")), "system")
    padded = [(None, []), *messages, (None, [])]
    for index, (role, blocks) in enumerate(messages):
        at, before, after = f"messages.{index}", padded[index], padded[index + 2]
        require(blocks, f"{at}: all messages must have non-empty content")
        if role == "system":
            require(model.takes_system_messages, "role 'system' is not supported on this model")
            placed = before[0] == "user" and after[0] in (None, "assistant")
            require(placed, f"{at}: role 'system' must follow a user message, and end or precede an assistant message")
        _check_text(blocks, at)
        for position, block in enumerate(blocks):
            _check_block(block, role, f"{at}.content.{position}")
        _check_pairs(blocks, before[1], after[1], at)
    ids = [block["id"] for _, blocks in messages for block in of_type(blocks, "tool_use", "server_tool_use")]
    require(len(set(ids)) == len(ids), "messages: `tool_use` ids must be unique")


def _check_text(blocks, at):
    for block in of_type(blocks, "text"):
        require(block["text"], f"{at}: text content blocks must be non-empty")
        # A recording shows that a blank block is accepted beside a call.
        require(
            block["text"].strip() or of_type(blocks, "tool_use"),
            f"{at}: text content blocks must contain non-whitespace text",
        )


def _check_block(block, role, at):
    kind = block["type"]
    require(kind in BLOCKS_BY_ROLE[role], f"{at}: `{kind}` blocks are not permitted in {role} messages")
    match kind:
        case "tool_use":
            _match(block["id"], CALL_ID, f"{at}.tool_use.id")
            _match(block["name"], TOOL_NAME, f"{at}.tool_use.name")
        case "server_tool_use":
            _match(block["id"], HOSTED_CALL_ID, f"{at}.server_tool_use.id")
        case "tool_result":
            content = block.get("content")
            require(content or not block.get("is_error"), f"{at}: content cannot be empty if `is_error` is true")
            kinds = {inner["type"] for inner in blocks_of(content)}
            require("tool_reference" not in kinds or len(kinds) == 1, f"{at}: tool references cannot be mixed")
            _check_text(content if isinstance(content, list) else [], at)


def _match(value, pattern, at, subject="String"):
    require(re.fullmatch(pattern, value), f"{at}: {subject} should match pattern '{pattern}'")


def _check_pairs(blocks, before, after, at):
    asked = [block["id"] for block in of_type(before, "tool_use")]
    answered = [block["tool_use_id"] for block in of_type(blocks, "tool_result")]
    for id in answered:
        require(id in asked, f"{at}: unexpected `tool_use_id` found in `tool_result` blocks: {id}")
        require(answered.count(id) == 1, f"{at}: each tool_use must have a single result: {id}")

    # A result that comes after anything else does not count.
    leading = after[: len(of_type(after, "tool_result"))]
    prompt = [block["tool_use_id"] for block in of_type(leading, "tool_result")]
    missing = ", ".join(block["id"] for block in of_type(blocks, "tool_use") if block["id"] not in prompt)
    require(not missing, f"{at}: `tool_use` ids were found without `tool_result` blocks immediately after: {missing}")

    used = {block["id"] for block in of_type(blocks, "server_tool_use")}
    returned = {block["tool_use_id"] for block in of_type(blocks, *HOSTED_RESULTS)}
    require(used == returned, f"{at}: `server_tool_use` and its result must come together: {sorted(used ^ returned)}")


def check_tools(body):
    tools = body.get("tools") or []
    for index, tool in enumerate(tools):
        if is_function(tool):
            check(tool, FUNCTION, ("tools", index, "custom"))
            _check_function(tool, f"tools.{index}.custom")
        else:
            check(tool, HOSTED_TOOL, ("tools", index))
            _match(tool["type"], rf"^{tool['name']}_\d{{8}}$", f"tools.{index}.type")
    names, choice = [tool["name"] for tool in tools], body.get("tool_choice") or {}
    require(len(set(names)) == len(names), "tools: Tool names must be unique.")
    require(names or choice.get("type") != "any", "tool_choice.any may only be specified while providing tools")
    require(choice.get("name") in (None, *names), f"Tool '{choice.get('name')}' not found in provided tools")
    loaded = [tool for tool in tools if not tool.get("defer_loading")]
    require(loaded or not tools, "At least one tool must have defer_loading=false. All tools cannot be deferred.")
    marked = any(tool.get("defer_loading") and tool.get("cache_control") for tool in tools)
    require(not marked, "A tool cannot have both defer_loading=true and cache_control.")
    for name in referenced_tools(body):
        require(name in names, f"Tool reference '{name}' not found in available tools")
    _check_strict([tool["input_schema"] for tool in tools if tool.get("strict")])


def _check_function(tool, at):
    schema = tool["input_schema"]
    _match(tool["name"], TOOL_NAME, f"{at}.name")
    combined = any(keyword in schema for keyword in COMBINATORS)
    require(not combined, f"{at}.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level")
    for name in schema.get("properties") or ():
        _match(name, PROPERTY_NAME, f"{at}.input_schema.properties", "Property keys")


def _check_strict(schemas):
    nodes = [node for schema in schemas for _, node in walk(schema)]
    optional = sum(name not in (node.get("required") or ()) for node in nodes for name in node.get("properties") or ())
    unions = sum("anyOf" in node or isinstance(node.get("type"), list) for node in nodes)
    require(len(schemas) <= 20, f"Too many strict tools ({len(schemas)}). The maximum is 20.")
    require(optional <= 24, f"Schemas contain too many optional parameters ({optional}). The limit is 24.")
    require(unions <= 16, f"Schemas contain too many parameters with union types ({unions}). The limit is 16.")
    require(not any(_recurses(schema, schema) for schema in schemas), "Recursive schemas are not supported.")


def _recurses(schema, root, trail=()):
    references = {node["$ref"] for _, node in walk(schema) if "$ref" in node}
    return any(each in trail or _recurses(resolve(each, root), root, (*trail, each)) for each in references)


def check_options(body, model):
    kind, cap = thinking_type(body, model), body.get("max_tokens")
    require(kind in model.thinking_types, f'"thinking.type.{kind}" is not supported for this model.')
    if cap is not None:
        require(cap >= 1, "max_tokens: Input should be greater than or equal to 1")
        most = model.max_tokens
        require(cap <= most, f"max_tokens: {cap} > {most}, which is the maximum allowed number of output tokens")
    if kind == "enabled":
        budget = body["thinking"]["budget_tokens"]
        require(budget >= 1024, "thinking.enabled.budget_tokens: Input should be greater than or equal to 1024")
        require(cap is None or budget < cap, "`max_tokens` must be greater than `thinking.budget_tokens`.")
    if (body.get("tool_choice") or {}).get("type") in ("any", "tool"):
        require(model.takes_forced_tool, 'tool_choice: type "tool" and "any" are not supported for this model.')
        require(kind != "enabled", "Thinking may not be enabled when tool_choice forces tool use.")
    _check_effort((body.get("output_config") or {}).get("effort"), kind, model)
    _check_sampling(body, kind != "disabled", model)


def _check_effort(effort, kind, model):
    if effort is None:
        return
    require(model.efforts, "This model does not support the effort parameter.")
    levels = ", ".join(sorted(model.efforts))
    require(
        effort in model.efforts, f"This model does not support effort level '{effort}'. Supported levels: {levels}."
    )
    capped = kind in ("disabled", "between_tools") and model.caps_effort_without_thinking
    require(not (capped and effort in ("xhigh", "max")), f"effort '{effort}' is not supported with thinking '{kind}'.")


def _check_sampling(body, thinks, model):
    given = {name: body[name] for name in ("temperature", "top_p", "top_k") if body.get(name) is not None}
    for name, value in given.items():
        require(model.takes_sampling, f"`{name}` is deprecated for this model.")
        require(name == "top_k" or 0 <= value <= 1, f"{name}: range: 0..1")
        if name == "temperature":
            require(not thinks or value == 1, "`temperature` may only be set to 1 when thinking is enabled.")
        else:
            require(not thinks, f"`{name}` must be unset when thinking is enabled.")
    both = "temperature" in given and "top_p" in given and model.version >= (4, 5)
    require(not both, "`temperature` and `top_p` cannot both be specified for this model.")

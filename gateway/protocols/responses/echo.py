"""The fields of a Response that repeat its request. OpenAI's types and Open Responses require all of them."""

import time

import msgspec
from msgspec.structs import replace

from gateway.core.turn import Tool, Turn
from gateway.protocols.base import Json
from gateway.protocols.responses.wire import tools as wire
from gateway.protocols.responses.wire.content import JsonSchemaFormat, ReasoningOptions, TextOptions
from gateway.protocols.responses.wire.request import Request

_SDK_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_NOT_IN_THE_SDK = ("url_content_extraction", "model_3d_generate")  # The SDK rejects a Response with these tools.


def echo_request_fields(request: Request, turn: Turn, response_id: str, alias: str, omitted: frozenset[str]) -> Json:
    schemas = {tool.path: tool.schema for tool in turn.tools if isinstance(tool, Tool)}  # They are encoded already.
    tools = (_echo_tool(tool, f"tools[{index}]", omitted, schemas) for index, tool in enumerate(request.tools or ()))
    return {
        "id": response_id,
        "object": "response",
        "created_at": int(time.time()),
        "model": alias,
        # These two are encoded once, because three events of a stream contain them.
        "instructions": request.instructions and msgspec.Raw(msgspec.json.encode(request.instructions)),
        "tools": msgspec.Raw(msgspec.json.encode([tool for tool in tools if tool])),
        "tool_choice": _echo_tool_choice(request.tool_choice),
        "parallel_tool_calls": request.parallel_tool_calls is not False,
        "max_tool_calls": request.max_tool_calls,
        "max_output_tokens": request.max_output_tokens,
        "temperature": 1.0 if request.temperature is None else request.temperature,
        "top_p": 1.0 if request.top_p is None else request.top_p,
        "presence_penalty": request.presence_penalty or 0.0,
        "frequency_penalty": request.frequency_penalty or 0.0,
        "top_logprobs": 0,
        "reasoning": _echo_reasoning(request.reasoning),
        "text": _echo_text_options(request.text),
        "truncation": request.truncation or "disabled",
        "store": request.store is not False,
        "background": bool(request.background),
        "previous_response_id": request.previous_response_id,
        **({"conversation": {"id": request.conversation_id}} if request.conversation else {}),
        "service_tier": "default",
        "metadata": request.metadata or {},
        "user": request.user,
        "safety_identifier": request.safety_identifier,
        "prompt_cache_key": request.prompt_cache_key,
    }


def _echo_tool(tool: wire.AnyTool, path: str, omitted: frozenset[str], schemas: dict[str, bytes | None]) -> object:
    if path in omitted:
        return None
    match tool:
        case wire.FunctionTool():
            schema = schemas.get(path)
            return {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": msgspec.Raw(schema) if schema else tool.parameters,
                "strict": tool.strict,
            }
        case wire.NamespaceTool(name=name, description=description, tools=tools):
            return {"type": "namespace", "name": name, "description": description or "", "tools": tools}
        case wire.Hosted():
            kind = wire.TYPE_ALIASES.get(tool.type, tool.type)
            required = {"container": {"type": "auto"}} if kind == "code_interpreter" else {}
            sent = {name: value for name, value in msgspec.to_builtins(tool).items() if f"{path}.{name}" not in omitted}
            return None if kind in _NOT_IN_THE_SDK else {**required, **sent, "type": kind}
    return tool


def _echo_tool_choice(choice: str | wire.ChoiceObject | None) -> object:
    if not isinstance(choice, wire.ChoiceObject):
        return choice or "auto"
    if choice.type == "allowed_tools":
        return {"type": choice.type, "mode": choice.mode or "auto", "tools": choice.tools}
    kind = wire.TYPE_ALIASES.get(choice.type, choice.type)
    if kind in _NOT_IN_THE_SDK:
        return "required"
    # The SDK knows a forced search only under its older name.
    return {"type": "web_search_preview"} if kind.startswith("web_search") else replace(choice, type=kind)


def _echo_reasoning(reasoning: ReasoningOptions | None) -> Json:
    effort, summary = (reasoning.effort, reasoning.summary) if reasoning else (None, None)
    return {"effort": effort if effort in _SDK_EFFORTS else None, "summary": None if summary == "none" else summary}


def _echo_text_options(text: TextOptions | None) -> Json:
    output: object = (text and text.format) or {"type": "text"}
    if isinstance(output, JsonSchemaFormat):
        output = {
            "type": "json_schema",
            "name": output.name or "output",
            "description": output.description,
            "schema": output.schema,
            "strict": bool(output.strict),
        }
    return {"format": output, "verbosity": (text and text.verbosity) or "medium"}

"""Converts Gemini's `tools` and `toolConfig` to the tools and the tool choice of a `Turn`."""

from collections.abc import Iterator

import msgspec

from gateway.core import rules
from gateway.core.errors import invalid, unsupported
from gateway.core.turn import HostedTool, Tool, ToolCallKind, ToolChoice, ToolName, UnsupportedField
from gateway.protocols.gemini import schema, wire
from gateway.protocols.gemini.paths import with_paths
from gateway.protocols.gemini.rules import RESULT_SCHEMA

CHOICE_PATH = "toolConfig.functionCallingConfig"

_IMAGE_SIZES = {"1:1": "1024x1024", "3:2": "1536x1024", "2:3": "1024x1536"}


def decode_tools(
    request: wire.Request, root: str, unsupported_fields: list[UnsupportedField]
) -> tuple[list[Tool | HostedTool], ToolChoice]:
    config = (request.tool_config and request.tool_config.function_calling_config) or wire.FunctionCallingConfig()
    mode = config.mode.strip().upper()
    if mode not in ("MODE_UNSPECIFIED", "AUTO", "ANY", "NONE", "VALIDATED"):
        raise invalid(f"{root}{CHOICE_PATH}.mode", "Use AUTO, ANY, NONE or VALIDATED.")
    _refuse_unknown_tools(request, root, unsupported_fields)
    functions: list[Tool] = []
    hosted = list(_decode_image_generation_tool(request.generation_config, f"{root}generationConfig"))
    for tool, path in with_paths(request.tools, f"{root}tools"):
        for function, at in with_paths(tool.function_declarations, f"{path}.functionDeclarations"):
            functions.append(_decode_function_tool(function, at, strict=mode == "VALIDATED"))
            if function.response or function.response_json_schema:
                unsupported_fields.append(UnsupportedField(at, RESULT_SCHEMA))
        hosted += _decode_hosted_tools(tool, path)

    # The config applies only to functions, so hosted tools stay allowed unless a function must be called.
    hosted_names = tuple(ToolName(tool.name, hosted=True) for tool in hosted)
    allowed = tuple(map(ToolName, dict.fromkeys(config.allowed_function_names or ())))
    if mode == "ANY":
        choice = ToolChoice("required", allowed or None)
    elif mode == "NONE":
        choice = ToolChoice("auto", hosted_names) if hosted else ToolChoice("none")
    else:
        choice = ToolChoice("auto", (*allowed, *hosted_names) if allowed else None)
    return [*functions, *hosted], choice


def _refuse_unknown_tools(request: wire.Request, root: str, unsupported_fields: list[UnsupportedField]) -> None:
    """Each key of a `Tool` is a kind of tool, so an unknown key cannot be ignored like other unknown fields."""
    paths = {path for _, path in with_paths(request.tools, f"{root}tools")}
    for field in unsupported_fields:
        if field.rule_or_reason is rules.UNKNOWN_FIELD and field.path and field.path.rpartition(".")[0] in paths:
            raise unsupported(
                field.path, "No route runs this tool. Remove it, or offer a function that the client runs."
            )


def _decode_function_tool(function: wire.FunctionDeclaration, path: str, *, strict: bool) -> Tool:
    if function.parameters and function.parameters_json_schema:
        raise invalid(f"{path}.parameters", "Send either parameters or parametersJsonSchema, not both.")
    parameters = None
    if function.parameters_json_schema:
        parameters = schema.normalize_json_schema(function.parameters_json_schema, f"{path}.parametersJsonSchema")
    elif function.parameters:
        parameters = schema.openapi_to_json_schema(function.parameters, f"{path}.parameters")
    return Tool(ToolCallKind.FUNCTION, function.name, path, function.description, parameters, strict)


def _decode_hosted_tools(tool: wire.Tool, path: str) -> Iterator[HostedTool]:
    """Admission refuses an option that the route cannot apply, so the options keep their public names."""
    if tool.mcp_servers:
        reason = "A request cannot choose a destination or a credential. Let the client call the MCP server."
        raise unsupported(f"{path}.mcpServers", reason)
    if tool.google_search is not None:
        options = {name: value for name, value in msgspec.to_builtins(tool.google_search).items() if value}
        if options.get("searchTypes") in ({"webSearch": {}}, {"web_search": {}}):  # The default.
            del options["searchTypes"]
        yield HostedTool("web_search", f"{path}.googleSearch", options)
    if tool.google_search_retrieval is not None:
        # Its only option says how readily the model searches.
        yield HostedTool("web_search", f"{path}.googleSearchRetrieval")
    if tool.url_context is not None:
        yield HostedTool("url_content_extraction", f"{path}.urlContext")
    if tool.code_execution is not None:
        yield HostedTool("code_interpreter", f"{path}.codeExecution")


def _decode_image_generation_tool(config: wire.GenerationConfig | None, path: str) -> Iterator[HostedTool]:
    if config is None or "IMAGE" not in map(str.upper, config.response_modalities or ()):
        return
    image = config.image_config or wire.ImageConfig()
    if image.aspect_ratio not in (None, *_IMAGE_SIZES):
        raise unsupported(f"{path}.imageConfig.aspectRatio", f"Use one of {', '.join(_IMAGE_SIZES)}.")
    if image.image_size not in (None, "1K"):
        raise unsupported(f"{path}.imageConfig.imageSize", "Only 1K is supported.")
    options = {"size": _IMAGE_SIZES[image.aspect_ratio]} if image.aspect_ratio else {}
    yield HostedTool("image_generation", f"{path}.responseModalities", options)

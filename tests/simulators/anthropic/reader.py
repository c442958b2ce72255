"""The shape of a request, and what it says."""

from ..exchange import require
from ..replies import Call
from ..seen import Function, Media, Message, Result, Seen
from ..shapes import Tagged
from ..wire import decode_base64, encode
from .models import LEVELS

HOSTED = {"web_search": "search", "web_fetch": "fetch", "code_execution": "code"}

MARK = {"cache_control": {"type!": {"ephemeral"}, "ttl": {"5m", "1h"}}}
TEXT = {"text!": str, "citations": [dict], **MARK}
IMAGE_SOURCE = Tagged(
    base64={"media_type!": {"image/jpeg", "image/png", "image/gif", "image/webp"}, "data!": str},
    url={"url!": str},
    file={"file_id!": str},
)
DOCUMENT_SOURCE = Tagged(
    IMAGE_SOURCE,
    base64={"media_type!": {"application/pdf"}, "data!": str},
    text={"media_type!": {"text/plain"}, "data!": str},
)
CONTENT = Tagged(
    text=TEXT,
    image={"source!": IMAGE_SOURCE, **MARK},
    document={"source!": DOCUMENT_SOURCE, "title": str, "context": str, "citations": dict, **MARK},
)
RESULT_CONTENT = Tagged(CONTENT, tool_reference={"tool_name!": str, **MARK})
USE = {"id!": str, "name!": str, "input!": dict, "caller": dict, **MARK}
HOSTED_RESULT = {"tool_use_id!": str, "content!": (dict, [dict]), "caller": dict, **MARK}
HOSTED_RESULTS = tuple(f"{name}_tool_result" for name in (*HOSTED, "bash_code_execution"))
BLOCK = Tagged(
    CONTENT,
    tool_use=USE,
    tool_result={"tool_use_id!": str, "content": (str, [RESULT_CONTENT]), "is_error": bool, **MARK},
    thinking={"thinking!": str, "signature!": str},
    redacted_thinking={"data!": str},
    server_tool_use=USE,
    **dict.fromkeys(HOSTED_RESULTS, HOSTED_RESULT),
)
FUNCTION = {
    "type": {"custom"},
    "name!": str,
    "description": str,
    "input_schema!": {"type!": {"object"}, ...: object},
    "strict": bool,
    "defer_loading": bool,
    "eager_input_streaming": bool,
    "input_examples": [dict],
    "allowed_callers": [str],
    **MARK,
}
HOSTED_TOOL = {
    "type!": str,
    "name!": set(HOSTED),
    "max_uses": int,
    "allowed_domains": [str],
    "blocked_domains": [str],
    "allowed_callers": [str],
    "user_location": {"type!": {"approximate"}, "city": str, "region": str, "country": str, "timezone": str},
    "citations": dict,
    "max_content_tokens": int,
    **MARK,
}
THINKING = {
    "display": {"summarized", "omitted"},
    "block_binding": {"prefix_mismatch_behavior": {"error", "drop_block"}},
}
SERIAL = {"disable_parallel_tool_use": bool}
PROMPT = {
    "model!": str,
    "messages!": [{"role!": {"user", "assistant", "system"}, "content!": (str, [BLOCK])}],
    "system": (str, [Tagged(text=TEXT)]),
    "tools": [dict],
    "tool_choice": Tagged(auto=SERIAL, any=SERIAL, tool={"name!": str, **SERIAL}, none={}),
    "thinking": Tagged(enabled={"budget_tokens!": int, **THINKING}, adaptive=THINKING, disabled={}, between_tools={}),
    "output_config": {"effort": set(LEVELS), "format": Tagged(json_schema={"schema!": dict})},
    **MARK,
}
REQUEST = {
    **PROMPT,
    "max_tokens!": int,
    "stream": bool,
    "temperature": float,
    "top_p": float,
    "top_k": int,
    "stop_sequences": [str],
    "metadata": {"user_id": str},
    "service_tier": {"auto", "standard_only"},
    "container": (str, dict),
    "inference_geo": str,
    "speed": str,
}


def is_function(tool):
    return tool.get("type") in (None, "custom")


def blocks_of(content):
    return [{"type": "text", "text": content}] if content and isinstance(content, str) else content or []


def of_type(blocks, *types):
    return [block for block in blocks if block["type"] in types]


def referenced_tools(body):
    results = [block for each in body["messages"] for block in of_type(blocks_of(each["content"]), "tool_result")]
    return [
        block["tool_name"] for each in results for block in of_type(blocks_of(each.get("content")), "tool_reference")
    ]


def read(body):
    tools, config = body.get("tools") or (), body.get("output_config") or {}
    choice = body.get("tool_choice") or {"type": "auto"}
    found = referenced_tools(body)
    tools = [tool for tool in tools if not tool.get("defer_loading") or tool["name"] in found]
    seen = Seen(
        body["model"],
        system=_text(blocks_of(body.get("system")), "\n"),
        messages=[_message(message) for message in body["messages"]],
        functions=[Function(t["name"], t.get("description"), t["input_schema"]) for t in tools if is_function(t)],
        hosted=[HOSTED[tool["name"]] for tool in tools if not is_function(tool)],
        tool_choice={"any": "required", "tool": "forced"}.get(choice["type"], choice["type"]),
        schema=(config.get("format") or {}).get("schema"),
        stream=bool(body.get("stream")),
        max_tokens=body.get("max_tokens"),
        effort=config.get("effort"),
        thinking_budget=(body.get("thinking") or {}).get("budget_tokens"),
    )
    if name := choice.get("name"):
        seen.forced = name if name in seen.names else HOSTED.get(name)
    return seen


def _message(message):
    blocks = blocks_of(message["content"])
    results = [_result(block) for block in of_type(blocks, "tool_result")]
    return Message(
        "tool" if results else message["role"],
        _text(blocks),
        calls=[Call(block["name"], block["input"], block["id"]) for block in of_type(blocks, "tool_use")],
        results=results,
        media=_media(blocks),
        reasoning="".join(block["thinking"] for block in of_type(blocks, "thinking")),
    )


def _result(block):
    blocks = blocks_of(block.get("content"))
    return Result(_text(blocks), block["tool_use_id"], media=_media(blocks))


def _text(blocks, separator=""):
    return separator.join(block["text"] for block in of_type(blocks, "text"))


def _media(blocks):
    return [_source(block["source"]) for block in of_type(blocks, "image", "document")]


def _source(source):
    match source["type"]:
        case "base64":
            data = decode_base64(source["data"])
            require(data, "source.base64: invalid base64 data")
            return Media(source["media_type"], data)
        case "text":
            return Media(source["media_type"], encode(source["data"]))
    return Media(None, url=source.get("url") or source["file_id"])

"""The shape of a request, and what it says."""

import re

from ..exchange import require
from ..replies import Call
from ..seen import Function, Media, Message, Result, Seen
from ..wire import decode_base64, dumps

HOSTED = {"googleSearch": "search", "urlContext": "fetch", "codeExecution": "code"}

BLOB = {"mimeType!": str, "data!": str, "displayName": str}
PAYLOADS = {
    "text": str,
    "inlineData": BLOB,
    "fileData": {"fileUri!": str, "mimeType": str},
    "functionCall": {"id": str, "name!": str, "args": dict},
    "functionResponse": {"id": str, "name!": str, "response!": dict, "parts": [{"inlineData!": BLOB}]},
    "executableCode": {"id": str, "language": str, "code!": str},
    "codeExecutionResult": {"id": str, "outcome!": str, "output": str},
    "toolCall": {"id": str, "toolType": str, "args": dict},
    "toolResponse": {"id": str, "toolType": str, "response": dict},
}
PART = {**PAYLOADS, "thought": bool, "thoughtSignature": str, "mediaResolution": dict, "videoMetadata": dict}
FUNCTION = {"name!": str, "description": str, "parameters": dict, "parametersJsonSchema": dict}
GENERATION = {
    **dict.fromkeys(("temperature", "topP", "topK", "presencePenalty", "frequencyPenalty"), float),
    **dict.fromkeys(("maxOutputTokens", "candidateCount", "seed", "logprobs"), int),
    "stopSequences": [str],
    "responseLogprobs": bool,
    "responseMimeType": {"text/plain", "application/json", "text/x.enum"},
    "responseSchema": dict,
    "responseJsonSchema": dict,
    "responseModalities": [str],
    "mediaResolution": str,
    "imageConfig": dict,
    "thinkingConfig": {"includeThoughts": bool, "thinkingBudget": int, "thinkingLevel": str},
}
REQUEST = {
    "model": str,
    "contents!": [{"role": str, "parts": [PART]}],
    "systemInstruction": {"role": str, "parts!": [{"text!": str, "thought": bool}]},
    "tools": [{"functionDeclarations": [FUNCTION], **dict.fromkeys(HOSTED, dict)}],
    "toolConfig": {
        "functionCallingConfig": {"mode": {"AUTO", "ANY", "NONE", "VALIDATED"}, "allowedFunctionNames": [str]},
        "includeServerSideToolInvocations": bool,
    },
    "generationConfig": GENERATION,
    "safetySettings": [{"category!": str, "threshold!": str}],
    "cachedContent": str,
    "serviceTier": str,
}

# Fields whose contents are the client's own, and keep their spelling.
_OPAQUE = ("args", "response", "parameters", "parametersJsonSchema", "responseSchema", "responseJsonSchema")


def camel(name):
    return re.sub(r"_([a-z])", lambda found: found[1].upper(), name)


def normalise(value):
    """The body in camelCase, without its nulls."""
    if isinstance(value, list):
        return [normalise(item) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {camel(name): field for name, field in value.items() if field is not None}
    return {name: field if name in _OPAQUE else normalise(field) for name, field in fields.items()}


def bytes_of(text):
    """Either alphabet of base64 will do, padded or not."""
    return decode_base64(text.replace("-", "+").replace("_", "/") + "=" * (-len(text) % 4))


def payloads(parts, name):
    return [part[name] for part in parts if name in part]


def declarations(body):
    return [function for tool in body.get("tools", ()) for function in tool.get("functionDeclarations", ())]


def thinking_of(body):
    return body.get("generationConfig", {}).get("thinkingConfig", {})


def read(body, model, stream):
    config, calling = body.get("generationConfig", {}), body.get("toolConfig", {}).get("functionCallingConfig", {})
    seen = Seen(
        model,
        system="\n".join(payloads(body.get("systemInstruction", {}).get("parts", ()), "text")),
        messages=[_message(content) for content in body["contents"]],
        functions=[
            Function(each["name"], each.get("description"), each.get("parametersJsonSchema", each.get("parameters")))
            for each in declarations(body)
        ],
        hosted=[HOSTED[name] for tool in body.get("tools", ()) for name in tool if name in HOSTED],
        tool_choice={"ANY": "required", "NONE": "none"}.get(calling.get("mode"), "auto"),
        stream=stream,
        max_tokens=config.get("maxOutputTokens"),
        effort=thinking_of(body).get("thinkingLevel", "").lower() or None,
        thinking_budget=thinking_of(body).get("thinkingBudget"),
    )
    if "IMAGE" in map(str.upper, config.get("responseModalities", ())):
        seen.hosted.append("image")
    if seen.tool_choice == "required" and len(calling.get("allowedFunctionNames", ())) == 1:
        seen.tool_choice, [seen.forced] = "forced", calling["allowedFunctionNames"]
    if config.get("responseMimeType") == "application/json":
        seen.schema = config.get("responseJsonSchema") or config.get("responseSchema") or {"type": "object"}
    return seen


def _message(content):
    parts = content.get("parts", ())
    results = [_result(response) for response in payloads(parts, "functionResponse")]
    return Message(
        "assistant" if content.get("role") == "model" else "tool" if results else "user",
        "".join(part.get("text", "") for part in parts if not part.get("thought")),
        calls=[Call(call["name"], call.get("args", {}), call.get("id")) for call in payloads(parts, "functionCall")],
        results=results,
        media=_media(parts),
        reasoning="".join(part.get("text", "") for part in parts if part.get("thought")),
    )


def _result(response):
    match response["response"]:
        case {"output": str(text), **rest} | {"error": str(text), **rest} if not rest:
            pass
        case other:
            text = dumps(other)
    return Result(text, response.get("id"), response["name"], _media(response.get("parts", ())))


def _media(parts):
    inline = [Media(blob["mimeType"], bytes_of(blob["data"])) for blob in payloads(parts, "inlineData")]
    require(
        all(item.data for item in inline), "Invalid value at 'inline_data.data' (TYPE_BYTES), Base64 decoding failed"
    )
    return inline + [Media(file.get("mimeType"), url=file["fileUri"]) for file in payloads(parts, "fileData")]

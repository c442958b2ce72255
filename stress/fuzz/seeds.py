"""Small bodies of our own, from which the fuzzers start."""

from tests.harness import gemini as g
from tests.harness import samples as s
from tests.harness.chat import chat_tool
from tests.harness.messages import messages_tool, tool_result
from tests.simulators import Call, Code, Reply, Search, Source

SCHEMAS = [
    s.ANSWER_SCHEMA,
    {
        "type": "object",
        "properties": {
            "a": {"$ref": "#/$defs/a", "description": "A"},
            "b": {"type": ["string", "null"], "enum": ["x", 1, None], "pattern": "^\\p{L}+(?=a)$", "format": "uri"},
            "c d": {"type": "array", "items": {"$ref": "#"}, "prefixItems": [{"const": 1}], "minItems": 1},
        },
        "$defs": {"a": {"anyOf": [{"type": "null"}, {"$ref": "#/$defs/b"}]}, "b": {"type": "integer", "minimum": 0}},
        "required": ["a", "e"],
    },
    {
        "oneOf": [{"properties": {"a": {"const": "x"}}, "required": ["a"]}, {"properties": {"a": {"enum": [1.5]}}}],
        "allOf": [{"$ref": "#/definitions/a"}, {"$ref": "#/oneOf/0"}],
        "definitions": {"a": {"patternProperties": {"^a": True}, "additionalProperties": {"not": {}}}},
    },
    {"$ref": "#/$defs/a", "$defs": {"a": {"type": "object", "properties": {"a": {"items": [{"type": "number"}]}}}}},
]

TOOLS = [s.WEATHER, s.APPLY_PATCH, s.DOCS, s.TOOL_SEARCH]
_PDF = s.data_url(b"%PDF-1.4", "application/pdf")
_FORMAT = {"name": "answer", "schema": s.ANSWER_SCHEMA, "strict": True}

RESPONSES = [
    {"input": "Hi", "instructions": "Be brief.", "temperature": 1, "reasoning": {"effort": "high", "summary": "auto"}},
    {"input": [s.user("Hi"), s.call("a"), s.call("a"), s.output("a"), s.output("b", [s.image()])], "tools": TOOLS},
    {"input": [s.user("See", s.image(), {"type": "input_file", "file_data": _PDF, "filename": "a.pdf"})]},
    {
        "input": [s.said("developer", "Hi"), s.said("assistant", "So")],
        "text": {"format": {"type": "json_schema", **_FORMAT}},
    },
    {
        "input": "Hi",
        "tools": [s.WEATHER, {"type": "web_search"}],
        "tool_choice": {"type": "function", "name": "weather"},
    },
    {
        "input": [
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}], "encrypted_content": "gw1_AA"},
            {"type": "web_search_call", "action": {"type": "search", "query": "snow"}},
            {"type": "custom_tool_call", "call_id": "a", "name": "apply_patch", "input": s.PATCH},
            {"type": "tool_search_call", "call_id": "b", "execution": "client", "arguments": {"query": "docs"}},
            {"type": "tool_search_output", "call_id": "b", "execution": "client", "tools": [s.DOCS]},
        ],
        "tools": [{"type": "code_interpreter", "container": {"type": "auto"}}, {"type": "image_generation"}],
        "tool_choice": {"type": "allowed_tools", "mode": "required", "tools": [{"type": "code_interpreter"}]},
    },
]

_CHAT_CALL = {"id": "a", "type": "function", "function": {"name": "weather", "arguments": '{"city":"Omsk"}'}}
_CHAT_PARTS = [
    {"type": "text", "text": "See"},
    {"type": "image_url", "image_url": {"url": s.image()["image_url"]}},
    {"type": "file", "file": {"file_data": _PDF, "filename": "a.pdf"}},
    {"type": "input_audio", "input_audio": {"data": "UklGRg==", "format": "wav"}},
]
CHAT_TOOLS = [chat_tool(s.WEATHER), {"type": "custom", "custom": {"name": "apply_patch"}}]
CHAT = [
    {"messages": [s.said("system", "Be brief."), s.said("user", "Hi")], "stop": ["a"], "reasoning_effort": "low"},
    {"messages": [s.said("user", _CHAT_PARTS)], "response_format": {"type": "json_schema", "json_schema": _FORMAT}},
    {
        "messages": [
            s.said("user", "Hi"),
            {"role": "assistant", "content": "So", "reasoning_content": "Hm", "tool_calls": [_CHAT_CALL]},
            {"role": "tool", "tool_call_id": "a", "content": "snow"},
        ],
        "tools": CHAT_TOOLS,
        "tool_choice": "required",
    },
    {"messages": [s.said("user", "Hi")], "functions": [_CHAT_CALL["function"] | {"arguments": None}]},
]

_IMAGE_BLOCK = {
    "type": "image",
    "source": {"type": "base64", "media_type": "image/png", "data": s.image()["image_url"].partition(",")[2]},
}
_TEXT_BLOCK = {"type": "text", "text": "See", "cache_control": {"type": "ephemeral"}}
_MESSAGES_CONTENT = [
    _IMAGE_BLOCK,
    {"type": "document", "title": "a", "source": {"type": "content", "content": [_TEXT_BLOCK, _IMAGE_BLOCK]}},
    {"type": "document", "source": {"type": "url", "url": "https://example.com/a.pdf"}},
    {"type": "search_result", "source": "a", "title": "b", "content": [_TEXT_BLOCK]},
]
_MESSAGES_REPLY = [
    {"type": "thinking", "thinking": "Hm", "signature": "gw1_AA"},
    {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "snow"}},
    {"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"url": "https://example.com"}]},
    {"type": "tool_use", "id": "a", "name": "weather", "input": {"city": "Omsk"}},
    {"type": "tool_use", "id": "b", "name": "weather", "input": {}},
]
_FOUND = [{"type": "tool_reference", "tool_name": "clock"}, _TEXT_BLOCK]
_TOOL_CHANGES = [
    {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": messages_tool(s.CLOCK)}},
    {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "weather"}},
]
MESSAGES_TOOLS = [
    messages_tool(s.WEATHER),
    messages_tool(s.CLOCK, defer_loading=True),
    {"type": "web_search_20250305", "name": "web_search"},
]
MESSAGES = [
    {
        "system": [{"type": "text", "text": "x-anthropic-billing-header: a"}, _TEXT_BLOCK],
        "messages": [s.said("user", _MESSAGES_CONTENT), s.said("system", "Be brief.")],
        "thinking": {"type": "enabled", "budget_tokens": 2000},
        "output_config": {"effort": "high", "format": {"type": "json_schema", "schema": s.ANSWER_SCHEMA}},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
    },
    {
        "messages": [
            s.said("user", "Hi"),
            s.said("assistant", _MESSAGES_REPLY),
            s.said("user", [tool_result("a", _FOUND), tool_result("b", [_IMAGE_BLOCK], is_error=True)]),
        ],
        "tools": MESSAGES_TOOLS,
        "tool_choice": {"type": "tool", "name": "clock"},
    },
    {"messages": [s.said("user", "Hi"), s.said("system", _TOOL_CHANGES)], "tools": MESSAGES_TOOLS, "top_k": 4},
]

_OPENAPI = {
    "type": "OBJECT",
    "propertyOrdering": ["a"],
    "properties": {
        "a": {"type": "INTEGER", "enum": ["1"], "nullable": True},
        "b": {"ref": "#/defs/B", "minItems": "1"},
    },
    "defs": {"B": {"any_of": [{"type": "ARRAY", "items": {"type": "STRING"}}]}},
}
_BLOB = {"inlineData": {"mimeType": "image/png", "data": s.data_url(s.png(), "image/png").partition(",")[2]}}
_GEMINI_CALL = {"id": "a", "name": "weather", "args": {"city": "Omsk"}}
GEMINI = [
    {
        "systemInstruction": g.user("Be brief."),
        "contents": [g.user("Hi", _BLOB, {"fileData": {"fileUri": "https://example.com/a.pdf"}})],
        "generation_config": {"response_schema": _OPENAPI, "topK": 4, "thinkingConfig": {"thinkingBudget": 512}},
        "safetySettings": [{"threshold": "OFF"}],
    },
    {
        "contents": [
            g.user("Hi"),
            g.model({"text": "Hm", "thought": True}, "So", {"functionCall": _GEMINI_CALL, "thoughtSignature": "YQ=="}),
            g.user({"functionResponse": {"name": "weather", "response": {"output": "snow"}, "parts": [_BLOB]}}, _BLOB),
        ],
        "tools": [
            *g.declared(s.WEATHER),
            {"googleSearch": {}},
            {"functionDeclarations": {"name": "f", "parameters": _OPENAPI}},
        ],
        "toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["weather"]}},
    },
    {"generateContentRequest": {"contents": [g.user("Hi"), g.model({"executableCode": {"code": "1"}}, _BLOB)]}},
    {"requests": [{"content": g.user("Hi"), "taskType": "RETRIEVAL_QUERY", "outputDimensionality": 8}]},
]

_THINK = {"input": "Hi", "reasoning": {"effort": "high", "summary": "auto"}}
_CALLS = [Call("weather", {"city": "Omsk"}), Call("apply_patch", {"input": "a"}), Call("tool_search", {"query": "a"})]
_SEARCH = Search(sources=(Source(cites="snows"), Source("https://example.com/b")))

# Each reply is paired with a request that it could answer.
REPLIES = [
    (Reply(["It ", "snows."], reasoning=["Hm", "."]), _THINK),
    (Reply("So", reasoning="Hm", calls=_CALLS), {**_THINK, "tools": TOOLS}),
    (Reply(calls=_CALLS[:1], finish="length"), {"input": "Hi", "tools": TOOLS}),
    (Reply(["It ", "snows."], search=_SEARCH), {"input": "Hi", "tools": [{"type": "web_search"}]}),
    (Reply("42", code=Code()), {"input": "Hi", "tools": [{"type": "code_interpreter"}]}),
    (Reply("See", image=b"\xff\xd8\xff\xd9"), {"input": "Hi", "tools": [{"type": "image_generation"}]}),
]

PROFILES = [
    {
        "schema_version": "gateway.profiles.v1",
        "x-free": {"timeout": 5},
        "profiles": [
            {"profile_id": "a", "provider_kind": "gigachat", "credential_env": "KEY", "model_inventory": "dynamic"},
            {
                "profile_id": "b",
                "provider_kind": "openai_compatible",
                "dialect": "vllm",
                "base_url": "http://127.0.0.1:9/v1",
                "allow_loopback": True,
                "models": [{"public_alias": "m", "capabilities": {"image": True}, "traits": {"max_tools": 8}}],
            },
        ],
    },
    *(
        {
            "profiles": [
                {"profile_id": "a", "provider_kind": kind, "credential_env": "KEY", "models": [{"public_alias": "m"}]}
            ]
        }
        for kind in ("anthropic", "gemini", "openai_responses")
    ),
]
_LOCAL = {"base_url": "http://127.0.0.1:9/v1", "allow_loopback": True, "credential_env": "KEY"}
POOLS = [
    {
        "profiles": [
            {"profile_id": "a", "provider_kind": "anthropic", "model_inventory": "dynamic", **_LOCAL},
            {
                "profile_id": "b",
                "provider_kind": "gemini",
                "models": [{"public_alias": "m", "context_window": 4096}, {"public_alias": "n", "enabled": False}],
                **_LOCAL,
            },
            {
                "profile_id": "c",
                "provider_kind": "gigachat",
                "model_inventory": "dynamic",
                "auth_url": "http://127.0.0.1:9/oauth",
                "models": [{"public_alias": "o", "support_status": "blocked"}],
                **_LOCAL,
            },
        ],
        "pools": [
            {"public_alias": "p", "members": ["a/x", "m", "n"], "rest_seconds": 5},
            {"public_alias": "q", "members": ["o", "GigaChat-2"]},
        ],
    }
]
YAML = b"""\
x-usual: &usual {timeout: !!float 5, concurrency: 0x10, max_calls: !!int "2", on_loss: !!str reject}
x-odd: [2026-01-01, !!binary aGk=, !!set {a}, !!bool yes, !!timestamp 2026-01-01, 1:30, .nan, ? [a] : b]
profiles:
  - <<: *usual
    profile_id: a
    provider_kind: gemini
    credential_env: KEY
    models: [{public_alias: m}]
"""

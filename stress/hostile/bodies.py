"""Bodies that are as expensive as the limits allow. Each shape is written once, and put into each protocol's format."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Format:
    """Templates of one protocol. `%b` stands for JSON text."""

    path: str  # `{model}` stands for the alias.
    body: bytes  # It takes the history and the other fields.
    user: bytes
    assistant: bytes
    user_with_parts: bytes
    part: bytes
    call: bytes  # It takes the arguments.
    result: bytes
    tools: bytes
    tool: bytes  # It takes the name and the schema.
    arguments_are_text: bool = True

    def request(self, *history, tools=b""):
        return self.body % (b",".join([self.user % b'"Hi"', *history]), tools and b"," + self.tools % tools)

    def with_schema(self, schema):
        return self.request(tools=self.tool % (b'"f"', schema))

    def with_call(self, arguments=b"{}", result=b'"ok"'):
        return self.request(
            self.call % (quoted(arguments) if self.arguments_are_text else arguments), self.result % result
        )


# By the `scope` of each protocol. MODEL is replaced with the alias.
FORMATS = {
    "responses": Format(
        "/v1/responses",
        b'{"model":"MODEL","stream":true,"input":[%b]%b}',
        b'{"role":"user","content":%b}',
        b'{"role":"assistant","content":%b}',
        b'{"role":"user","content":[%b]}',
        b'{"type":"input_text","text":%b}',
        b'{"type":"function_call","call_id":"a","name":"f","arguments":%b}',
        b'{"type":"function_call_output","call_id":"a","output":%b}',
        b'"tools":[%b]',
        b'{"type":"function","name":%b,"strict":true,"parameters":%b}',
    ),
    "chat": Format(
        "/v1/chat/completions",
        b'{"model":"MODEL","stream":true,"messages":[%b]%b}',
        b'{"role":"user","content":%b}',
        b'{"role":"assistant","content":%b}',
        b'{"role":"user","content":[%b]}',
        b'{"type":"text","text":%b}',
        b'{"role":"assistant","tool_calls":[{"id":"a","type":"function","function":{"name":"f","arguments":%b}}]}',
        b'{"role":"tool","tool_call_id":"a","content":%b}',
        b'"tools":[%b]',
        b'{"type":"function","function":{"name":%b,"strict":true,"parameters":%b}}',
    ),
    "messages": Format(
        "/v1/messages",
        b'{"model":"MODEL","max_tokens":99,"stream":true,"messages":[%b]%b}',
        b'{"role":"user","content":%b}',
        b'{"role":"assistant","content":%b}',
        b'{"role":"user","content":[%b]}',
        b'{"type":"text","text":%b}',
        b'{"role":"assistant","content":[{"type":"tool_use","id":"a","name":"f","input":%b}]}',
        b'{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","content":%b}]}',
        b'"tools":[%b]',
        b'{"name":%b,"strict":true,"input_schema":%b}',
        arguments_are_text=False,
    ),
    "gemini": Format(
        "/v1beta/models/{model}:generateContent",
        b'{"contents":[%b]%b}',
        b'{"parts":{"text":%b}}',
        b'{"role":"model","parts":{"text":%b}}',
        b'{"parts":[%b]}',
        b'{"text":%b}',
        b'{"role":"model","parts":{"functionCall":{"name":"f","args":%b}}}',
        b'{"parts":{"functionResponse":{"name":"f","response":{"output":%b}}}}',
        b'"tools":[{"functionDeclarations":[%b]}]',
        b'{"name":%b,"parametersJsonSchema":%b}',
        arguments_are_text=False,
    ),
}


def quoted(text):
    return b'"%b"' % text.replace(b"\\", b"\\\\").replace(b'"', b'\\"')


def repeated(element, count):
    return (element + b",") * (count - 1) + element


def numbered(template, count):
    return b",".join(template % number for number in range(count))


def _object_of(properties):
    return b'{"type":"object","properties":{%b}}' % properties


def _small_values(count):
    return b'{"a":[%b]}' % repeated(b"{}", count)


def _text(piece, count, end=""):
    return b'"%b%b"' % (piece * count, end.encode())


# Each function takes a format and a count. The check finds the largest count that is within the limits.
MANY_VALUES = {
    "empty messages": lambda f, n: f.request(repeated(b"{}", n)),
    "messages": lambda f, n: f.request(repeated(f.assistant % b'"a"' + b"," + f.user % b'"a"', n)),
    "parts": lambda f, n: f.request(f.user_with_parts % repeated(f.part % b'"a"', n)),
    "calls": lambda f, n: f.request(
        repeated(f.call % (b'"{}"' if f.arguments_are_text else b"{}") + b"," + f.result % b'"a"', n)
    ),
    "tools": lambda f, n: f.request(tools=numbered(f.tool % (b'"f%d"', b"{}"), n)),
    "unknown fields": lambda f, n: b"{%b,%b" % (numbered(b'"x%d":0', n), f.request()[1:]),
}
# Each function takes a count, and returns a tool's schema.
SCHEMAS = {
    "schema with one emoji": lambda n: _object_of(b'"a":{"description":%b}' % _text(b"a", n, "😀")),
    "lists in an enum": lambda n: _object_of(b'"a":{"enum":[%b]}' % repeated(b"[]", n)),
    "nested objects in an enum": lambda n: _object_of(
        b'"a":{"enum":[%b]}' % repeated(b'{"":' * 20 + b"0" + b"}" * 20, n)
    ),
    "properties": lambda n: _object_of(numbered(b'"%d":{}', n)),
    "alternatives": lambda n: _object_of(b'"a":{"anyOf":[%b]}' % repeated(b"{}", n)),
}
MANY_BYTES = {
    "plain description": lambda f, n: f.request(tools=f.tool % (b'"f","description":' + _text(b"a", n), b"{}")),
    "plain text": lambda f, n: f.request(f.user % _text(b"a", n)),
    "lines in a tool's result": lambda f, n: f.with_call(result=_text(b"a\\n", n)),
    "values in past arguments": lambda f, n: f.with_call(_small_values(n)),
    "values in a tool's result": lambda f, n: f.with_call(result=quoted(_small_values(n))),
    # One character outside the BMP makes Python use four bytes for every character of the string.
    "text with one emoji": lambda f, n: f.request(f.user % _text(b"a", n, "😀")),
    "arguments with one emoji": lambda f, n: f.with_call(b'{"a":%b}' % b'"%b"' % (b"a" * n)).replace(
        b"aaaa", "😀".encode(), 1
    ),
    "result with one emoji": lambda f, n: f.with_call(result=_text(b"a", n, "😀")),
    "description with one emoji": lambda f, n: f.request(
        tools=f.tool % (b'"f","description":' + _text(b"a", n, "😀"), b"{}")
    ),
    "escapes and half a character": lambda f, n: f.request(f.user % _text(b"\\n", n, "\\ud800")),
    "only half characters": lambda f, n: f.request(f.user % _text(b"\\ud800", n)),
    "quotes in a tool's result": lambda f, n: f.with_call(result=_text(b'\\",', n)),
}

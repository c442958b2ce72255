"""Presents a freeform tool as a function with one string argument, and extracts that string from a call."""

import msgspec

from gateway.core.turn import Tool, ToolCall
from gateway.providers.normalize import wrapped_patch

SCHEMA = msgspec.json.encode(
    {
        "type": "object",
        "properties": {"input": {"type": "string", "description": "The tool's whole input, as plain text."}},
        "required": ["input"],
    }
)

# Codex describes this format only by its grammar, which is not enough for a model that was not trained on it.
_PATCH_GUIDE = """\
Creates, changes, renames and deletes files. Put one whole patch in `input`, with real line breaks and no code fence.
This is not a unified diff: it has no line numbers and no ---/+++ headers. For example:

*** Begin Patch
*** Add File: docs/notes.txt
+the first line of the new file
+the second line
*** Update File: src/app.py
@@ def greet(name):
     name = name.strip()
-    print("Hi")
+    print("Hello,", name)
     return name
*** Delete File: old.txt
*** End Patch

- The first line is exactly `*** Begin Patch` and the last is exactly `*** End Patch`.
- Each file has one header: `*** Add File: `, `*** Update File: ` or `*** Delete File: `, then its relative path.
- In a new file every line starts with `+`, empty lines too.
- In an update each change starts with a line `@@`. To tell similar places apart, follow it with a space and a line \
that stands above the change, such as the function's first line. `@@` never takes line numbers.
- After `@@` every line starts with one mark: a space keeps the line, `-` removes it, `+` adds it.
- Copy kept and removed lines from the file exactly, with their indentation, so read the file first. Keep two or three \
lines before and after each change, and list a file's changes from top to bottom.
- To rename, put `*** Move to: new/path` right under the `*** Update File: ` line."""


def function_description_for(tool: Tool) -> str:
    grammar = tool.grammar
    if tool.name == wrapped_patch.TOOL_NAME and grammar and "*** Begin Patch" in grammar.definition:
        # Codex's description tells the model not to use JSON, but a function call needs JSON.
        return _PATCH_GUIDE
    lines = [tool.description, "Call it as a function, with the raw text as the string `input`."]
    if grammar:
        lines.append(f"That text must match this {grammar.syntax} grammar:\n{grammar.definition}")
    return "\n\n".join(filter(None, lines))


def wrap_as_arguments(text: str) -> str:
    return msgspec.json.encode({"input": text}).decode()


def is_still_wrapped(call: ToolCall) -> bool:
    """Whether the input is arguments that could not be unwrapped. The history shows those as the model wrote them.

    Only a patch tells this: another tool's input may really be a JSON object.
    """
    return call.name == wrapped_patch.TOOL_NAME and call.arguments.lstrip().startswith("{")


def unwrap_arguments(arguments: str) -> str:
    """The string argument. Any other arguments are returned unchanged, so that the tool can report the mistake."""
    try:
        values = msgspec.json.decode(arguments, type=dict)
    except (msgspec.DecodeError, RecursionError):
        return arguments
    text = next(iter(values.values())) if len(values) == 1 else values.get("input")
    return text if isinstance(text, str) else arguments

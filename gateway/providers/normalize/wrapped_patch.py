"""Finds a whole patch in arguments of the wrong shape. The patch itself is never converted or completed."""

import json
import posixpath
import re
from collections.abc import Iterator
from typing import Any

import msgspec

TOOL_NAME = "apply_patch"

_MAX_DEPTH = 6
_FENCED = re.compile(r"```[\w-]*\r?\n(.*\n)```", re.DOTALL)
_FILE_HEADER = re.compile(r"^\*\*\* (?:Add File|Update File|Delete File|Move to): (.+)", re.MULTILINE)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)

_PATH_FIELDS = frozenset({"path", "file", "file_path", "filePath", "filepath", "filename", "file_name"})
_DIRECTORY_FIELDS = frozenset({"workdir", "cwd"})
_COMMENT_FIELDS = frozenset({"comment", "description", "explanation", "justification", "reason", "summary", "title"})


def is_whole_patch(text: str) -> bool:
    text = text.strip()
    return text.startswith(("*** Begin Patch\n", "*** Begin Patch\r\n")) and text.endswith("\n*** End Patch")


def find_patch(arguments: str) -> str | None:
    """The patch, if exactly one value is a whole patch and no other value contradicts it."""
    values = list(_walk_nested_values("", arguments, _MAX_DEPTH))
    patches = [value for _, value in values if isinstance(value, str) and is_whole_patch(value)]
    if len(patches) != 1:
        return None
    patch = patches[0]
    files = {posixpath.normpath(path.strip()) for path in _FILE_HEADER.findall(patch)}
    return (
        patch
        if all(value is patch or _is_consistent_with_patch(field, value, files) for field, value in values)
        else None
    )


def _walk_nested_values(field: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    """Every value inside the objects, lists, code fences and JSON strings, with the name of its field."""
    inner: list[tuple[str, Any]] | None = None
    if isinstance(value, dict):
        inner = list(value.items())
    elif isinstance(value, list):
        inner = [(field, each) for each in value]
    elif isinstance(value, str) and (content := _unwrap_fence_or_json(value.strip())) is not None:
        inner = [(field, content)]
    if inner is None or not depth:
        yield field, value
    else:
        for name, each in inner:
            yield from _walk_nested_values(name, each, depth - 1)


def _unwrap_fence_or_json(text: str) -> Any:
    """The content of a code fence, or the value of a JSON text. None for any other text."""
    if fenced := _FENCED.fullmatch(text):
        return fenced[1]
    if not text.startswith(("{", "[", '"')):
        return None
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return _decode_with_raw_line_breaks(text)


def _decode_with_raw_line_breaks(text: str) -> Any:
    # The model did not escape its line breaks. So `\n` or `\t` may be an escape, or two characters of the user's code.
    if set(_ESCAPE.findall(text)) not in (set(), {'"'}, {'"', "\\"}):
        return None
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None


def _is_consistent_with_patch(field: str, value: Any, files: set[str]) -> bool:
    """An unknown field, such as `dry_run`, may change what the model meant, so it counts as a contradiction."""
    if not isinstance(value, str):
        return value is None
    if field in _PATH_FIELDS and value:
        return posixpath.normpath(value) in files
    if field in _DIRECTORY_FIELDS:
        return posixpath.normpath(value) == "."
    return field in _COMMENT_FIELDS or value in ("", TOOL_NAME)

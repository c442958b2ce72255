"""A profile file as its keys, with the line of each. No error here repeats a value, which may be a pasted secret."""

import difflib
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml
from msgspec import inspect

from gateway.config.profile_file.schema import ProfileFile
from gateway.core.errors import ConfigError

MAX_BYTES = 1024 * 1024
MAX_VALUES = 200_000  # Anchors can make a small file stand for a vast one.
SCHEMA = "invalid_profile_schema"

KeyPath = tuple[str | int, ...]
S = TypeVar("S", bound=msgspec.Struct)
# For each path that msgspec could report: the keys as written, the value, and the types that are allowed there.
_Visited = dict[str, tuple[KeyPath, object, list[inspect.Type]]]

_ERROR_PATH = re.compile(r" - at (?:`key` in )?`(\$[^`]*)`$")
_MISSING_KEY = re.compile(r"Object missing required field `(\w+)`")
_SECRET_KEY = re.compile(r"(^|[_-])(api_?key|key|token|secret|password|credentials?|authorization)$", re.IGNORECASE)
_SAFE_TO_SHOW = re.compile(r"[A-Za-z][A-Za-z_ -]{0,39}")
_CHECK_THE_SYNTAX = "Check the indentation, colons, quotes and anchors."
_PASTED = {
    "\t": "Use spaces, not tabs.",
    "\xa0": "There is a no-break space near this line. Type a plain one.",
    "```": "Remove the Markdown fence.",
}
_NO_SECRETS = "A secret must not be written here. Put it in an environment variable, and give that variable's name"


class ProfileError(ConfigError):
    def __init__(self, code: str, file: Path, line: int, cure: str) -> None:
        super().__init__(f"{file}:{line}: {code}: {cure}")
        self.code = code
        self.line = line


class ProfileDocument:
    def __init__(self, file: Path) -> None:
        self.file = file
        self._root: yaml.Node | None = None
        values = self._parse(self._text())
        if isinstance(values, dict):
            values = {key: value for key, value in values.items() if not str(key).startswith("x-")}
        self.content = self.convert(values, ProfileFile, ())

    def convert(self, values: Any, struct: type[S], place: KeyPath) -> S:
        """Validate the values at `place`. msgspec's own message may quote a value, so only its path is used."""
        visited: _Visited = {}
        try:
            return msgspec.convert(self._normalize(values, inspect.type_info(struct), place, "$", visited), struct)
        except msgspec.ValidationError as error:
            location = _ERROR_PATH.search(str(error))
            place, value, options = visited[location[1] if location else "$"]
            if missing := _MISSING_KEY.match(str(error)):
                raise self.error(SCHEMA, place, f"The key {missing[1]} is missing here.") from None
            raise self.error(SCHEMA, place, _wrong_value(place, value, options)) from None

    def error(self, code: str, place: KeyPath, cure: str) -> ProfileError:
        node, line = self._root, 0
        for step in place:
            if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
                marked = node = node.value[step]
            elif isinstance(node, yaml.MappingNode) and (pairs := [p for p in node.value if p[0].value == step]):
                marked, node = pairs[-1]
            else:
                break
            line = marked.start_mark.line
        return ProfileError(code, self.file, line + 1, cure)

    def _text(self) -> str:
        try:
            with self.file.open(encoding="utf-8-sig") as opened:
                text = opened.read(MAX_BYTES + 1)
        except OSError as error:
            raise ConfigError(f"The profile file {self.file} cannot be read: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise self.error(SCHEMA, (), "The file is not UTF-8 text. Save it in that encoding.") from None
        if len(text) > MAX_BYTES:
            raise self.error(SCHEMA, (), "The file is larger than 1 MB.")
        # YAML refuses a tab at the end of a line, and JSON, which is otherwise YAML, may be indented with them.
        lines = [line.rstrip(" \t") for line in text.split("\n")]
        return "\n".join(lines).expandtabs() if text.lstrip().startswith("{") else "\n".join(lines)

    def _parse(self, text: str) -> Any:
        try:
            loader = yaml.SafeLoader(text)
            self._root = loader.get_single_node()
            if self._count_values(self._root, {}) > MAX_VALUES:
                raise self.error(SCHEMA, (), f"The file's anchors stand for more than {MAX_VALUES} values.")
            return loader.construct_document(self._root) if self._root else None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line if error.problem_mark else 0
            near = "\n".join(text.split("\n")[max(line - 1, 0) : line + 2])
            cure = next((cure for sign, cure in _PASTED.items() if sign in near), _CHECK_THE_SYNTAX)
            raise ProfileError(SCHEMA, self.file, line + 1, f"This is not valid YAML. {cure}") from None
        except (yaml.YAMLError, RecursionError, ValueError, LookupError, AttributeError, TypeError, OverflowError):
            # PyYAML trusts a value to fit its tag, and fails in any way at all on one that does not.
            cure = (
                "This is not valid YAML: it has a control character, an impossible date, "
                "a value that does not fit its !!tag, or very deep nesting."
            )
            raise self.error(SCHEMA, (), cure) from None

    def _count_values(self, node: yaml.Node | None, counts: dict[int, int]) -> int:
        """With every anchor spelt out, as PyYAML spells out a `<<`. It refuses a repeated key, which PyYAML drops."""
        if not isinstance(node, yaml.CollectionNode) or id(node) in counts:
            return counts.get(id(node), 1)
        counts[id(node)] = MAX_VALUES  # For one that holds itself.
        keys, count = set(), 1
        for child in node.value:
            if isinstance(node, yaml.MappingNode):
                key, child = child
                if isinstance(key, yaml.ScalarNode) and key.value in keys:
                    cure = f"The key {_shown(key.value)} is given twice. Remove one."
                    raise ProfileError(SCHEMA, self.file, key.start_mark.line + 1, cure)
                keys.add(key.value if isinstance(key, yaml.ScalarNode) else None)
            count += self._count_values(child, counts)
        counts[id(node)] = count
        return count

    def _normalize(self, value: Any, shape: inspect.Type, place: KeyPath, path: str, visited: _Visited) -> Any:
        """Strip spaces and correct letter case. `path` is `place` in the notation of msgspec's errors."""
        options = _options(shape)
        visited[path] = place, value, options
        if isinstance(value, str):
            value = self._characters(value, place).strip()
            return next((word for option in options for word in _words(option) if word.lower() == value.lower()), value)
        match options[0], value:
            case inspect.StructType(fields=fields), dict():
                types = {field.name: field.type for field in fields}
                return {
                    name: self._normalize(value[key], types[name], (*place, key), f"{path}.{name}", visited)
                    for name, key in self._key_names(value, types, place).items()
                    if value[key] is not None
                }
            case inspect.DictType(key_type=key_type, value_type=value_type), dict():
                # msgspec's path does not name the key of a dict, so such an error points at the dict itself.
                visited[f"{path}[...]"] = place, None, _options(value_type)
                if names := _words(key_type):
                    return {
                        name: self._normalize(value[key], value_type, (*place, key), f"{path}[{name}]", visited)
                        for name, key in self._key_names(value, names, place).items()
                    }
            case inspect.ListType(item_type=item_type), list():
                return [
                    self._normalize(item, item_type, (*place, index), f"{path}[{index}]", visited)
                    for index, item in enumerate(value)
                ]
        return value

    def _characters(self, value: str, place: KeyPath) -> str:
        """JSON escapes an emoji as two halves, which PyYAML leaves apart. No path or header holds a half, or a NUL."""
        if "\0" not in value:
            with suppress(UnicodeDecodeError):
                return value.encode("utf-16", "surrogatepass").decode("utf-16")
        raise self.error(SCHEMA, place, "An escape here stands for NUL, or for half of a character. Remove it.")

    def _key_names(self, keys: Iterable[Any], known: Collection[str], place: KeyPath) -> dict[str, Any]:
        """Map each key's normal name to the key as it is written. An unknown or repeated key is an error."""
        names = {}
        for key in keys:
            name = str(key).strip().lower()
            if name in names:
                cure = f"The key {name} is given twice. Remove one."
            elif name in known:
                names[name] = key
                continue
            elif _SECRET_KEY.search(name):
                cure = f"{_NO_SECRETS} as credential_env."
            else:
                cure = f"Unknown key {_shown(key)}.{suggestion(name, known)}"
            raise self.error(SCHEMA, (*place, key), cure)
        return names


def _wrong_value(place: KeyPath, value: object, options: list[inspect.Type]) -> str:
    key = next((step for step in reversed(place) if isinstance(step, str)), None)
    if key is None:
        return "The file must hold the key `profiles`, with a list under it."
    if key.endswith("_env"):
        return f"{_NO_SECRETS}, in capitals, as {key}."
    expected = " or ".join(filter(None, map(_described, options)))
    words = [word for option in options for word in _words(option)]
    return f"At {_shown(key)}: expected {expected}.{suggestion(value, words)}"


def suggestion(typed: object, words: Iterable[str]) -> str:
    close = difflib.get_close_matches(str(typed)[:100], list(words), 1) if isinstance(typed, str) else []
    return f" Did you mean {close[0]}?" if close else ""


def _options(shape: inspect.Type) -> list[inspect.Type]:
    if isinstance(shape, inspect.Metadata):
        return _options(shape.type)
    return (
        [each for option in shape.types for each in _options(option)]
        if isinstance(shape, inspect.UnionType)
        else [shape]
    )


def _words(shape: inspect.Type) -> list[str]:
    if isinstance(shape, inspect.EnumType):
        return [member.value for member in shape.cls]
    return list(map(str, shape.values)) if isinstance(shape, inspect.LiteralType) else []


def _described(shape: inspect.Type) -> str:
    match shape:
        case inspect.EnumType() | inspect.LiteralType():
            return f"one of {', '.join(_words(shape))}"
        case inspect.StrType(pattern=pattern):
            if "A-Za-z" in (pattern or ""):
                return "a name of plain Latin letters, digits, `.`, `_` and `-`"
            return "a name with no spaces (quote one that looks like a number)" if pattern else "text"
        case inspect.BoolType():
            return "true or false"
        case inspect.IntType() | inspect.FloatType():
            least = f" from {shape.ge:g}" if shape.ge is not None else " above 0" if shape.gt is not None else ""
            most = f" up to {shape.le:g}" if shape.le is not None else ""
            return f"a {'whole ' * isinstance(shape, inspect.IntType)}number{least}{most}, in digits alone"
        case inspect.ListType():
            return "a list that is not empty" if shape.min_length else "a list"
        case inspect.StructType() | inspect.DictType():
            return "keys with values"
    return ""


def _shown(key: object) -> str:
    return str(key) if _SAFE_TO_SHOW.fullmatch(str(key)) else "on this line"

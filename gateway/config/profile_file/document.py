"""Parses and validates a profile file. An error names the line but never the value, which may be a pasted secret."""

import difflib
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml
from msgspec import inspect

from gateway.config.presets import PRESETS
from gateway.config.profile_file.schema import ProfileFile
from gateway.config.providers import unknown_preset_message
from gateway.core.errors import ConfigError

MAX_BYTES = 1024 * 1024
MAX_VALUES = 200_000  # YAML anchors can expand a small file into a huge one.
INVALID_SCHEMA = "invalid_profile_schema"

KeyPath = tuple[str | int, ...]
S = TypeVar("S", bound=msgspec.Struct)
# For each path that msgspec could report: the keys as written, the value, and the types that are allowed there.
_Visited = dict[str, tuple[KeyPath, object, list[inspect.Type]]]

_ERROR_PATH = re.compile(r" - at (?:`key` in )?`(\$[^`]*)`$")
_MISSING_KEY = re.compile(r"Object missing required field `(\w+)`")
_SECRET_KEY = re.compile(r"(^|[_-])(api_?key|key|token|secret|password|credentials?|authorization)$", re.IGNORECASE)
_SAFE_TO_SHOW = re.compile(r"[A-Za-z][A-Za-z_ -]{0,39}")
_SYNTAX_HINT = "Check the indentation, colons, quotes and anchors."
_PASTE_HINTS = {
    "\t": "Use spaces, not tabs.",
    "\xa0": "There is a no-break space near this line. Replace it with a normal space.",
    "```": "Remove the Markdown fence.",
}
_NO_FALLBACK = "The gateway never sends a failed request to another model. Remove it."
_KEYS_OF_OTHER_GATEWAYS = {
    **dict.fromkeys(("fallback", "fallbacks", "fallback_models", "context_window_fallbacks"), _NO_FALLBACK),
    "api_base": "Use base_url.",
    "api_version": "Add ?api-version=... to base_url.",
    "headers": "Use extra_headers.",
    "model_name": "Use public_alias.",
    "base_model": "Use behaves_like.",
    "model_list": "This looks like a LiteLLM file. List the providers under profiles.",
}
_NO_SECRETS = "A secret must not be written here. Put it in an environment variable, and give that variable's name"


class ProfileError(ConfigError):
    def __init__(self, code: str, file: Path, line: int, hint: str) -> None:
        super().__init__(f"{file}:{line}: {code}: {hint}")
        self.code = code
        self.line = line


class ProfileDocument:
    def __init__(self, file: Path) -> None:
        self.file = file
        self._root: yaml.Node | None = None
        values = self._parse_yaml(self._read_text())
        if isinstance(values, dict):
            values = {key: value for key, value in values.items() if not str(key).startswith("x-")}
            if isinstance(profiles := values.get("profiles"), list):
                values["profiles"] = [self._with_preset_keys(each, index) for index, each in enumerate(profiles)]
        self.content = self.convert(values, ProfileFile, ())

    def convert(self, values: Any, struct: type[S], key_path: KeyPath) -> S:
        """Validate the values at `key_path`. msgspec's own message may quote a value, so only its path is used."""
        visited: _Visited = {}
        try:
            return msgspec.convert(
                self._normalize_spelling(values, inspect.type_info(struct), key_path, "$", visited), struct
            )
        except msgspec.ValidationError as error:
            location = _ERROR_PATH.search(str(error))
            # Inside a dict with free keys, the nearest known place is the dict's value.
            error_path = "".join((location[1] if location else "$").partition("[...]")[:2])
            key_path, value, allowed_types = visited[error_path]
            if missing := _MISSING_KEY.match(str(error)):
                raise self.error(INVALID_SCHEMA, key_path, f"The key {missing[1]} is missing here.") from None
            raise self.error(INVALID_SCHEMA, key_path, _wrong_value_message(key_path, value, allowed_types)) from None

    def error(self, code: str, key_path: KeyPath, hint: str) -> ProfileError:
        node, line = self._root, 0
        for step in key_path:
            if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
                located = node = node.value[step]
            elif isinstance(node, yaml.MappingNode) and (pairs := [p for p in node.value if p[0].value == step]):
                located, node = pairs[-1]
            else:
                break
            line = located.start_mark.line
        return ProfileError(code, self.file, line + 1, hint)

    def _with_preset_keys(self, profile: Any, index: int) -> Any:
        """Add the keys that a preset implies, so that the profile is validated like any other."""
        if not isinstance(profile, dict):
            return profile
        given = {str(key).strip().lower(): key for key, value in profile.items() if value is not None}
        if "preset" not in given:
            return profile
        name = str(profile[given["preset"]]).strip().lower()
        if name not in PRESETS:
            raise self.error(INVALID_SCHEMA, ("profiles", index, "preset"), unknown_preset_message(name))
        if "provider_kind" in given:
            hint = "A preset decides the provider_kind. Remove one of the two keys."
            raise self.error(INVALID_SCHEMA, ("profiles", index, "provider_kind"), hint)
        preset = PRESETS[name]
        implied = {"profile_id": name, "provider_kind": preset.kind.value}
        if preset.needs_key:
            implied["credential_env"] = preset.key_variable
        return {**profile, given["preset"]: name} | {key: value for key, value in implied.items() if key not in given}

    def _read_text(self) -> str:
        try:
            with self.file.open(encoding="utf-8-sig") as stream:
                text = stream.read(MAX_BYTES + 1)
        except OSError as error:
            raise ConfigError(
                f"The profile file {self.file} cannot be read: {error.strerror}. Check its path and permissions."
            ) from None
        except UnicodeDecodeError:
            raise self.error(INVALID_SCHEMA, (), "The file is not UTF-8 text. Save it as UTF-8.") from None
        if len(text) > MAX_BYTES:
            raise self.error(INVALID_SCHEMA, (), "The file is larger than 1 MB. Check the path, or shorten the file.")
        # PyYAML rejects tabs at the end of a line. It also rejects tabs as indentation, which JSON files may use.
        lines = [line.rstrip(" \t") for line in text.split("\n")]
        return "\n".join(lines).expandtabs() if text.lstrip().startswith("{") else "\n".join(lines)

    def _parse_yaml(self, text: str) -> Any:
        try:
            loader = yaml.SafeLoader(text)
            self._root = loader.get_single_node()
            if self._count_values_and_reject_repeated_keys(self._root, {}) > MAX_VALUES:
                raise self.error(INVALID_SCHEMA, (), f"The file's anchors expand to more than {MAX_VALUES} values.")
            return loader.construct_document(self._root) if self._root else None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line if error.problem_mark else 0
            nearby_lines = "\n".join(text.split("\n")[max(line - 1, 0) : line + 2])
            hint = next((hint for marker, hint in _PASTE_HINTS.items() if marker in nearby_lines), _SYNTAX_HINT)
            raise ProfileError(INVALID_SCHEMA, self.file, line + 1, f"This is not valid YAML. {hint}") from None
        except (yaml.YAMLError, RecursionError, ValueError, LookupError, AttributeError, TypeError, OverflowError):
            # PyYAML can raise almost any exception for a value that does not match its tag.
            hint = (
                "This is not valid YAML: it has a control character, an impossible date, "
                "a value that does not fit its !!tag, or very deep nesting."
            )
            raise self.error(INVALID_SCHEMA, (), hint) from None

    def _count_values_and_reject_repeated_keys(self, node: yaml.Node | None, counts: dict[int, int]) -> int:
        """Count the values after anchors are expanded. Also reject a repeated key, which PyYAML would drop."""
        if not isinstance(node, yaml.CollectionNode) or id(node) in counts:
            return counts.get(id(node), 1)
        counts[id(node)] = MAX_VALUES  # A node that contains itself exceeds the limit.
        keys, count = set(), 1
        for child in node.value:
            if isinstance(node, yaml.MappingNode):
                key, child = child
                if isinstance(key, yaml.ScalarNode) and key.value in keys:
                    hint = f"The key {_key_name_for_message(key.value)} is given twice. Remove one."
                    raise ProfileError(INVALID_SCHEMA, self.file, key.start_mark.line + 1, hint)
                keys.add(key.value if isinstance(key, yaml.ScalarNode) else None)
            count += self._count_values_and_reject_repeated_keys(child, counts)
        counts[id(node)] = count
        return count

    def _normalize_spelling(
        self, value: Any, expected_type: inspect.Type, key_path: KeyPath, error_path: str, visited: _Visited
    ) -> Any:
        """Strip spaces and correct letter case. `error_path` is `key_path` in the notation of msgspec's errors."""
        allowed_types = _allowed_types(expected_type)
        visited[error_path] = key_path, value, allowed_types
        if isinstance(value, str):
            value = self._join_surrogates(value, key_path).strip()
            return next(
                (
                    choice
                    for allowed in allowed_types
                    for choice in _allowed_values(allowed)
                    if choice.lower() == value.lower()
                ),
                value,
            )
        match allowed_types[0], value:
            case inspect.StructType(fields=fields), dict():
                types = {field.name: field.type for field in fields}
                return {
                    name: self._normalize_spelling(
                        value[key], types[name], (*key_path, key), f"{error_path}.{name}", visited
                    )
                    for name, key in self._check_and_normalize_keys(value, types, key_path).items()
                    if value[key] is not None
                }
            case inspect.DictType(key_type=key_type, value_type=value_type), dict():
                # msgspec's path does not name the key of a dict, so such an error points at the dict itself.
                visited[f"{error_path}[...]"] = key_path, None, _allowed_types(value_type)
                if names := _allowed_values(key_type):
                    return {
                        name: self._normalize_spelling(
                            value[key], value_type, (*key_path, key), f"{error_path}[{name}]", visited
                        )
                        for name, key in self._check_and_normalize_keys(value, names, key_path).items()
                    }
            case inspect.ListType(item_type=item_type), list():
                return [
                    self._normalize_spelling(item, item_type, (*key_path, index), f"{error_path}[{index}]", visited)
                    for index, item in enumerate(value)
                ]
        return value

    def _join_surrogates(self, value: str, key_path: KeyPath) -> str:
        """Join surrogate pairs, which PyYAML leaves apart. NUL and lone surrogates are invalid in paths and headers."""
        if "\0" not in value:
            with suppress(UnicodeDecodeError):
                return value.encode("utf-16", "surrogatepass").decode("utf-16")
        raise self.error(
            INVALID_SCHEMA, key_path, "This value has an escape for NUL or for half of a character. Remove it."
        )

    def _check_and_normalize_keys(
        self, keys: Iterable[Any], known: Collection[str], key_path: KeyPath
    ) -> dict[str, Any]:
        """Map each key's normal name to the key as it is written. An unknown or repeated key is an error."""
        names = {}
        for key in keys:
            name = str(key).strip().lower()
            if name in names:
                hint = f"The key {name} is given twice. Remove one."
            elif name in known:
                names[name] = key
                continue
            elif _SECRET_KEY.search(name):
                hint = f"{_NO_SECRETS} as credential_env."
            elif name in _KEYS_OF_OTHER_GATEWAYS:
                hint = f"Unknown key {name}. {_KEYS_OF_OTHER_GATEWAYS[name]}"
            else:
                hint = f"Unknown key {_key_name_for_message(key)}.{did_you_mean_hint(name, known)}"
            raise self.error(INVALID_SCHEMA, (*key_path, key), hint)
        return names


def _wrong_value_message(key_path: KeyPath, value: object, allowed_types: list[inspect.Type]) -> str:
    key = next((step for step in reversed(key_path) if isinstance(step, str)), None)
    if key is None:
        return "The file must have the key `profiles`, with a list under it."
    if key == "extra_headers":
        return "At extra_headers: expected header names, each with text or with {env: VARIABLE} as its value."
    if key.endswith("_env"):
        return f"{_NO_SECRETS}, in capitals, as {key}."
    expected = " or ".join(filter(None, map(_describe_type, allowed_types)))
    choices = [choice for allowed in allowed_types for choice in _allowed_values(allowed)]
    return f"At {_key_name_for_message(key)}: expected {expected}.{did_you_mean_hint(value, choices)}"


def did_you_mean_hint(typed: object, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(str(typed)[:100], list(choices), 1) if isinstance(typed, str) else []
    return f" Did you mean {close[0]}?" if close else ""


def _allowed_types(expected_type: inspect.Type) -> list[inspect.Type]:
    if isinstance(expected_type, inspect.Metadata):
        return _allowed_types(expected_type.type)
    return (
        [each for allowed in expected_type.types for each in _allowed_types(allowed)]
        if isinstance(expected_type, inspect.UnionType)
        else [expected_type]
    )


def _allowed_values(expected_type: inspect.Type) -> list[str]:
    if isinstance(expected_type, inspect.EnumType):
        return [member.value for member in expected_type.cls]
    return list(map(str, expected_type.values)) if isinstance(expected_type, inspect.LiteralType) else []


def _describe_type(expected_type: inspect.Type) -> str:
    match expected_type:
        case inspect.EnumType() | inspect.LiteralType():
            return f"one of {', '.join(_allowed_values(expected_type))}"
        case inspect.StrType(pattern=pattern):
            if "A-Za-z" in (pattern or ""):
                return "a name of plain Latin letters, digits, `.`, `_` and `-`"
            return "a name with no spaces (quote one that looks like a number)" if pattern else "text"
        case inspect.BoolType():
            return "true or false"
        case inspect.IntType() | inspect.FloatType():
            lower = (
                f" from {expected_type.ge:g}"
                if expected_type.ge is not None
                else " above 0"
                if expected_type.gt is not None
                else ""
            )
            upper = f" up to {expected_type.le:g}" if expected_type.le is not None else ""
            return f"a {'whole ' * isinstance(expected_type, inspect.IntType)}number{lower}{upper}, in digits only"
        case inspect.ListType():
            return "a list that is not empty" if expected_type.min_length else "a list"
        case inspect.StructType() | inspect.DictType():
            return "keys with values"
    return ""


def _key_name_for_message(key: object) -> str:
    return str(key) if _SAFE_TO_SHOW.fullmatch(str(key)) else "on this line"

"""Validates arguments against a client's JSON Schema, with a time limit that holds for any schema.

A schema can cause unlimited work in two ways. Its patterns can backtrack, so they run on RE2. Its references and
combinators can make the work grow exponentially, and `jsonschema` has no limit of its own. All its loops iterate over
the schema or the arguments, so both are passed in containers that check the deadline during iteration.
"""

import functools
import time
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from fractions import Fraction
from typing import Any

import msgspec
import re2  # type: ignore[import-untyped]
from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry
from referencing.exceptions import Unresolvable

from gateway.pipeline.postprocess.validation.patterns import has_unsupported_syntax, translate_to_re2
from gateway.pipeline.postprocess.validation.string_formats import has_format

SECONDS = 0.25  # CPU time for all the calls of one reply.
SECONDS_PER_VALUE = 0.0002  # Added for each value in the reply, so that a long and valid reply passes.
MAX_ADDED_SECONDS = 1.75
MAX_PATTERN = 10_000
_MAX_STEPS = 20_000_000  # The worst case of one match: the compiled pattern's size times the text's length.
_TOO_SLOW = "that would take too long"

_deadline: ContextVar[float] = ContextVar("deadline")
_options = re2.Options()
_options.log_errors, _options.never_capture, _options.max_mem = False, True, 2**20


class UncheckableError(Exception):
    """The schema cannot be checked. The message gives the reason, and quotes neither schema nor arguments."""


class BoundedSchemaValidator:
    def __init__(self) -> None:
        self._deadline = time.thread_time() + SECONDS
        self._latest_deadline = self._deadline + MAX_ADDED_SECONDS

    def failed_keyword(self, schema: bytes, arguments: Any, *, strict: bool = False) -> str | None:
        # The library's `unevaluatedProperties` would run the patterns on a backtracking engine.
        if b'"unevaluatedProperties"' in schema and b'"patternProperties"' in schema:
            raise UncheckableError("the schema has both unevaluatedProperties and patternProperties")
        try:
            values = msgspec.json.encode(arguments).count(b",")
            self._deadline = min(self._deadline + values * SECONDS_PER_VALUE, self._latest_deadline)
            _deadline.set(self._deadline)
            root = msgspec.json.decode(schema)
            dialect = _with_custom_keyword_validators(validators.validator_for(root, Draft202012Validator), strict)
            # Given a registry, the library fetches nothing.
            validator = dialect(_wrap_in_deadline_containers(root, is_schema=True), registry=Registry())
            error = next(validator.iter_errors(_wrap_in_deadline_containers(arguments, is_schema=False)), None)
            return _find_failed_keyword(error) if error else None
        except UncheckableError:
            raise
        except Unresolvable:
            raise UncheckableError("a $ref points outside the schema, and the gateway does not fetch schemas") from None
        except RecursionError:
            raise UncheckableError("the value or the schema's references are nested too deeply") from None
        except Exception:
            # The library assumes a valid schema, and can raise any exception for an invalid one.
            raise UncheckableError("the schema is not valid JSON Schema") from None


def _find_failed_keyword(error: ValidationError) -> str:
    # An optional field is an `anyOf` with null. The useful error is in the branch of the value's type.
    causes = {_find_failed_keyword(cause) for cause in error.context if cause.validator != "type" or cause.path}
    return causes.pop() if len(causes) == 1 else str(error.validator or "false")


def _check_deadline() -> None:
    if time.thread_time() > _deadline.get():
        raise UncheckableError(_TOO_SLOW)


def _iter_with_deadline(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        _check_deadline()
        yield value


class _DeadlineList(list[Any]):
    def __iter__(self) -> Iterator[Any]:
        return _iter_with_deadline(super().__iter__())


class _DeadlineDict(dict[str, Any]):
    def __iter__(self) -> Iterator[str]:
        return _iter_with_deadline(super().__iter__())

    def items(self) -> Any:
        return _iter_with_deadline(super().items())


def _wrap_in_deadline_containers(value: Any, *, is_schema: bool) -> Any:
    if isinstance(value, list):
        return _DeadlineList(
            _wrap_in_deadline_containers(item, is_schema=is_schema) for item in _iter_with_deadline(value)
        )
    if not isinstance(value, dict):
        return value
    # On a `$schema` the library would change to its own validator for that dialect, with its own patterns.
    return _DeadlineDict(
        (key, _wrap_in_deadline_containers(item, is_schema=is_schema))
        for key, item in _iter_with_deadline(value.items())
        if not (is_schema and key == "$schema" and isinstance(item, str))
    )


def _matches_pattern(pattern: str, text: str) -> bool:
    _check_deadline()
    if len(pattern) > MAX_PATTERN:
        raise UncheckableError(_TOO_SLOW)
    try:
        compiled = re2.compile(translate_to_re2(pattern), _options)
    except re2.error:
        raise UncheckableError("a pattern is malformed, too large, or not supported by RE2") from None
    if compiled.programsize * len(text) > _MAX_STEPS:
        raise UncheckableError(_TOO_SLOW)
    return compiled.search(text) is not None


def _validate_pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not has_unsupported_syntax(pattern) and not _matches_pattern(pattern, value):
        yield ValidationError("no match")


def _validate_pattern_properties(validator: Any, patterns: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, dict):
        for pattern, subschema in patterns.items():
            for key in value:
                if _matches_pattern(pattern, key):
                    yield from validator.descend(value[key], subschema, path=key)


def _validate_additional_properties(
    validator: Any, subschema: Any, value: Any, schema: Any
) -> Iterator[ValidationError]:
    if isinstance(value, dict):
        named, patterns = schema.get("properties", ()), schema.get("patternProperties", ())
        for key in value:
            if key in named or any(_matches_pattern(pattern, key) for pattern in patterns):
                continue
            if subschema is False:
                yield ValidationError("not allowed")
            else:
                yield from validator.descend(value[key], subschema, path=key)


def _validate_multiple_of(validator: Any, step: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
    # In the library's floating-point division, 19.99 is not a multiple of 0.01.
    if validator.is_type(value, "number") and Fraction(repr(value)) % Fraction(repr(step)):
        yield ValidationError("not a multiple")


def _validate_format(validator: Any, name: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and isinstance(name, str) and not has_format(value, name):
        yield ValidationError("wrong format")


@functools.cache
def _with_custom_keyword_validators(dialect: Any, checks_formats: bool) -> Any:
    keywords = {
        "multipleOf": _validate_multiple_of,
        "pattern": _validate_pattern,
        "patternProperties": _validate_pattern_properties,
        "additionalProperties": _validate_additional_properties,
    }
    if checks_formats:
        keywords["format"] = _validate_format
    return validators.extend(dialect, keywords)  # type: ignore[no-untyped-call]

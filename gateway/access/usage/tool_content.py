"""Tool arguments and results, if the operator has asked to log them. Secrets are masked, and long texts are cut."""

import re
from itertools import takewhile

import msgspec

from gateway.core.delta import ArgumentsDelta, CallStart, Delta
from gateway.core.environment import Environment
from gateway.core.secrets import mask_secrets
from gateway.core.turn import Text, ToolCall, ToolResult, Turn
from gateway.core.unicode import replace_lone_surrogates
from gateway.core.variables import SECRET_NAMES

MAX_PARTS = 16  # The most calls, and the most results, in one row.
MAX_KEPT = 2000
_MAX_READ = 2 * MAX_KEPT  # More is masked than kept, because a pattern may miss a secret that is cut in half.
_MASK = "***"

_SECRET_NAME = r"pass(?:word|wd|phrase)|secret|token|credential|(?:api|access|private)[_-]?key|authorization|cookie"
# The first group of each pattern is kept, and the rest of the match is masked.
_SECRET_PATTERNS = (
    r"()-----BEGIN [A-Z ]{0,20}PRIVATE KEY.*",
    r"\b((?:bearer|basic) )[\w.~+/=-]{8,}",
    r"(://[^\s/:@]{0,64}:)[^\s/]{1,256}(?=@)",
    rf"""((?:{_SECRET_NAME})\w{{0,32}}\\*["']?\s{{0,8}}[:=]\s{{0,8}}\\*["'])(?:\\[^"']|[^"'\\])*""",
    rf"""((?:{_SECRET_NAME})\w{{0,32}}\\*["']?\s{{0,8}}[:=]\s{{0,8}})(?!\\*["'])[^\s,;&}}"'\\]+""",
    rf"""(--[\w-]{{0,32}}(?:{_SECRET_NAME}) \\*["']?)[^\s"'\\]+""",
    r"()(?:\b|(?<=\\n))(?:gwk_|sk-|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|AIza|AKIA|eyJ)[\w.-]{12,}",
    r"()(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})+",
)


class Redactor:
    def __init__(self, environment: Environment) -> None:
        secret_name = re.compile(rf"{_SECRET_NAME}|KEY|DATABASE_URL", re.IGNORECASE)
        names = (name for name in environment.names() if name in SECRET_NAMES or secret_name.search(name))
        values = (environment.text(name) or "" for name in names)
        self._known_secrets = sorted((value for value in values if len(value) >= 8), key=len, reverse=True)
        self._patterns = [re.compile(pattern, re.IGNORECASE | re.DOTALL) for pattern in _SECRET_PATTERNS]

    def __call__(self, text: str) -> str:
        text = text[:_MAX_READ]
        for secret in self._known_secrets:
            text = text.replace(secret, _MASK)
        text = mask_secrets(text)  # The routes' own secrets, whose variables may have any name.
        for pattern in self._patterns:
            text = pattern.sub(rf"\1{_MASK}", text)
        return replace_lone_surrogates(text[:MAX_KEPT])


class ToolContent:
    """The new tool results in one request, and the tool calls in its reply."""

    def __init__(self) -> None:
        self._results: list[tuple[str, str]] = []
        self._calls: dict[int, tuple[str, str]] = {}

    def record_tool_results(self, turn: Turn) -> None:
        # An agent resends its whole history. Only what follows the model's last turn is new.
        new = list(takewhile(lambda message: message.role != "assistant", reversed(turn.messages)))
        results = [part for message in reversed(new) for part in message.parts if isinstance(part, ToolResult)]
        if not results:
            return  # A later call of the same request, such as one that asks again, must not erase them.
        names = {
            part.id: part.name for message in turn.messages for part in message.parts if isinstance(part, ToolCall)
        }
        self._results = [
            (
                names.get(result.call_id or "") or result.name or "",
                "".join(part.text[:_MAX_READ] for part in result.content if isinstance(part, Text))[:_MAX_READ],
            )
            for result in results[:MAX_PARTS]
        ]

    def record_tool_calls(self, deltas: list[Delta]) -> list[Delta]:
        for delta in deltas:
            match delta:
                case CallStart(index, _, name) if len(self._calls) < MAX_PARTS:
                    self._calls[index] = name, ""
                case ArgumentsDelta(index, fragment) if index in self._calls:
                    name, arguments = self._calls[index]
                    self._calls[index] = name, (arguments + fragment)[:_MAX_READ]
        return deltas

    def as_json(self, redact: Redactor) -> str | None:
        parts = [{"tool": redact(name), "result": redact(text)} for name, text in self._results]
        parts += [{"tool": redact(name), "arguments": redact(text)} for name, text in self._calls.values()]
        return msgspec.json.encode(parts).decode() if parts else None

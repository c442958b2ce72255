"""Prompts that ask the model for what the provider cannot enforce."""

import re

from gateway.core import rules
from gateway.core.plan import UpstreamRequest
from gateway.core.turn import OutputFormat
from gateway.providers.planning_state import PlanningState

_MAYBE_OPENING = re.compile(r"\s{0,20}(`{0,2}|```\w{0,10}\r?)")
_OPENING = re.compile(r"\s{0,20}```\w{0,10}\r?\n")
_MAX_CLOSING = 20


class PromptedJsonRequest(UpstreamRequest, frozen=True):
    """A request whose answer must be plain JSON, although only the system message asks for that."""


def tool_choice_prompt(name: str | None, planning: PlanningState) -> str:
    planning.apply_rule(rules.REQUIRED_CHOICE, "choice")
    return f"Answer by calling the tool {name}." if name else "Answer by calling one of the tools."


def json_prompt(output: OutputFormat) -> str:
    lines = ["Your final answer must be one JSON object and nothing else: no prose, and no Markdown fence around it."]
    if output.description:
        lines.append(output.description)
    if output.schema:
        lines.append(f"It must satisfy this JSON Schema: {output.schema.decode()}")
    return "\n".join(lines)


class CodeFenceStripper:
    """Removes the Markdown code fence around a streamed answer. Models add one even when told not to."""

    def __init__(self, applied_rules: list[rules.Rule]) -> None:
        self._applied_rules = applied_rules
        self._held = ""
        self._fenced: bool | None = None

    def __call__(self, text: str) -> str:
        text, self._held = self._held + text, ""
        if self._fenced is None:
            if _MAYBE_OPENING.fullmatch(text):
                self._held = text
                return ""
            opening = _OPENING.match(text)
            self._fenced, text = bool(opening), text[opening.end() if opening else 0 :]
            if opening:
                self._applied_rules.append(rules.CODE_FENCE_REMOVED)
        if self._fenced:
            end = max(len(text.rstrip("` \r\n")), len(text) - _MAX_CLOSING)
            text, self._held = text[:end], text[end:]
        return text

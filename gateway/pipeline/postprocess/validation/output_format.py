"""Checks the final answer against the JSON format of the request. The text streams as usual."""

import msgspec

from gateway.core.delta import (
    CallStart,
    Delta,
    Failure,
    Finish,
    FinishReason,
    HostedToolStart,
    NewMessage,
    RefusalDelta,
    TextDelta,
)
from gateway.core.errors import GatewayError
from gateway.core.rules import Rule
from gateway.core.turn import OutputFormat
from gateway.pipeline.postprocess.validation.checks import Check
from gateway.pipeline.postprocess.validation.patterns import has_unchecked_pattern
from gateway.pipeline.rules import PATTERN_UNCHECKED
from gateway.providers.normalize.prompt_fallbacks import CodeFenceStripper
from gateway.providers.planning_state import PlanningState


class OutputFormatCheck:
    def __init__(
        self, output: OutputFormat, planning: PlanningState, applied_rules: list[Rule], *, remove_fence: bool
    ) -> None:
        self._output = output
        self._applied_rules = applied_rules
        self._path = planning.turn.path_of("output_format")
        self._enforced = planning.output_schema_enforced
        self._fence_stripper = CodeFenceStripper(applied_rules) if remove_fence else None
        self._text: list[str] = []  # Of the last message.
        self._message_ended = False
        self._is_answer = True  # The format does not apply to a refusal, or to the text beside a call.
        if output.strict and output.schema and not self._enforced and has_unchecked_pattern(output.schema):
            planning.apply_rule(PATTERN_UNCHECKED, "output_format")

    def __call__(self, deltas: list[Delta]) -> list[Delta]:
        passed: list[Delta] = []
        for delta in deltas:
            match delta:
                case TextDelta(text):
                    if text := self._strip_fence_and_collect_text(text):
                        passed.append(TextDelta(text))
                    continue
                case NewMessage() | HostedToolStart():
                    self._message_ended = True
                case CallStart() | RefusalDelta():
                    self._is_answer = False
                case Finish(FinishReason.STOP) if self._is_answer:
                    if error := self._find_format_error():
                        return [*passed, Failure(error)]
            passed.append(delta)
        return passed

    def _strip_fence_and_collect_text(self, text: str) -> str:
        if self._message_ended:
            self._text, self._message_ended = [], False
            self._fence_stripper = self._fence_stripper and CodeFenceStripper(self._applied_rules)
        if self._fence_stripper:
            text = self._fence_stripper(text)
        self._text.append(text)
        return text

    def _find_format_error(self) -> GatewayError | None:
        check, schema = Check.OUTPUT_FORMAT, self._output.schema
        try:
            answer = msgspec.json.decode("".join(self._text))
        except (msgspec.DecodeError, RecursionError):
            return check.failed("the answer is not JSON", self._path)
        if schema is None:
            return None if isinstance(answer, dict) else check.failed("the answer is not a JSON object", self._path)
        if not self._output.strict:
            return None
        # Its libraries are slow to import, so only a request that needs them loads them.
        from gateway.pipeline.postprocess.validation.schemas import BoundedSchemaValidator, UncheckableError

        try:
            keyword = BoundedSchemaValidator().failed_keyword(schema, answer, strict=True)
        except UncheckableError as error:
            reason = f"the answer cannot be checked, because {error}"
            return None if self._enforced else check.failed(reason, self._path, "Fix or simplify the schema.", 400)
        return check.failed(f"the answer violates the schema's `{keyword}`", self._path) if keyword else None

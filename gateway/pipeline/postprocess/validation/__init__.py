"""Checks the calls of a reply when it ends. If one check fails, no call is completed.

A request is checked for what it demands: a required call, and the schemas of its `strict` tools. With
`validate_tool_calls`, every call is checked.
"""

from collections import defaultdict

import msgspec

from gateway.core import rules
from gateway.core.delta import (
    ArgumentsDelta,
    CallEnd,
    CallStart,
    Delta,
    Failure,
    Finish,
    FinishReason,
    HostedToolStart,
    Usage,
)
from gateway.core.errors import GatewayError
from gateway.core.turn import Tool, ToolCallKind
from gateway.pipeline.postprocess.validation.checks import Check
from gateway.pipeline.postprocess.validation.choice import tool_key
from gateway.pipeline.postprocess.validation.nulls import with_missing_nulls
from gateway.pipeline.postprocess.validation.patterns import has_unchecked_pattern
from gateway.pipeline.rules import PATTERN_UNCHECKED
from gateway.providers.normalize.conversation import Conversation
from gateway.providers.planning_state import PlanningState

_BY_KEYWORD = {"required": Check.MISSING_FIELD, "enum": Check.WRONG_ENUM, "const": Check.WRONG_ENUM}
_object_decoder = msgspec.json.Decoder(dict)


class ToolCallValidator:
    def __init__(self, conversation: Conversation, planning: PlanningState) -> None:
        policy = planning.selection.model.policy
        self._checks_all = policy.validate_tool_calls
        self._choice = conversation.choice
        self._choice_path = planning.turn.path_of("choice")
        tools = [function.source for function in conversation.functions]
        self._checked = {tool_key(tool): tool for tool in tools if self._checks_all or tool.strict}
        self._limit = 1 if planning.options.parallel_calls is False else policy.max_calls
        # Where the provider enforces `strict`, the arguments stream, and only the end of the call waits for the check.
        self._holds_calls = self._checks_all or rules.STRICT.id in planning.rules
        self._held: list[Delta] = []  # Every delta after the first held one is held too, to keep the order.
        self._calls: list[CallStart] = []
        self._fragments: defaultdict[int, list[str]] = defaultdict(list)
        self._ran_hosted_tool = False
        for tool in self._checked.values():
            if self._holds_calls and tool.schema and has_unchecked_pattern(tool.schema):
                planning.apply_rule(PATTERN_UNCHECKED, f"{tool.path}.parameters")

    def __call__(self, deltas: list[Delta]) -> list[Delta]:
        passed: list[Delta] = []
        for delta in deltas:
            holds = bool(self._held)
            match delta:
                case Finish():
                    passed += self._validate_and_release_calls(delta)
                    continue
                case Failure() | Usage():
                    holds = False
                case HostedToolStart():
                    self._ran_hosted_tool = True
                case CallStart():
                    self._calls.append(delta)
                    holds |= self._checks_all or (self._holds_calls and tool_key(delta) in self._checked)
                case ArgumentsDelta(index, fragment):
                    self._fragments[index].append(fragment)
                case CallEnd():
                    holds = True
            (self._held if holds else passed).append(delta)
        return passed

    def _validate_and_release_calls(self, finish: Finish) -> list[Delta]:
        ended = {delta.index for delta in self._held if isinstance(delta, CallEnd)}
        calls = [call for call in self._calls if call.index in ended]
        try:
            self._check_tool_choice(calls, finish.reason)
            completed = self._validate_and_repair_arguments(calls)
        except GatewayError as error:
            return [Failure(error)]
        kept: list[Delta] = []
        for delta in self._held:
            match delta:
                case CallStart(index) | ArgumentsDelta(index) if index not in ended:
                    pass
                case CallStart(index) if index in completed:
                    kept += (delta, ArgumentsDelta(index, completed[index]))
                case ArgumentsDelta(index) if index in completed:
                    pass
                case _:
                    kept.append(delta)
        return [*kept, finish]

    def _check_tool_choice(self, calls: list[CallStart], reason: FinishReason) -> None:
        offered = [call for call in calls if tool_key(call) in self._checked]
        if self._checks_all and len(offered) < len(calls):
            raise Check.UNKNOWN_TOOL.failed("it called a tool that the request did not offer")
        if self._checks_all and self._limit is not None and len(calls) > self._limit:
            raise Check.TOO_MANY_CALLS.failed(f"it made {len(calls)} calls, and the limit is {self._limit}")
        obeyed = calls or (self._ran_hosted_tool and not self._choice.function)
        # If a token limit or a filter ended the reply, its finish reason already explains the missing call.
        if self._choice.mode == "required" and not obeyed and reason is FinishReason.STOP:
            raise Check.REQUIRED_CALL.failed("a call was required, and it made none", self._choice_path)

    def _validate_and_repair_arguments(self, calls: list[CallStart]) -> dict[int, str]:
        """Returns new arguments, by call index, for each call in which only null values were missing."""
        tools: dict[int, Tool] = {
            call.index: tool
            for call in calls
            if (tool := self._checked.get(tool_key(call))) and tool.kind is not ToolCallKind.FREEFORM
        }
        if not tools:
            return {}
        # Its libraries are slow to import, so only a request that needs them loads them.
        from gateway.pipeline.postprocess.validation.schemas import BoundedSchemaValidator, UncheckableError

        validator, completed = BoundedSchemaValidator(), {}
        for index, tool in tools.items():
            subject = f"the arguments for {tool.path}"
            text = "".join(self._fragments[index])
            try:
                arguments = _object_decoder.decode(text)
            except (msgspec.DecodeError, RecursionError):
                raise Check.INVALID_JSON.failed(f"{subject} are not a JSON object", tool.path) from None
            if not tool.schema:
                continue
            try:
                keyword = validator.failed_keyword(tool.schema, arguments, strict=bool(tool.strict))
                if keyword and tool.strict and self._holds_calls:
                    completed[index] = with_missing_nulls(tool.schema, text)
                    keyword = validator.failed_keyword(
                        tool.schema, _object_decoder.decode(completed[index]), strict=True
                    )
            except UncheckableError as error:
                if not self._holds_calls:
                    continue  # The provider has enforced the schema.
                reason = f"{subject} cannot be checked, because {error}"
                raise Check.SCHEMA.failed(reason, tool.path, "Fix or simplify the schema.", 400) from None
            if keyword:
                check = _BY_KEYWORD.get(keyword, Check.SCHEMA)
                raise check.failed(f"{subject} violate the schema's `{keyword}`", tool.path)
        return completed

"""`validate_tool_calls`: the calls of a reply are held until it ends, and go on only if every one of them is sound.

Nothing is repaired. An error names the check and the tool's place in the request, and never a value.
"""

from collections import defaultdict
from enum import StrEnum

import msgspec

from gateway.core.delta import Arguments, CallEnd, CallStart, Delta, Failure, Finish, Reason, StepStart, Usage
from gateway.core.errors import Code, GatewayError
from gateway.core.turn import CallKind, Tool
from gateway.providers.draft import Draft
from gateway.providers.lowering.conversation import Conversation
from gateway.routing.checked_calls.patterns import has_unchecked_pattern
from gateway.routing.rules import PATTERN_UNCHECKED


class Check(StrEnum):
    """Programs match these words, as `check <word>` in the message."""

    UNKNOWN_TOOL = "unknown_tool"
    INVALID_JSON = "invalid_json"
    MISSING_FIELD = "missing_field"
    WRONG_ENUM = "wrong_enum"
    SCHEMA = "schema"
    REQUIRED_CALL = "required_call"
    TOO_MANY_CALLS = "too_many_calls"

    def failed(self, why: str, param: str | None = None, cure: str = "Try again.", status: int = 502) -> GatewayError:
        message = f"The model's reply failed check {self} and no call was passed on: {why}. {cure}"
        return GatewayError(Code.PROVIDER_FAILURE, message, param, status=status)


_BY_KEYWORD = {"required": Check.MISSING_FIELD, "enum": Check.WRONG_ENUM, "const": Check.WRONG_ENUM}
_object = msgspec.json.Decoder(dict)


class Checking:
    def __init__(self, conversation: Conversation, draft: Draft) -> None:
        self._choice = choice = conversation.choice
        self._choice_path = draft.turn.path_of("choice")
        self._forced = conversation.tools_by_name[choice.function] if choice.function else None
        tools = [function.source for function in conversation.functions if choice.mode != "none"]
        self._offered = {(tool.kind, tool.namespace, tool.name): tool for tool in tools}
        self._limit = 1 if draft.options.parallel_calls is False else draft.selection.model.policy.max_calls
        self._held: list[Delta] = []  # All from the first call on, so that the reply keeps its order.
        self._ran_hosted_tool = False
        for tool in tools:
            if tool.schema and has_unchecked_pattern(tool.schema):
                draft.apply(PATTERN_UNCHECKED, f"{tool.path}.parameters")

    def __call__(self, deltas: list[Delta]) -> list[Delta]:
        passed: list[Delta] = []
        for delta in deltas:
            self._ran_hosted_tool |= isinstance(delta, StepStart)
            if isinstance(delta, Finish):
                passed += self._verdict(delta)
            elif isinstance(delta, Failure | Usage) or not (self._held or isinstance(delta, CallStart)):
                passed.append(delta)
            else:
                self._held.append(delta)
        return passed

    def _verdict(self, finish: Finish) -> list[Delta]:
        whole = {delta.index for delta in self._held if isinstance(delta, CallEnd)}
        kept = [delta for delta in self._held if not isinstance(delta, CallStart | Arguments) or delta.index in whole]
        fragments = defaultdict(list)
        for delta in kept:
            if isinstance(delta, Arguments):
                fragments[delta.index].append(delta.fragment)
        try:
            calls = [(self._tool(call), "".join(fragments[call.index])) for call in kept if isinstance(call, CallStart)]
            self._check_choice([tool for tool, _ in calls], finish.reason)
            _check_arguments([(tool, text) for tool, text in calls if tool.kind is not CallKind.FREEFORM])
        except GatewayError as error:
            return [Failure(error)]
        return [*kept, finish]

    def _tool(self, call: CallStart) -> Tool:
        tool = self._offered.get((call.kind or CallKind.FUNCTION, call.namespace, call.name))
        if tool is None:
            raise Check.UNKNOWN_TOOL.failed("it called a tool that the request did not offer")
        return tool

    def _check_choice(self, called: list[Tool], reason: Reason) -> None:
        if self._limit is not None and len(called) > self._limit:
            raise Check.TOO_MANY_CALLS.failed(f"it made {len(called)} calls, and the limit is {self._limit}")
        if (self._forced or self._choice.hosted) and any(tool is not self._forced for tool in called):
            raise Check.REQUIRED_CALL.failed("it called another tool than the one required", self._choice_path)
        obeyed = called or (self._ran_hosted_tool and not self._forced)
        # A reply that a limit or a filter cut short already says why it has no call.
        if self._choice.mode == "required" and not obeyed and reason is Reason.STOP:
            raise Check.REQUIRED_CALL.failed("a call was required, and it made none", self._choice_path)


def _check_arguments(calls: list[tuple[Tool, str]]) -> None:
    if not calls:
        return
    # Its libraries are slow to import, and only an alias that checks a call should pay for that.
    from gateway.routing.checked_calls.schemas import Judge, UncheckableError

    judge = Judge()
    for tool, text in calls:
        whose = f"the arguments for {tool.path}"
        try:
            arguments = _object.decode(text)
        except (msgspec.DecodeError, RecursionError):
            raise Check.INVALID_JSON.failed(f"{whose} are not a JSON object", tool.path) from None
        try:
            keyword = judge.broken_keyword(tool.schema, arguments) if tool.schema else None
        except UncheckableError as error:
            why = f"{whose} cannot be checked, as {error}"
            raise Check.SCHEMA.failed(why, tool.path, "Mend or simplify the schema.", 400) from None
        if keyword:
            raise _BY_KEYWORD.get(keyword, Check.SCHEMA).failed(f"{whose} break the schema's `{keyword}`", tool.path)

"""Groups a history into turns, and repairs it.

Earlier model output is never refused, because the client will send it again on every turn. Only `NewInput` can be
refused.
"""

import re
from collections import deque
from collections.abc import Callable

import msgspec

from gateway.core import rules
from gateway.core.errors import ErrorCode, GatewayError, invalid
from gateway.core.turn import (
    CompactionSummary,
    HostedToolRun,
    Media,
    Message,
    Part,
    Text,
    Thought,
    ToolCall,
    ToolCallKind,
    ToolResult,
)
from gateway.providers.normalize import freeform, labels
from gateway.providers.normalize.attachment_limits import keep_newest_attachments_that_fit
from gateway.providers.normalize.conversation import (
    CallWithResult,
    Content,
    Conversation,
    FailureNote,
    FoundTools,
    ModelTurn,
    Reasoning,
    UserTurn,
    text_of,
)
from gateway.providers.normalize.hosted_options import HostedRules
from gateway.providers.normalize.media import MediaRules, convert_attachment, omitted_attachment_note
from gateway.providers.normalize.names import NameRules
from gateway.providers.normalize.tools import ToolSet
from gateway.providers.planning_state import PlanningState

_NO_RESULT = "The call was interrupted, and its result is not known."
_NO_CALL = (
    "This tool result matches no tool call, and the request has no earlier turn of the model. "
    "Send the history that contains the call or, on the Responses API, set previous_response_id."
)
_SUMMARY = "The earlier part of this conversation was replaced by this summary:\n\n"
_AUTHOR_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")  # What OpenAI takes in `name`.

_FAILED = FailureNote("[The tool call failed.]")
_LOST_SUMMARY = Text(
    "[The earlier part of this conversation was summarised elsewhere, and the summary cannot be read here. "
    "Tell the user that you lack the earlier part, and ask for what you need from it. Do not guess what it said.]"
)

_object_decoder = msgspec.json.Decoder(dict)
# It checks only the syntax and builds no values. A long text can hold millions, which the body's limit does not count.
_syntax_decoder = msgspec.json.Decoder(msgspec.defstruct("AnyObject", []))
_MAX_FULLY_DECODED = 1024


class _HostedRunText(Text, frozen=True):
    """A hosted tool run, described in a line of text."""


def normalize(
    planning: PlanningState,
    names: NameRules,
    media: MediaRules,
    hosted: HostedRules,
    state_includes_hosted_runs: Callable[[bytes], bool],
) -> Conversation:
    tool_set = ToolSet(planning, names, hosted)
    history = _HistoryBuilder(planning, tool_set, media, state_includes_hosted_runs)
    for message in planning.turn.messages:
        history.add(message)
    history.close()
    attachments = keep_newest_attachments_that_fit(history.turns, media, planning) if history.has_attachments else []
    offered = tool_set.resolve_tools_and_choice()
    system = "\n\n".join([*history.system, *tool_set.notes])
    return Conversation(system, history.turns, *offered, tool_set.by_name, attachments)


def is_json_object(text: str) -> bool:
    try:
        (_object_decoder if len(text) <= _MAX_FULLY_DECODED else _syntax_decoder).decode(text)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


class _HistoryBuilder:
    def __init__(
        self,
        planning: PlanningState,
        tool_set: ToolSet,
        media: MediaRules,
        state_includes_hosted_runs: Callable[[bytes], bool],
    ) -> None:
        self.system: list[str] = []
        self.turns: list[UserTurn | ModelTurn] = []
        self.has_attachments = False
        self._planning = planning
        self._tool_set = tool_set
        self._media = media
        self._traits = planning.selection.traits
        self._state_includes_hosted_runs = state_includes_hosted_runs
        self._model_turn: ModelTurn | None = None  # The open model turn, which the next model item joins.
        self._author: str | None = None  # The author of the last message in that turn.
        self._replayed = 0  # How many of that turn's first parts are covered by replayed provider state.
        self._unanswered: dict[str, deque[tuple[ModelTurn, CallWithResult]]] = {}
        self._ids: dict[str, int] = {}  # How often each id was wanted.

    def add(self, message: Message) -> None:
        if message.role == "tool":
            for part in message.parts:
                if isinstance(part, ToolResult):
                    self._attach_result_to_call(part, message.path)
        elif message.role != "assistant":
            self._add_message(message)
        elif message.name:
            self._add_model_parts_with_author(message.parts, message.name)
        else:
            for part in message.parts:
                self._add_model_part(part)

    def close(self) -> None:
        self._end_model_turn()
        for calls in self._unanswered.values():
            for _, call in calls:
                self._planning.apply_rule(rules.UNANSWERED_CALL)
                call.result = [Text(_NO_RESULT)]

    def _add_message(self, message: Message) -> None:
        match message.parts:
            case [CompactionSummary(None, str(encrypted))] if self._traits.get("compaction_items"):
                self._add_user_turn(UserTurn([], compaction=encrypted))
                return
        if not (content := self._without_blank_text(self._normalize_content(message.parts))):
            return
        is_system_text = message.role == "system" and all(isinstance(part, Text) for part in content)
        is_leading = is_system_text and not self.turns
        name = message.name
        if name and (is_leading or not self._can_send_author_name(name)):
            self._planning.apply_rule(rules.NAME_AS_TEXT)
            content, name = [Text(labels.author_line(name)), *content], None
        if is_leading:
            self.system.append(text_of(content))
        elif message.role == "user":
            self._add_user_turn(UserTurn(labels.escape_user_content(content), "user", name))
        elif is_system_text and self._traits.get("developer_role"):
            self._add_user_turn(UserTurn(content, "developer", name))
        else:
            self._planning.apply_rule(rules.LATE_SYSTEM)
            self._add_user_turn(UserTurn(labels.wrap_as_operator_message(content), "user", name))

    def _add_model_parts_with_author(self, parts: list[Part], name: str) -> None:
        turn = self._model_turn
        # Consecutive messages become one turn, and a turn can have only one name.
        in_field = self._can_send_author_name(name) and (turn is None or turn.name == self._author == name)
        needs_line = not in_field
        for part in parts:
            if needs_line and isinstance(part, Text) and part.text.strip():
                self._planning.apply_rule(rules.NAME_AS_TEXT)
                self._add_model_part(Text(f"{labels.author_line(name)}\n{part.text}", part.phase))
                needs_line = False
            else:
                self._add_model_part(part)
        if in_field and self._model_turn:
            self._model_turn.name = name
        self._author = name

    def _can_send_author_name(self, name: str) -> bool:
        return bool(self._traits.get("author_names") and _AUTHOR_NAME.fullmatch(name))

    def _add_user_turn(self, turn: UserTurn) -> None:
        self._end_model_turn()
        self.turns.append(turn)

    def _end_model_turn(self) -> None:
        turn, self._model_turn = self._model_turn, None
        if turn is None:
            return
        if len(turn.parts) > len(turn.calls) and _HostedRunText in map(type, turn.parts):
            self._planning.apply_rule(rules.ITEM_AS_TEXT)
        if not turn.calls and all(isinstance(part, Reasoning) for part in turn.parts):
            # The token limit ended this turn during reasoning. No provider accepts reasoning with nothing after it.
            self._planning.apply_rule(rules.PAST_REASONING)
            self.turns.pop()

    def _add_model_part(self, part: Part) -> None:
        if isinstance(part, ToolCall):
            self._add_call(self._normalize_call(part))
            return
        model_part: Text | Reasoning
        match part:
            case Text(text) if text.strip():
                model_part = part
            case Thought(text, state):
                model_part = Reasoning(text, self._planning.payload_if_same_origin(state))
                if (
                    model_part.state is not None
                    and self._model_turn
                    and self._state_includes_hosted_runs(model_part.state)
                ):
                    parts, start = self._model_turn.parts, self._replayed
                    parts[start:] = [each for each in parts[start:] if not isinstance(each, _HostedRunText)]
                    self._replayed = len(parts)
            case HostedToolRun(_, description):
                model_part = _HostedRunText(f"[{description}]")
            case _:
                self._planning.apply_rule(rules.BLANK_MESSAGE)
                return
        (self._model_turn or self._start_model_turn()).parts.append(model_part)

    def _add_call(self, call: CallWithResult) -> None:
        turn = self._model_turn or self._start_model_turn()
        turn.parts.append(call)
        turn.calls.append(call)
        if (same_id := self._unanswered.get(call.source.id)) is None:
            same_id = self._unanswered[call.source.id] = deque()
        same_id.append((turn, call))

    def _start_model_turn(self) -> ModelTurn:
        turn = self._model_turn = ModelTurn([], [])
        self._replayed = 0
        self.turns.append(turn)
        return turn

    def _normalize_call(self, call: ToolCall) -> CallWithResult:
        if call.kind is ToolCallKind.FREEFORM and not freeform.is_still_wrapped(call):
            arguments = freeform.wrap_as_arguments(call.arguments)
        elif not is_json_object(arguments := call.arguments):
            self._planning.apply_rule(rules.BROKEN_ARGUMENTS)
            arguments = msgspec.json.encode({"invalid_arguments": arguments} if arguments.strip() else {}).decode()
        unique = call.id
        while unique in self._ids:
            self._ids[unique] += 1
            unique = f"{unique}_{self._ids[unique]}"
        self._ids[unique] = 1
        return CallWithResult(
            unique,
            self._tool_set.register_past_call(call),
            arguments,
            self._planning.payload_if_same_origin(call.state),
            call,
            [],
        )

    def _attach_result_to_call(self, result: ToolResult, path: str) -> None:
        content = self._normalize_content(result.content)
        if result.discovered_tools is not None:
            found = [self._tool_set.add(tool, found=True) for tool in result.discovered_tools]
            text = f"You can now call: {', '.join(found)}." if found else "No tool was found."
            content.append(FoundTools(text, names=found))
        if result.is_error:
            content.insert(0, _FAILED)
        calls = self._unanswered.get(result.call_id) if result.call_id is not None else None
        if not calls:
            if result.id_field and self._planning.new_input.is_first_turn:
                raise invalid(f"{path}.{result.id_field}", _NO_CALL)
            self._planning.apply_rule(rules.ORPHAN_RESULT)
            self._add_user_turn(UserTurn(labels.wrap_as_tool_output(result.name, self._without_blank_text(content))))
            return
        # If ids repeat, results go to the calls of the latest turn, in order, and not to an older unanswered call.
        if len(calls) > 1 and isinstance(turn := self.turns[-1], ModelTurn) and turn.calls:
            self._mark_earlier_calls_unanswered(turn, calls)
        calls.popleft()[1].result = content
        if not calls:
            del self._unanswered[result.call_id or ""]
        if self._model_turn and self._model_turn.calls:
            self._end_model_turn()

    def _mark_earlier_calls_unanswered(self, turn: ModelTurn, calls: deque[tuple[ModelTurn, CallWithResult]]) -> None:
        while len(calls) > 1 and calls[0][0] is not turn:
            self._planning.apply_rule(rules.UNANSWERED_CALL)
            calls.popleft()[1].result = [Text(_NO_RESULT)]

    def _normalize_content(self, parts: list[Part] | list[Text | Media]) -> list[Content]:
        content: list[Content] = []
        for part in parts:
            if isinstance(part, Text):
                content.append(part)
            elif isinstance(part, Media):
                content.append(self._attachment_or_omitted_note(part))
            elif isinstance(part, CompactionSummary):
                if part.text is None:
                    self._planning.apply_rule(rules.FOREIGN_COMPACTION)
                content.append(_LOST_SUMMARY if part.text is None else Text(f"{_SUMMARY}{part.text}"))
        return content

    def _attachment_or_omitted_note(self, media: Media) -> Content:
        self.has_attachments = True
        try:
            return convert_attachment(media, self._media, self._planning)
        except GatewayError as refusal:
            new = self._planning.new_input
            if new.refuses_if_unsupported(media) or (
                refusal.code is ErrorCode.INVALID_REQUEST and new.refuses_if_unreadable(media)
            ):
                raise
            self._planning.apply_rule(rules.MEDIA_LEFT_OUT)
            return omitted_attachment_note(media, refusal.message.partition(": ")[2])

    def _without_blank_text(self, content: list[Content]) -> list[Content]:
        kept = [part for part in content if not isinstance(part, Text) or part.text.strip()]
        if len(kept) < len(content):
            self._planning.apply_rule(rules.BLANK_MESSAGE)
        return kept

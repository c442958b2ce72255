"""A history, rebuilt into turns and repaired.

Past model output is data. Nothing in it is refused, because the client will send it again on every turn. Only
`NewInput` can be refused.
"""

import re
from collections import Counter, deque
from collections.abc import Callable

import msgspec

from gateway.core import rules
from gateway.core.errors import ErrorCode, GatewayError, invalid
from gateway.core.turn import (
    CallKind,
    CompactionSummary,
    HostedToolRun,
    Media,
    Message,
    Part,
    Text,
    Thought,
    ToolCall,
    ToolResult,
)
from gateway.providers.normalize import freeform, labels
from gateway.providers.normalize.attachment_limits import drop_oldest_attachments
from gateway.providers.normalize.conversation import (
    CallWithResult,
    Content,
    Conversation,
    ModelTurn,
    Reasoning,
    UserTurn,
    text_of,
)
from gateway.providers.normalize.hosted_options import HostedRules
from gateway.providers.normalize.media import MediaRules, attach, omitted_note
from gateway.providers.normalize.names import NameRules
from gateway.providers.normalize.tools import ToolSet
from gateway.providers.plan_builder import PlanBuilder

_NO_RESULT = "The call was interrupted, and its result is not known."
_NO_CALL = (
    "It matches no tool call, and the request has no earlier turn of the model. "
    "Send the history that contains the call or, on the Responses API, set previous_response_id."
)
_SUMMARY = "The earlier part of this conversation was replaced by this summary:\n\n"
_AUTHOR_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")  # What OpenAI takes in `name`.

_LOST_SUMMARY = Text(
    "[The earlier part of this conversation was summarised elsewhere, and the summary cannot be read here. "
    "Tell the user that you lack the earlier part, and ask for what you need from it. Do not guess what it said.]"
)

_object = msgspec.json.Decoder(dict)


class _Retold(Text, frozen=True):
    """A hosted step as a line of text."""


def normalize(
    builder: PlanBuilder,
    names: NameRules,
    media: MediaRules,
    hosted: HostedRules,
    replays_hosted_runs: Callable[[bytes], bool],
) -> Conversation:
    toolbox = ToolSet(builder, names, hosted)
    history = _History(builder, toolbox, media, replays_hosted_runs)
    for message in builder.turn.messages:
        history.add(message)
    history.close()
    attachments = drop_oldest_attachments(history.turns, media, builder) if history.has_attachments else []
    offer = toolbox.resolve()
    system = "\n\n".join([*history.system, *toolbox.notes])
    return Conversation(system, history.turns, *offer, toolbox.by_name, attachments)


def is_json_object(text: str) -> bool:
    try:
        _object.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


class _History:
    def __init__(
        self, builder: PlanBuilder, toolbox: ToolSet, media: MediaRules, replays_hosted_runs: Callable[[bytes], bool]
    ) -> None:
        self.system: list[str] = []
        self.turns: list[UserTurn | ModelTurn] = []
        self.has_attachments = False
        self._builder = builder
        self._tool_set = toolbox
        self._media = media
        self._traits = builder.selection.traits
        self._replays_steps = replays_hosted_runs
        self._speaking: ModelTurn | None = None  # The model's turn that its next item would join.
        self._author: str | None = None  # Of the last message in that turn.
        self._replayed = 0  # How many of that turn's parts are known to need no retelling.
        self._unanswered: dict[str, deque[tuple[ModelTurn, CallWithResult]]] = {}
        self._ids: Counter[str] = Counter()

    def add(self, message: Message) -> None:
        if message.role == "tool":
            for part in message.parts:
                if isinstance(part, ToolResult):
                    self._add_result(part, message.path)
        elif message.role != "assistant":
            self._add_message(message)
        elif message.name:
            self._add_named_speech(message.parts, message.name)
        else:
            for part in message.parts:
                self._add_spoken(part)

    def close(self) -> None:
        self._end_speech()
        for uses in self._unanswered.values():
            for _, use in uses:
                self._builder.apply(rules.UNANSWERED_CALL)
                use.result = [Text(_NO_RESULT)]

    def _add_message(self, message: Message) -> None:
        match message.parts:
            case [CompactionSummary(None, str(encrypted))] if self._traits.get("compaction_items"):
                self._add_turn(UserTurn([], compaction=encrypted))
                return
        if not (content := self._not_blank(self._content(message.parts))):
            return
        is_system_text = message.role == "system" and all(isinstance(part, Text) for part in content)
        is_leading = is_system_text and not self.turns
        name = message.name
        if name and (is_leading or not self._has_field_for(name)):
            self._builder.apply(rules.NAME_AS_TEXT)
            content, name = [Text(labels.author_line(name)), *content], None
        if is_leading:
            self.system.append(text_of(content))
        elif message.role == "user":
            self._add_turn(UserTurn(labels.from_user(content), "user", name))
        elif is_system_text and self._traits.get("developer_role"):
            self._add_turn(UserTurn(content, "developer", name))
        else:
            self._builder.apply(rules.LATE_SYSTEM)
            self._add_turn(UserTurn(labels.from_operator(content), "user", name))

    def _add_named_speech(self, parts: list[Part], name: str) -> None:
        turn = self._speaking
        # Messages in a row become one turn, whose field has room for one name.
        in_field = self._has_field_for(name) and (turn is None or turn.name == self._author == name)
        needs_line = not in_field
        for part in parts:
            if needs_line and isinstance(part, Text) and part.text.strip():
                self._builder.apply(rules.NAME_AS_TEXT)
                self._add_spoken(Text(f"{labels.author_line(name)}\n{part.text}", part.phase))
                needs_line = False
            else:
                self._add_spoken(part)
        if in_field and self._speaking:
            self._speaking.name = name
        self._author = name

    def _has_field_for(self, name: str) -> bool:
        return bool(self._traits.get("author_names") and _AUTHOR_NAME.fullmatch(name))

    def _add_turn(self, turn: UserTurn) -> None:
        self._end_speech()
        self.turns.append(turn)

    def _end_speech(self) -> None:
        turn, self._speaking = self._speaking, None
        if turn is None:
            return
        if _Retold in map(type, turn.parts):
            self._builder.apply(rules.ITEM_AS_TEXT)
        if not turn.calls and all(isinstance(part, Reasoning) for part in turn.parts):
            # A turn that the token limit ended in mid-thought. No provider takes thinking with nothing after it.
            self._builder.apply(rules.PAST_REASONING)
            self.turns.pop()

    def _add_spoken(self, part: Part) -> None:
        spoken: Text | Reasoning | CallWithResult
        match part:
            case ToolCall():
                spoken = self._use(part)
            case Text(text) if text.strip():
                spoken = part
            case Thought(text, state):
                spoken = Reasoning(text, self._builder.payload_if_same_origin(state))
                if spoken.state is not None and self._speaking and self._replays_steps(spoken.state):
                    parts, start = self._speaking.parts, self._replayed
                    parts[start:] = [each for each in parts[start:] if not isinstance(each, _Retold)]
                    self._replayed = len(parts)
            case HostedToolRun(_, account):
                spoken = _Retold(f"[{account}]")
            case _:
                self._builder.apply(rules.BLANK_MESSAGE)
                return
        if self._speaking is None:
            self._speaking, self._replayed = ModelTurn([], []), 0
            self.turns.append(self._speaking)
        self._speaking.parts.append(spoken)
        if isinstance(spoken, CallWithResult):
            self._speaking.calls.append(spoken)
            self._unanswered.setdefault(spoken.source.id, deque()).append((self._speaking, spoken))

    def _use(self, call: ToolCall) -> CallWithResult:
        if call.kind is CallKind.FREEFORM:
            arguments = freeform.wrap(call.arguments)
        elif not is_json_object(arguments := call.arguments):
            self._builder.apply(rules.BROKEN_ARGUMENTS)
            arguments = msgspec.json.encode({"invalid_arguments": arguments} if arguments.strip() else {}).decode()
        unique = call.id
        while self._ids[unique]:
            self._ids[unique] += 1
            unique = f"{unique}_{self._ids[unique]}"
        self._ids[unique] = 1
        return CallWithResult(
            unique, self._tool_set.name_of(call), arguments, self._builder.payload_if_same_origin(call.state), call, []
        )

    def _add_result(self, result: ToolResult, path: str) -> None:
        content = self._content(result.content)
        if result.discovered_tools is not None:
            found = [self._tool_set.add(tool, found=True) for tool in result.discovered_tools]
            content = [Text(f"You can now call: {', '.join(found)}." if found else "No tool was found.")]
        uses = self._unanswered.get(result.call_id) if result.call_id is not None else None
        if not uses:
            if result.id_field and self._builder.new_input.is_first_turn:
                raise invalid(f"{path}.{result.id_field}", _NO_CALL)
            self._builder.apply(rules.ORPHAN_RESULT)
            self._add_turn(UserTurn(labels.from_tool(result.name, self._not_blank(content))))
            return
        # Where ids repeat, a result answers the turn at hand, in order, and not a call abandoned long ago.
        turn = self.turns[-1]
        if len(uses) > 1 and isinstance(turn, ModelTurn) and turn.calls:
            self._abandon_before(turn, uses)
        uses.popleft()[1].result = content
        if self._speaking and self._speaking.calls:
            self._end_speech()

    def _abandon_before(self, turn: ModelTurn, uses: deque[tuple[ModelTurn, CallWithResult]]) -> None:
        while len(uses) > 1 and uses[0][0] is not turn:
            self._builder.apply(rules.UNANSWERED_CALL)
            uses.popleft()[1].result = [Text(_NO_RESULT)]

    def _content(self, parts: list[Part] | list[Text | Media]) -> list[Content]:
        content: list[Content] = []
        for part in parts:
            match part:
                case Text():
                    content.append(part)
                case Media():
                    content.append(self._attachment(part))
                case CompactionSummary(None):
                    self._builder.apply(rules.FOREIGN_COMPACTION)
                    content.append(_LOST_SUMMARY)
                case CompactionSummary(text):
                    content.append(Text(f"{_SUMMARY}{text}"))
        return content

    def _attachment(self, media: Media) -> Content:
        self.has_attachments = True
        try:
            return attach(media, self._media, self._builder)
        except GatewayError as refusal:
            new = self._builder.new_input
            if new.must_deliver(media) or (refusal.code is ErrorCode.INVALID_REQUEST and new.must_resolve(media)):
                raise
            self._builder.apply(rules.MEDIA_LEFT_OUT)
            return omitted_note(media, refusal.message.partition(": ")[2])

    def _not_blank(self, content: list[Content]) -> list[Content]:
        kept = [part for part in content if not isinstance(part, Text) or part.text.strip()]
        if len(kept) < len(content):
            self._builder.apply(rules.BLANK_MESSAGE)
        return kept

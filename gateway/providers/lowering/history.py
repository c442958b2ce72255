"""A history, rebuilt into turns and repaired.

Past model output is data. Nothing in it is refused, because the client will send it again on every turn.
"""

from collections import Counter, deque
from collections.abc import Callable

import msgspec

from gateway.core import rules
from gateway.core.errors import GatewayError
from gateway.core.turn import Call, CallKind, HostedStep, Media, Message, Part, Result, Summary, Text, Thought
from gateway.providers.draft import Draft
from gateway.providers.lowering import freeform
from gateway.providers.lowering.allowance import keep_the_newest
from gateway.providers.lowering.conversation import Content, Conversation, ModelTurn, Reasoning, Use, UserTurn, text_of
from gateway.providers.lowering.hosted_options import HostedRules
from gateway.providers.lowering.media import MediaRules, attach, left_out
from gateway.providers.lowering.names import NameRules
from gateway.providers.lowering.toolbox import Toolbox

_NO_RESULT = "The call was interrupted, and its result is not known."
_SUMMARY = "The earlier part of this conversation was replaced by this summary:\n\n"
_LOST_SUMMARY = "[The earlier part of this conversation was summarised elsewhere, and the summary cannot be read here.]"

_object = msgspec.json.Decoder(dict)


class _Retold(Text, frozen=True):
    """A hosted step as a line of text."""


def lower(
    draft: Draft, names: NameRules, media: MediaRules, hosted: HostedRules, replays_steps: Callable[[bytes], bool]
) -> Conversation:
    toolbox = Toolbox(draft, names, hosted)
    history = _History(draft, toolbox, media, replays_steps)
    for message in draft.turn.messages:
        history.add(message)
    history.close()
    attachments = keep_the_newest(history.turns, media, draft) if history.has_attachments else []
    offer = toolbox.offer()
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
        self, draft: Draft, toolbox: Toolbox, media: MediaRules, replays_steps: Callable[[bytes], bool]
    ) -> None:
        self.system: list[str] = []
        self.turns: list[UserTurn | ModelTurn] = []
        self.has_attachments = False
        self._draft = draft
        self._toolbox = toolbox
        self._media = media
        self._replays_steps = replays_steps
        self._speaking: ModelTurn | None = None  # The model's turn that its next item would join.
        self._replayed = 0  # How many of that turn's parts are known to need no retelling.
        self._unanswered: dict[str, deque[tuple[ModelTurn, Use]]] = {}
        self._ids: Counter[str] = Counter()

    def add(self, message: Message) -> None:
        if message.role == "assistant":
            for part in message.parts:
                self._add_spoken(part)
        elif message.role == "tool":
            for part in message.parts:
                if isinstance(part, Result):
                    self._add_result(part)
        elif content := self._not_blank(self._content(message.parts, fresh=message is self._draft.turn.messages[-1])):
            if message.role == "system":
                if not self.turns and all(isinstance(part, Text) for part in content):
                    self.system.append(text_of(content))
                    return
                self._draft.apply(rules.LATE_SYSTEM)
            self._add_user(content)

    def close(self) -> None:
        self._end_speech()
        for uses in self._unanswered.values():
            for _, use in uses:
                self._draft.apply(rules.UNANSWERED_CALL)
                use.result = [Text(_NO_RESULT)]

    def _add_user(self, content: list[Content]) -> None:
        self._end_speech()
        self.turns.append(UserTurn(content))

    def _end_speech(self) -> None:
        turn, self._speaking = self._speaking, None
        if turn is None:
            return
        if _Retold in map(type, turn.parts):
            self._draft.apply(rules.RETOLD_ITEM)
        if not turn.uses and all(isinstance(part, Reasoning) for part in turn.parts):
            # A turn that the token limit ended in mid-thought. No provider takes thinking with nothing after it.
            self._draft.apply(rules.PAST_REASONING)
            self.turns.pop()

    def _add_spoken(self, part: Part) -> None:
        spoken: Text | Reasoning | Use
        match part:
            case Call():
                spoken = self._use(part)
            case Text(text) if text.strip():
                spoken = part
            case Thought(text, state):
                spoken = Reasoning(text, self._draft.own(state))
                if spoken.state is not None and self._speaking and self._replays_steps(spoken.state):
                    parts, start = self._speaking.parts, self._replayed
                    parts[start:] = [each for each in parts[start:] if not isinstance(each, _Retold)]
                    self._replayed = len(parts)
            case HostedStep(_, account):
                spoken = _Retold(f"[{account}]")
            case _:
                self._draft.apply(rules.BLANK_MESSAGE)
                return
        if self._speaking is None:
            self._speaking, self._replayed = ModelTurn([], []), 0
            self.turns.append(self._speaking)
        self._speaking.parts.append(spoken)
        if isinstance(spoken, Use):
            self._speaking.uses.append(spoken)
            self._unanswered.setdefault(spoken.source.id, deque()).append((self._speaking, spoken))

    def _use(self, call: Call) -> Use:
        if call.kind is CallKind.FREEFORM:
            arguments = freeform.wrap(call.arguments)
        elif not is_json_object(arguments := call.arguments):
            self._draft.apply(rules.BROKEN_ARGUMENTS)
            arguments = msgspec.json.encode({"invalid_arguments": arguments} if arguments.strip() else {}).decode()
        unique = call.id
        while self._ids[unique]:
            self._ids[unique] += 1
            unique = f"{unique}_{self._ids[unique]}"
        self._ids[unique] = 1
        return Use(unique, self._toolbox.name_of(call), arguments, self._draft.own(call.state), call, [])

    def _add_result(self, result: Result) -> None:
        content = self._content(result.content, fresh=False)
        if result.found is not None:
            found = [self._toolbox.add(tool, found=True) for tool in result.found]
            content = [Text(f"You can now call: {', '.join(found)}." if found else "No tool was found.")]
        uses = self._unanswered.get(result.call_id) if result.call_id is not None else None
        if not uses:
            self._draft.apply(rules.ORPHAN_RESULT)
            label = f"Output of the tool {result.name}:" if result.name else "Output of a tool:"
            self._add_user([Text(label), *self._not_blank(content)])
            return
        # Where ids repeat, a result answers the turn at hand, in order, and not a call abandoned long ago.
        turn = self.turns[-1]
        if len(uses) > 1 and isinstance(turn, ModelTurn) and turn.uses:
            self._abandon_before(turn, uses)
        uses.popleft()[1].result = content
        if self._speaking and self._speaking.uses:
            self._end_speech()

    def _abandon_before(self, turn: ModelTurn, uses: deque[tuple[ModelTurn, Use]]) -> None:
        while len(uses) > 1 and uses[0][0] is not turn:
            self._draft.apply(rules.UNANSWERED_CALL)
            uses.popleft()[1].result = [Text(_NO_RESULT)]

    def _content(self, parts: list[Part] | list[Text | Media], *, fresh: bool) -> list[Content]:
        content: list[Content] = []
        for part in parts:
            match part:
                case Text():
                    content.append(part)
                case Media():
                    content.append(self._attachment(part, fresh))
                case Summary(None):
                    self._draft.apply(rules.FOREIGN_COMPACTION)
                    content.append(Text(_LOST_SUMMARY))
                case Summary(text):
                    content.append(Text(f"{_SUMMARY}{text}"))
        return content

    def _attachment(self, media: Media, fresh: bool) -> Content:
        self.has_attachments = True
        try:
            return attach(media, self._media, self._draft)
        except GatewayError as refusal:
            # Only the newest message can be taken back. Refusing an older one would end the conversation.
            if fresh:
                raise
            self._draft.apply(rules.MEDIA_LEFT_OUT)
            return left_out(media, refusal.message.partition(": ")[2])

    def _not_blank(self, content: list[Content]) -> list[Content]:
        kept = [part for part in content if not isinstance(part, Text) or part.text.strip()]
        if len(kept) < len(content):
            self._draft.apply(rules.BLANK_MESSAGE)
        return kept

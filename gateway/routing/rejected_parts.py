"""What a provider has refused of a history: its own state, an attachment, or a summary that was sealed elsewhere.

The client will send it again on every turn. So it is taken out, and remembered, and later turns do not pay for it.
"""

import time
from collections.abc import Callable, Collection, Iterable, Iterator

from msgspec.structs import replace

from gateway.core import rules
from gateway.core.context import RequestContext
from gateway.core.errors import GatewayError, Recovery
from gateway.core.lru import LRUCache
from gateway.core.new_input import NewInput
from gateway.core.selection import Selection
from gateway.core.turn import (
    CompactionSummary,
    Media,
    Part,
    Text,
    Thought,
    ToolCall,
    ToolResult,
    Turn,
    UnsupportedField,
)
from gateway.providers.normalize.media import omitted_note
from gateway.routing.fault_search import FaultSearch

CONTENT_TTL = 3600  # Seconds. After that a refused attachment or summary is tried again.
_REMEMBERED = 100_000

PartHash = int  # A hash, so that nothing of a conversation is kept.


class RejectedParts:
    """What one route has refused."""

    def __init__(self, *, drop_all_state: bool, clock: Callable[[], float] = time.monotonic) -> None:
        self.drop_all_state = drop_all_state
        self.clock = clock
        self._expiry: LRUCache[PartHash, float] = LRUCache(_REMEMBERED)

    def __len__(self) -> int:
        return len(self._expiry)

    def __contains__(self, mark: PartHash) -> bool:
        return (self._expiry.get(mark) or 0) > self.clock()

    def remember(self, marks: Iterable[PartHash], seconds: float = float("inf")) -> None:
        for mark in marks:
            self._expiry.put(mark, self.clock() + seconds)


class RejectionRecovery:
    """Decides what each attempt at a request leaves out, and records what the provider rejected."""

    def __init__(self, rejected: RejectedParts, selection: Selection, context: RequestContext) -> None:
        self._rejected = rejected
        self._selection = selection
        self._owner = context.owner
        self._attempts = context.attempts
        self._states: set[PartHash] = set()
        self._search: FaultSearch | None = None

    def without_rejected_parts(self, turn: Turn) -> Turn:
        """The turn without what was refused before, and without what this attempt leaves out."""
        rejected = self._rejected
        if not (rejected or self._states or self._search):
            return turn
        if states := {mark for mark in self._state_marks(turn) if mark in self._states or mark in rejected}:
            turn = without_state(turn, None if rejected.drop_all_state else states)
            turn = replace(
                turn, unsupported_fields=[*turn.unsupported_fields, UnsupportedField(None, rules.REFUSED_STATE)]
            )
        omitted = self._search.omitted() if self._search else ()
        marks = self._content_marks(turn)
        return _without(turn, {part for part, mark in marks.items() if mark in omitted or mark in rejected})

    def retry_after_rejection(self, error: GatewayError, sent: Turn) -> bool:
        """Whether to try again without some parts. If so, the retry has been counted."""
        if error.recovery not in (Recovery.DROP_STATE, Recovery.RENEW_UPLOADS, Recovery.REUPLOAD_FILES):
            return False
        return self._choose_parts_to_omit(error, sent) and self._attempts.start_retry(error.recovery)

    def _choose_parts_to_omit(self, error: GatewayError, sent: Turn) -> bool:
        if error.recovery is Recovery.DROP_STATE and (states := set(self._state_marks(sent)) - self._states):
            self._states |= states
            return True
        if self._search:
            return self._search.refused()
        marks = self._content_marks(sent)
        if error.recovery is Recovery.DROP_STATE and not any(isinstance(part, CompactionSummary) for part in marks):
            return False
        if marks:
            self._search = FaultSearch(list(dict.fromkeys(marks.values())))
        return bool(marks)

    def retry_after_acceptance(self) -> bool:
        """Whether the accepted attempt left out something that the provider may take."""
        self._rejected.remember(self._states)
        if self._search is None:
            return False
        self._rejected.remember(self._search.faulty, CONTENT_TTL)
        return self._search.accepted() and self._attempts.start_retry(Recovery.REUPLOAD_FILES)

    def learn_from_stream(self, sent: Turn, ended: RequestContext) -> None:
        """Some servers refuse state under a 200. That is too late for this request, and in time for its retry."""
        if not (ended.error and ended.error.recovery is Recovery.DROP_STATE):
            return
        if states := set(self._state_marks(sent)):
            self._rejected.remember(states)
        else:
            summaries = (
                mark for part, mark in self._content_marks(sent).items() if isinstance(part, CompactionSummary)
            )
            self._rejected.remember(summaries, CONTENT_TTL)

    def _state_marks(self, turn: Turn) -> Iterator[PartHash]:
        for message in turn.messages:
            for part in message.parts:
                if isinstance(part, ToolCall | Thought) and part.state and part.state.origin == self._selection.origin:
                    yield hash(part.state)

    def _content_marks(self, turn: Turn) -> dict[Media | CompactionSummary, PartHash]:
        """The attachments and summaries that may be left out, oldest first. Each mark holds for one key and model."""
        new_input, scope = NewInput(turn), (self._owner, self._selection.origin)
        sends_summaries = self._selection.traits.get("compaction_items")
        marks: dict[Media | CompactionSummary, PartHash] = {}
        for message in turn.messages:
            for part in message.parts:
                for each in part.content if isinstance(part, ToolResult) else (part,):
                    if isinstance(each, Media) and not new_input.must_resolve(each):
                        marks[each] = hash((scope, each.url or each.file_id))
                    elif isinstance(each, CompactionSummary) and each.encrypted and sends_summaries:
                        marks[each] = hash((scope, each.encrypted))
        return marks


def without_state(turn: Turn, marks: Collection[PartHash] | None = None) -> Turn:
    def stripped(part: Part) -> Part:
        if isinstance(part, ToolCall | Thought) and part.state and (marks is None or hash(part.state) in marks):
            return replace(part, state=None)
        return part

    return _with_parts(turn, stripped)


def with_media_replaced(turn: Turn, change: Callable[[Media], Media | Text]) -> Turn:
    def changed(part: Part) -> Part:
        if isinstance(part, ToolResult):
            return replace(part, content=[change(each) if isinstance(each, Media) else each for each in part.content])
        return change(part) if isinstance(part, Media) else part

    return _with_parts(turn, changed)


def _without(turn: Turn, refused: Collection[Media | CompactionSummary]) -> Turn:
    if any(isinstance(part, CompactionSummary) for part in refused):
        turn = _with_parts(
            turn,
            lambda part: CompactionSummary(None) if isinstance(part, CompactionSummary) and part in refused else part,
        )
    if any(isinstance(part, Media) for part in refused):
        why = "The provider refused the request while it was attached."
        turn = with_media_replaced(turn, lambda media: omitted_note(media, why) if media in refused else media)
        turn = replace(
            turn, unsupported_fields=[*turn.unsupported_fields, UnsupportedField(None, rules.MEDIA_LEFT_OUT)]
        )
    return turn


def _with_parts(turn: Turn, change: Callable[[Part], Part]) -> Turn:
    return replace(turn, messages=[replace(each, parts=[*map(change, each.parts)]) for each in turn.messages])

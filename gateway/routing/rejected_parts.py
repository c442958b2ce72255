"""The parts of a history that a provider has rejected: its own state, an attachment, or an encrypted summary.

The client resends such a part on every turn. The gateway removes it and remembers it, so later turns need no retry.
"""

import time
from collections.abc import Callable, Collection, Iterable, Iterator

from msgspec.structs import replace

from gateway.core import rules
from gateway.core.context import RequestContext
from gateway.core.errors import GatewayError, Recovery
from gateway.core.lru import LRUCache
from gateway.core.new_input import NewInput
from gateway.core.recording import current_recording
from gateway.core.selection import Selection
from gateway.core.turn import (
    CompactionSummary,
    Media,
    Thought,
    ToolCall,
    Turn,
    UnsupportedField,
)
from gateway.core.turn_parts import all_parts, with_media_replaced, with_parts_replaced, without_state
from gateway.providers.normalize.media import omitted_attachment_note
from gateway.routing.rejected_part_search import RejectedPartSearch
from gateway.routing.tool_history_formats import AcceptedFormats, ToolHistoryFormatChooser

CONTENT_TTL = 3600  # Seconds. After that a refused attachment or summary is tried again.
_MAX_REMEMBERED = 100_000

PartHash = int  # A hash, so that no conversation content stays in memory.


class RejectedParts:
    """The hashes of the parts that one route's provider has rejected."""

    def __init__(self, *, drop_all_state: bool, clock: Callable[[], float] = time.monotonic) -> None:
        self.drop_all_state = drop_all_state
        self.clock = clock
        self._expiry: LRUCache[PartHash, float] = LRUCache(_MAX_REMEMBERED)

    def __len__(self) -> int:
        return len(self._expiry)

    def __contains__(self, part_hash: PartHash) -> bool:
        return (self._expiry.get(part_hash) or 0) > self.clock()

    def remember(self, hashes: Iterable[PartHash], seconds: float = float("inf")) -> None:
        for part_hash in hashes:
            self._expiry.put(part_hash, self.clock() + seconds)


class RejectionRecovery:
    """Decides what each attempt at a request leaves out, and records what the provider rejected."""

    def __init__(
        self,
        rejected: RejectedParts,
        tool_history_formats: AcceptedFormats,
        selection: Selection,
        context: RequestContext,
    ) -> None:
        self._rejected = rejected
        self._selection = selection
        self._owner = context.owner
        self._attempts = context.attempts
        self._states: set[PartHash] = set()
        self._search: RejectedPartSearch | None = None
        self._format_chooser = (
            ToolHistoryFormatChooser(tool_history_formats, selection, selection.api_mode)
            if selection.api_mode
            else None
        )
        # What was known when the first form was given up: the state left out, and what its error suggested.
        self._before_switch: tuple[set[PartHash], Recovery | None] = (set(), None)

    @property
    def tool_history_format(self) -> str | None:
        return self._format_chooser.form if self._format_chooser else None

    def without_rejected_parts(self, turn: Turn) -> Turn:
        """The turn without what was refused before, and without what this attempt leaves out."""
        rejected = self._rejected
        if recording := current_recording.get():
            parts = (*self._state_hashes(turn), *self._omittable_content_hashes(turn).values())
            rejected.remember(
                [part for part in parts if recording.record_or_restore("rejected_parts", part, part in rejected)]
            )
        if not (rejected or self._states or self._search):
            return turn
        if states := {
            part_hash for part_hash in self._state_hashes(turn) if part_hash in self._states or part_hash in rejected
        }:
            turn = without_state(turn, None if rejected.drop_all_state else states)
            turn = replace(
                turn, unsupported_fields=[*turn.unsupported_fields, UnsupportedField(None, rules.REFUSED_STATE)]
            )
        omitted = self._search.omitted() if self._search else ()
        hashes = self._omittable_content_hashes(turn)
        return _without_refused_media_and_summaries(
            turn, {part for part, part_hash in hashes.items() if part_hash in omitted or part_hash in rejected}
        )

    def should_retry_after_rejection(self, error: GatewayError, sent: Turn) -> bool:
        """Whether to try again without some parts. If so, the retry has been counted."""
        recovery = error.recovery
        if recovery is Recovery.DROP_STATE and (states := set(self._state_hashes(sent)) - self._states):
            self._states |= states
            return self._attempts.start_retry(recovery)
        if self._format_chooser and not self._search and self._format_chooser.may_have_caused(error, sent):
            if self._format_chooser.switch_to_untried_format():
                # If the form was the cause, then the state was not, so it is sent again.
                self._before_switch, self._states = (self._states, recovery), set()
                return self._attempts.start_retry(Recovery.OTHER_CALL_FORM)
            self._states, recovery = self._before_switch
        if recovery not in (Recovery.DROP_STATE, Recovery.REUPLOAD_FILES, Recovery.DROP_ATTACHMENTS):
            return False
        cause = Recovery.DROP_ATTACHMENTS if recovery is Recovery.REUPLOAD_FILES else recovery
        return self._start_or_advance_fault_search(cause, sent) and self._attempts.start_retry(cause)

    def _start_or_advance_fault_search(self, recovery: Recovery, sent: Turn) -> bool:
        if self._search:
            return self._search.advance_after_refusal()
        hashes = self._omittable_content_hashes(sent)
        if recovery is Recovery.DROP_STATE and not any(isinstance(part, CompactionSummary) for part in hashes):
            return False
        if hashes:
            self._search = RejectedPartSearch(list(dict.fromkeys(hashes.values())))
        return bool(hashes)

    def should_retry_after_acceptance(self, sent: Turn) -> bool:
        """Whether the accepted attempt left out something that the provider may also accept."""
        self._rejected.remember(self._states)
        if self._format_chooser:
            self._format_chooser.remember_accepted_format(sent)
        if self._search is None:
            return False
        self._rejected.remember(self._search.faulty, CONTENT_TTL)
        return self._search.advance_after_acceptance() and self._attempts.start_retry(Recovery.DROP_ATTACHMENTS)

    def remember_parts_rejected_in_stream(self, sent: Turn, ended: RequestContext) -> None:
        """Some servers reject state inside a 200 stream. This request fails, but the client's retry can succeed."""
        if not (ended.error and ended.error.recovery is Recovery.DROP_STATE):
            return
        if states := set(self._state_hashes(sent)):
            self._rejected.remember(states)
        else:
            summaries = (
                part_hash
                for part, part_hash in self._omittable_content_hashes(sent).items()
                if isinstance(part, CompactionSummary)
            )
            self._rejected.remember(summaries, CONTENT_TTL)

    def _state_hashes(self, turn: Turn) -> Iterator[PartHash]:
        for message in turn.messages:
            for part in message.parts:
                if isinstance(part, ToolCall | Thought) and part.state and part.state.origin == self._selection.origin:
                    yield hash(part.state)

    def _omittable_content_hashes(self, turn: Turn) -> dict[Media | CompactionSummary, PartHash]:
        """The attachments and summaries that may be left out, oldest first. A hash is for one key and model."""
        new_input, scope = NewInput(turn), (self._owner, self._selection.origin)
        sends_summaries = self._selection.traits.get("compaction_items")
        hashes: dict[Media | CompactionSummary, PartHash] = {}
        for part in all_parts(turn):
            if isinstance(part, Media) and not new_input.refuses_if_unreadable(part):
                hashes[part] = hash((scope, part.url or part.file_id))
            elif isinstance(part, CompactionSummary) and part.encrypted and sends_summaries:
                hashes[part] = hash((scope, part.encrypted))
        return hashes


def _without_refused_media_and_summaries(turn: Turn, refused: Collection[Media | CompactionSummary]) -> Turn:
    if any(isinstance(part, CompactionSummary) for part in refused):
        turn = with_parts_replaced(
            turn,
            lambda part: CompactionSummary(None) if isinstance(part, CompactionSummary) and part in refused else part,
        )
    if any(isinstance(part, Media) for part in refused):
        why = "The provider refused the request while it was attached."
        turn = with_media_replaced(
            turn, lambda media: omitted_attachment_note(media, why) if media in refused else media
        )
        turn = replace(
            turn, unsupported_fields=[*turn.unsupported_fields, UnsupportedField(None, rules.MEDIA_LEFT_OUT)]
        )
    return turn

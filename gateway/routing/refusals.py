"""What a provider has refused of a history: its own state, or an earlier attachment.

The client will send it again on every turn. So it is taken out, and remembered, and later turns do not pay for it.
"""

from collections.abc import Callable, Collection, Iterator

from msgspec.structs import replace

from gateway.core import rules
from gateway.core.context import Context
from gateway.core.errors import GatewayError, Remedy
from gateway.core.recent import Recent
from gateway.core.turn import Aside, Call, Media, Message, Part, Result, Text, Thought, Turn
from gateway.providers.lowering.media import left_out

_REMEMBERED = 100_000

Mark = int  # A hash, so that nothing of a conversation is kept.


class Refusals:
    def __init__(self, *, drop_all_state: bool) -> None:
        self._drop_all_state = drop_all_state
        self._marks: Recent[Mark, bool] = Recent(_REMEMBERED)

    def remember(self, marks: Collection[Mark]) -> None:
        for mark in marks:
            self._marks.put(mark, True)

    def learn_from(self, turn: Turn, origin: bytes, ended: Context) -> None:
        """Some servers refuse state under a 200. That is too late for this request, and in time for its retry."""
        if ended.error and ended.error.remedy is Remedy.DROP_STATE:
            self.remember(suspects(ended.error, turn, origin))

    def removed_from(self, turn: Turn, origin: bytes, doubted: Collection[Mark] = ()) -> Turn:
        """The turn without what was refused before, and without what is only `doubted` so far."""
        if not (self._marks or doubted):
            return turn
        states = {mark for mark in _state_marks(turn, origin) if mark in doubted or self._marks.get(mark)}
        if states:
            turn = without_state(turn, None if self._drop_all_state else states)
            turn = replace(turn, asides=[*turn.asides, Aside(None, rules.REFUSED_STATE)])
        media = {mark for mark in _media_marks(turn, origin) if mark in doubted or self._marks.get(mark)}
        if media:
            turn = _without_media(turn, lambda each: _mark(each, origin) in media)
            turn = replace(turn, asides=[*turn.asides, Aside(None, rules.MEDIA_LEFT_OUT)])
        return turn


def suspects(error: GatewayError, turn: Turn, origin: bytes) -> set[Mark]:
    """What of the turn may have caused the error, and can be done without."""
    if error.remedy is Remedy.DROP_STATE:
        return set(_state_marks(turn, origin))
    # A new attachment is the likelier cause, and the user can still take it back.
    if error.remedy is Remedy.MEND_FILES and not any(isinstance(part, Media) for part in _fresh(turn)):
        return set(_media_marks(turn, origin))
    return set()


def without_state(turn: Turn, marks: Collection[Mark] | None = None) -> Turn:
    def stripped(part: Part) -> Part:
        if isinstance(part, Call | Thought) and part.state and (marks is None or hash(part.state) in marks):
            return replace(part, state=None)
        return part

    return _with_parts(turn, stripped)


def with_media_replaced(turn: Turn, change: Callable[[Media], Media | Text]) -> Turn:
    def changed(part: Part) -> Part:
        if isinstance(part, Result):
            return replace(part, content=[change(each) if isinstance(each, Media) else each for each in part.content])
        return change(part) if isinstance(part, Media) else part

    return _with_parts(turn, changed)


def _without_media(turn: Turn, is_refused: Callable[[Media], bool]) -> Turn:
    fresh = _fresh(turn)
    return with_media_replaced(
        turn,
        lambda each: left_out(each, "The provider refused it.") if each not in fresh and is_refused(each) else each,
    )


def _with_parts(turn: Turn, change: Callable[[Part], Part]) -> Turn:
    return replace(turn, messages=[Message(each.role, [*map(change, each.parts)], each.path) for each in turn.messages])


def _fresh(turn: Turn) -> list[Part]:
    return turn.messages[-1].parts if turn.messages and turn.messages[-1].role != "tool" else []


def _state_marks(turn: Turn, origin: bytes) -> Iterator[Mark]:
    for message in turn.messages:
        for part in message.parts:
            if isinstance(part, Call | Thought) and part.state and part.state.origin == origin:
                yield hash(part.state)


def _media_marks(turn: Turn, origin: bytes) -> Iterator[Mark]:
    fresh = _fresh(turn)
    for message in turn.messages:
        for part in () if message.parts is fresh else message.parts:
            for each in part.content if isinstance(part, Result) else (part,):
                if isinstance(each, Media):
                    yield _mark(each, origin)


def _mark(media: Media, origin: bytes) -> Mark:
    return hash((origin, media.url or media.file_id))

"""State that its own provider has refused. It is remembered, so that later turns do not pay for it again."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from gateway.core import rules
from gateway.core.envelope import State
from gateway.core.recent import Recent
from gateway.core.turn import Aside, Call, Message, Thought, Turn

_REMEMBERED = 100_000


class RefusedState:
    def __init__(self, *, drop_all: bool) -> None:
        self._drop_all = drop_all
        self._hashes: Recent[int, bool] = Recent(_REMEMBERED)

    def remember(self, turn: Turn, origin: bytes) -> bool:
        """Says whether the turn had any state to blame."""
        states = [state for state in _states(turn) if state.origin == origin]
        for state in states:
            self._hashes.put(hash(state), True)
        return bool(states)

    def removed_from(self, turn: Turn) -> Turn:
        if not (self._hashes and any(map(self._is_refused, _states(turn)))):
            return turn
        stripped = without_state(turn, None if self._drop_all else self._is_refused)
        return replace(stripped, asides=[*turn.asides, Aside(None, rules.REFUSED_STATE)])

    def _is_refused(self, state: State) -> bool:
        return bool(self._hashes.get(hash(state)))


def without_state(turn: Turn, which: Callable[[State], bool] | None = None) -> Turn:
    def stripped(message: Message) -> Message:
        parts = [
            replace(part, state=None)
            if isinstance(part, Call | Thought) and part.state and (which is None or which(part.state))
            else part
            for part in message.parts
        ]
        return Message(message.role, parts, message.path)

    return replace(turn, messages=[stripped(message) for message in turn.messages])


def _states(turn: Turn) -> Iterator[State]:
    for message in turn.messages:
        for part in message.parts:
            if isinstance(part, Call | Thought) and part.state:
                yield part.state

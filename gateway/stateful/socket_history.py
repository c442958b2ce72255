"""The unstored responses of one WebSocket, which its later turns may continue."""

from collections.abc import Sequence

from gateway.core.errors import GatewayError, invalid
from gateway.protocols.base import Json
from gateway.protocols.responses.wire import items as wire
from gateway.stateful.history import (
    History,
    HistoryItem,
    drop_items_before_compaction,
    history_size_in_bytes,
    output_as_history_items,
)
from gateway.stateful.storing import PendingResponse

MAX_RESPONSES = 16


class SocketHistory:
    """Keeps the latest responses, up to `limit` bytes in total. For an older one, the client resends its history."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._histories: dict[str, tuple[list[HistoryItem], int]] = {}

    def past(self, response_id: str | None) -> History | None:
        return History(self._histories[response_id][0]) if response_id in self._histories else None

    async def keep(self, pending: PendingResponse, response: Json) -> None:
        if response["status"] == "failed":
            return
        try:
            history = drop_items_before_compaction(
                [*pending.history.entries, *pending.inputs, *output_as_history_items(response)], self._limit
            )
        except GatewayError:
            return
        self._histories[pending.id] = history, history_size_in_bytes(history)
        while len(self._histories) > MAX_RESPONSES or sum(size for _, size in self._histories.values()) > self._limit:
            del self._histories[next(iter(self._histories))]

    def forget(self, response_id: str | None) -> None:
        self._histories.pop(response_id or "", None)


def reject_outputs_without_calls(past: History, inputs: Sequence[wire.Item]) -> None:
    """Refuse a tool output with no call. Open Responses requires this when a WebSocket turn continues a response."""
    items = (*(entry.item for entry in past.entries), *inputs)
    calls = {getattr(item, "call_id", None) for item in items if not isinstance(item, wire.Output)}
    for index, item in enumerate(inputs):
        if isinstance(item, wire.Output) and item.call_id is not None and item.call_id not in calls:
            raise invalid(
                f"input[{index}].call_id",
                "No call in the previous response has this id. Use the call_id of one of its calls.",
            )

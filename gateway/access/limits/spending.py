"""`Spending`: the tokens that keys with a budget have used, as far as this process knows."""

from collections import Counter

from gateway.access.limits.counters import SlotRequest
from gateway.store.access_rows import Interval


class Spending:
    def __init__(self) -> None:
        self.unwritten: Counter[tuple[str, Interval]] = Counter()  # By a key's id and a period.
        self._stored: dict[str, tuple[int, int]] = {}

    def tokens_spent(self, key_id: str, period: Interval) -> int:
        stored_since, stored = self._stored.get(key_id, (0, 0))
        return (stored if period[0] <= stored_since < period[1] else 0) + self.unwritten[key_id, period]

    def tokens_spent_in_reservation_period(self, slot_request: SlotRequest) -> int:
        reservation = slot_request.reservation
        return self.tokens_spent(slot_request.name, reservation.period) if reservation else 0

    def merge_stored(self, stored: dict[str, tuple[int, int]]) -> None:
        """Take totals read from the database. They only increase there, so an outdated result changes nothing."""
        for key_id, total in stored.items():
            self._stored[key_id] = max(total, self._stored.get(key_id, total))

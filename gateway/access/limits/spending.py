"""`Spending`: the tokens that keys with a budget have used, as far as this process knows."""

from collections import Counter

from gateway.store.access_rows import Interval


class Spending:
    def __init__(self) -> None:
        self.unwritten: Counter[tuple[str, Interval]] = Counter()  # By a key's id and a period.
        self._stored: dict[str, tuple[int, int]] = {}

    def of(self, key_id: str, period: Interval) -> int:
        stored_since, stored = self._stored.get(key_id, (0, 0))
        return (stored if period[0] <= stored_since < period[1] else 0) + self.unwritten[key_id, period]

    def learn(self, stored: dict[str, tuple[int, int]]) -> None:
        """What the database said. It only ever grows there, so an answer that comes late changes nothing."""
        for key_id, total in stored.items():
            self._stored[key_id] = max(total, self._stored.get(key_id, total))

"""`Spending`: the tokens that keys with a budget have used, as far as this process knows."""

from collections import Counter


class Spending:
    def __init__(self) -> None:
        self.unwritten: Counter[tuple[str, int]] = Counter()  # By a key's id and the start of a period.
        self._stored: dict[str, tuple[int, int]] = {}

    def of(self, key_id: str, since: int) -> int:
        stored_since, stored = self._stored.get(key_id, (0, 0))
        return (stored if stored_since == since else 0) + self.unwritten[key_id, since]

    def learn(self, stored: dict[str, tuple[int, int]]) -> None:
        """What the database said. It only ever grows there, so an answer that comes late changes nothing."""
        for key_id, total in stored.items():
            self._stored[key_id] = max(total, self._stored.get(key_id, total))

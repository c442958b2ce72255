"""Finds which parts of a request a provider refuses, when its error does not say. It does no I/O.

The first attempt leaves out every suspect. If that is accepted, the suspects go back in by halves, the newer half
first. A half that is accepted stays in, and one that is refused is halved again, down to a single suspect.
"""

MAX_ATTEMPTS = 16  # Attempts that put suspects back. After them, untested suspects are left out of this request only.


class RejectedPartSearch:
    def __init__(self, suspects: list[int]) -> None:
        """The request was refused with all of `suspects` in it. They are in order, oldest first."""
        self.faulty: set[int] = set()  # Proven only once an attempt without them is accepted.
        self._untested: list[list[int]] = []
        self._testing = suspects
        self._attempts = 0
        self._halve_tested_group_or_mark_faulty()
        self._testing = []

    def omitted(self) -> set[int]:
        """What the current attempt leaves out."""
        return self.faulty.union(*self._untested)

    def advance_after_refusal(self) -> bool:
        """Records that the current attempt was refused. Returns whether to make another attempt."""
        if not self._testing:
            return False  # No suspect was added, so the cause is something else.
        self._halve_tested_group_or_mark_faulty()
        self._start_next_group()
        return True

    def advance_after_acceptance(self) -> bool:
        """Records that the current attempt was accepted. Returns whether to make another attempt."""
        self._start_next_group()
        return bool(self._testing)

    def _halve_tested_group_or_mark_faulty(self) -> None:
        if half := len(self._testing) // 2:
            self._untested += (self._testing[:half], self._testing[half:])
        else:
            self.faulty.update(self._testing)

    def _start_next_group(self) -> None:
        self._attempts += 1
        self._testing = self._untested.pop() if self._untested and self._attempts <= MAX_ATTEMPTS else []

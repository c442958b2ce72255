"""Times on the command line: a date, a date and a time, or a span from now. With no zone, they are in UTC."""

import re
import time
from datetime import UTC, datetime

import click

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}


class TimeParam(click.ParamType[float]):
    """Gives seconds since 1970."""

    name = "when"

    def __init__(self, *, ahead: bool) -> None:
        self._sign = 1 if ahead else -1

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if (seconds := _seconds_in(value)) is not None:
            return time.time() + self._sign * seconds
        try:
            moment = datetime.fromisoformat(value.strip())
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).astimezone(UTC).timestamp()
        except (ValueError, OverflowError):
            self.fail("give a span such as 30m, 12h, 7d or 2w, or a date such as 2027-01-31 or 2027-01-31T18:00.")


class Span(click.ParamType[int]):
    """Gives a number of seconds."""

    name = "span"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> int:
        if (seconds := _seconds_in(value)) is None:
            self.fail("give a span such as 30m, 12h, 7d or 2w.")
        return seconds


def _seconds_in(text: str) -> int | None:
    span = re.fullmatch(r"([0-9]{1,5})([smhdw])", text.strip().lower())
    return int(span[1]) * _SECONDS[span[2]] if span else None


def as_text(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"

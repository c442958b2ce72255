"""Times on the command line: a date, a date and time, or a duration from now. The default time zone is UTC."""

import re
import time
from datetime import UTC, datetime

import click

_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}


class TimeParam(click.ParamType[float]):
    """Converts to a Unix timestamp."""

    name = "time"

    def __init__(self, *, in_future: bool) -> None:
        self._sign = 1 if in_future else -1

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if (seconds := _parse_duration(value)) is not None:
            return time.time() + self._sign * seconds
        try:
            parsed = datetime.fromisoformat(value.strip())
            return (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).astimezone(UTC).timestamp()
        except (ValueError, OverflowError):
            self.fail("give a duration such as 30m, 12h, 7d or 2w, or a date such as 2027-01-31 or 2027-01-31T18:00.")


class DurationParam(click.ParamType[int]):
    """Converts a duration such as `12h` to seconds."""

    name = "duration"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> int:
        if (seconds := _parse_duration(value)) is None:
            self.fail("give a duration such as 30m, 12h, 7d or 2w.")
        return seconds


def _parse_duration(text: str) -> int | None:
    match = re.fullmatch(r"([0-9]{1,5})([smhdw])", text.strip().lower())
    return int(match[1]) * _SECONDS_PER_UNIT[match[2]] if match else None


def format_time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"

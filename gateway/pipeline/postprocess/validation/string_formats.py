"""The values of `format` that a strict schema enforces. Each check accepts all that a usual parser accepts."""

from collections.abc import Callable
from datetime import date, datetime, time
from ipaddress import IPv4Address, IPv6Address
from uuid import UUID


def _check_email_format(text: str) -> None:
    if not all(text.rpartition("@")):
        raise ValueError


_PARSERS: dict[str, Callable[[str], object]] = {
    "date": date.fromisoformat,
    "date-time": lambda text: datetime.fromisoformat(text.upper()),
    "time": lambda text: time.fromisoformat(text.upper()),
    "email": _check_email_format,
    "ipv4": IPv4Address,
    "ipv6": IPv6Address,
    "uuid": UUID,
}


def has_format(text: str, name: str) -> bool:
    """True also for a format that is not checked."""
    try:
        _PARSERS.get(name, str)(text)
    except ValueError:
        return False
    return True

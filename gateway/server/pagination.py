"""What the endpoints of the stateful API have in common."""

from starlette.requests import Request

from gateway.core.errors import invalid
from gateway.stateful.crud import Page

_MAX_PAGE = 100


def page_of(request: Request) -> Page:
    order = request.query_params.get("order", "desc")
    if order not in ("asc", "desc"):
        raise invalid("order", "It must be asc or desc.")
    limit = number_in(request, "limit", 20, range(1, _MAX_PAGE + 1))
    return Page(request.query_params.get("after") or None, limit, newest_first=order == "desc")


def number_in(request: Request, name: str, default: int, allowed: range) -> int:
    try:
        number = int(request.query_params.get(name, default))
    except ValueError:
        number = allowed.stop
    if number not in allowed:
        raise invalid(name, f"It must be a whole number from {allowed[0]} to {allowed[-1]}.")
    return number

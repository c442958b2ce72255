"""Reads the query parameters of the endpoints that return a list."""

from starlette.requests import Request

from gateway.core.errors import invalid
from gateway.stateful.crud import Page

MAX_PAGE = 100


def read_page(request: Request, *, default_limit: int = 20, max_limit: int = MAX_PAGE) -> Page:
    order = request.query_params.get("order", "desc")
    if order not in ("asc", "desc"):
        raise invalid("order", "The value must be asc or desc.")
    limit = read_integer(request, "limit", default_limit, range(1, max_limit + 1))
    return Page(request.query_params.get("after") or None, limit, newest_first=order == "desc")


def read_integer(request: Request, name: str, default: int, allowed: range) -> int:
    try:
        number = int(request.query_params.get(name, default))
    except ValueError:
        number = allowed.stop
    if number not in allowed:
        raise invalid(name, f"The value must be a whole number from {allowed[0]} to {allowed[-1]}.")
    return number

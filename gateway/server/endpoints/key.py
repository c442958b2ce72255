"""`/key`: what the caller's own key may do, and what it has left."""

import time

from starlette.requests import Request
from starlette.routing import Route

from gateway.access.callers import KeyCaller
from gateway.access.limits.shared import SharedLimits
from gateway.core.context import OPERATOR
from gateway.protocols.base import Json
from gateway.server.json_response import JsonResponse
from gateway.server.services import context_of, services_of
from gateway.store.access_rows import ApiKey, KeyPolicy


async def describe_key(request: Request) -> JsonResponse:
    caller, limits = context_of(request).caller, services_of(request).access.shared_limits
    key = caller.key if isinstance(caller, KeyCaller) else None
    terms = key.terms if key else KeyPolicy()
    body = {
        "object": "key",
        "name": key.name if key else OPERATOR,
        "expires_at": key and key.expires_at,
        # An empty list would read as "nothing is allowed", so no restriction is null.
        **{name: getattr(terms, name) or None for name in ("aliases", "endpoints", "tools", "denied_tools")},
        "per_minute": key and _limit(terms.per_minute, limits.requests_in_last_minute(key.id)),
        "at_once": key and _limit(terms.at_once, limits.slots_in_use(key.id)),
        "budget": key and await _budget(key, limits),
    }
    return JsonResponse(body, headers={"cache-control": "no-store"})


def _limit(limit: int | None, used: int) -> Json | None:
    return None if limit is None else {"limit": limit, "used": used, "remaining": max(0, limit - used)}


async def _budget(key: ApiKey, limits: SharedLimits) -> Json | None:
    if (budget := key.terms.budget) is None:
        return None
    period = budget.period(time.time())
    tokens = _limit(budget.tokens, await limits.read_spent(key.id, period))
    return tokens and tokens | {"per": budget.per, "renews_at": period[1]}


ROUTES = [Route("/key", describe_key)]

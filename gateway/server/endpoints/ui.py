"""`/ui`: the status page. Anyone may fetch its static files, but only the operator may fetch its data."""

import re
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from importlib.resources import files
from typing import get_args

from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from gateway.access.load import account_queue_name
from gateway.access.usage.overview import MAX_ROWS, SPANS, overview
from gateway.config.built_in import default_api_mode
from gateway.core.errors import ConfigError, invalid
from gateway.core.ids import REQUEST_ID
from gateway.core.profile import ApiMode, ProviderKind
from gateway.core.selection import Selection
from gateway.diagnostics.capture.paths import capture_file
from gateway.diagnostics.explanation import explain
from gateway.diagnostics.failure_log import read_failure
from gateway.protocols.base import Json
from gateway.routing.pool import ModelPool
from gateway.routing.route import Route as ProviderRoute
from gateway.server.endpoints.models import visible_selections
from gateway.server.json_response import JsonResponse
from gateway.server.services import services_of
from gateway.store.access_rows import UsageFilter
from gateway.store.errors import StoreError
from gateway.transport.concurrency import ConcurrencyLimiter
from gateway.transport.guard import is_url_without_secrets

PAGE_FILES = {
    "/ui": ("index.html", "text/html"),
    "/ui/page.css": ("page.css", "text/css"),
    "/ui/page.js": ("page.js", "text/javascript"),
    "/ui/charts.js": ("charts.js", "text/javascript"),
    "/ui/elements.js": ("elements.js", "text/javascript"),
    "/ui/controls.js": ("controls.js", "text/javascript"),
    "/ui/routes.js": ("routes.js", "text/javascript"),
    "/ui/sections.js": ("sections.js", "text/javascript"),
    "/ui/icon.svg": ("icon.svg", "image/svg+xml"),
}
# Trusted Types are required and no policy is allowed, so the browser refuses to parse any string as HTML.
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "content-security-policy": _CONTENT_SECURITY_POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
}


async def static_file(request: Request) -> Response:
    name, media_type = PAGE_FILES[request.scope["route"].path]
    return Response(_read_page_file(name), media_type=media_type, headers=_HEADERS)


async def redirect_trailing_slash(request: Request) -> Response:
    return RedirectResponse("../ui")  # Relative, like all the page's links, so that a proxy may put it under a path.


async def status(request: Request) -> JsonResponse:
    access = services_of(request).access
    database, routes = services_of(request).database, services_of(request).pipeline.routes
    if (span := request.query_params.get("span", "day")) not in SPANS:
        raise invalid("span", f"Give one of {', '.join(SPANS)}.")
    request_filter, rows = _parse_request_filter(request.query_params), _parse_row_count(request.query_params)
    usage = database_error = None
    await access.usage.flush()
    try:
        if database.exists():
            usage = await database.read(overview, span, request_filter, rows)
    except StoreError as error:
        database_error = error.message
    selections, load = await visible_selections(request), access.shared_limits.total_load()
    body = {
        "revision": routes.revision,
        "draining": routes.draining,
        "routes": [_route_status(route, selections, load) for route in routes.all],
        "pools": [_pool_status(pool, load) for pool in routes.pools.values()],
        "logging": access.usage.enabled,
        "usage": usage,
        "database_error": database_error,
    }
    return JsonResponse(body, headers=_HEADERS)


async def failure(request: Request) -> JsonResponse:
    """What `gateway explain` prints. The page asks for it only when the operator clicks."""
    services = services_of(request)
    if not (request_id := REQUEST_ID.match(request.query_params.get("id", ""))):
        raise invalid("id", "Give a request's id. It starts with req_.")
    await services.failures.flush()
    record = await read_failure(services.database, request_id[0])
    missing = "No details are kept. The request had no valid key, was cancelled, or its details have expired."
    capture = capture_file(services.access.environment, request_id[0])
    return JsonResponse({"text": explain(record, capture) if record else missing}, headers=_HEADERS)


async def clients(request: Request) -> JsonResponse:
    """Config for each coding agent. The page sends `origin`, because behind a proxy only the browser knows the URL."""
    from gateway.coding_agents import AGENTS
    from gateway.coding_agents.base import KEY_VARIABLE, GatewayTarget
    from gateway.coding_agents.models import ServedModel, chat_models, choose_model

    access = services_of(request).access
    if not is_url_without_secrets(origin := request.query_params.get("origin", "")):
        raise invalid("origin", "Give the gateway's URL, such as https://gateway.example.com.")
    models = chat_models(map(ServedModel.from_selection, await visible_selections(request)))
    url, needs_key = f"{origin}/{default_api_mode(access.environment)}", not access.is_open()
    body: Json = {"url": url, "variable": KEY_VARIABLE if needs_key else None, "models": [], "configs": {}, "shell": {}}
    if models:
        try:
            model = choose_model(models, request.query_params.get("model"), access.environment)
        except ConfigError:
            model = models[0].id  # A reload may have removed the requested model. The page shows the one used.
        body |= {"model": model, "models": [each.id for each in models]}
        for name, agent in AGENTS.items():
            target = GatewayTarget(
                url=url, needs_key=needs_key, wire_api=agent.wire_apis[0], model=model, models=models
            )
            body["configs"][name] = agent.merge_config("", target)
            body["shell"][name] = agent.shell_export_lines(target)
    return JsonResponse(body, headers=_HEADERS)


def _parse_request_filter(query: QueryParams) -> UsageFilter:
    # PostgreSQL refuses a NUL in a query's text.
    texts = {name: query.get(name, "").replace("\0", "").strip() or None for name in ("key", "model", "code", "id")}
    return UsageFilter(
        key=texts["key"], model=texts["model"], code=texts["code"], id=texts["id"], failed="failed" in query
    )


def _parse_row_count(query: QueryParams) -> int:
    text = query.get("rows", "50")
    if not (re.fullmatch(r"[0-9]{1,9}", text) and 1 <= int(text) <= MAX_ROWS):
        raise invalid("rows", f"Give a number from 1 to {MAX_ROWS}.")
    return int(text)


def _route_status(route: ProviderRoute, selections: list[Selection], load: Counter[str]) -> Json:
    profile, aliases = (
        route.profile,
        [each.alias for each in selections if each.profile.id == route.profile.id and not each.pool],
    )
    return {
        "id": profile.id,
        "kind": profile.kind,
        "handler": route.handler.kind,
        "credential_error": route.handler.auth.missing_credential_message(),
        "in_flight": load[f"in flight {account_queue_name(route)}"],
        "queue": _queue_status(route.handler.queue, account_queue_name(route), load),
        "models": [_model_status(alias, route, load) for alias in aliases],
    }


def _model_status(alias: str, route: ProviderRoute, load: Counter[str]) -> Json:
    selection = route.select(alias, None)
    return {
        "alias": alias,
        "upstream": selection.model.upstream,
        "status": "deprecated" if selection.model.deprecated else selection.status,
        "window": selection.context_window,
        "capabilities": _capabilities_by_api(partial(route.select, alias), [route]),
        "queue": _queue_status(route.handler.model_queues.get(alias), f"model {alias}", load),
    }


def _pool_status(pool: ModelPool, load: Counter[str]) -> Json:
    return {
        "alias": pool.alias,
        "capabilities": _capabilities_by_api(pool.selection_for_listing, [member.route for member in pool.members]),
        "members": [
            {
                "alias": member.alias,
                "route": member.route.profile.id,
                "state": "resting" if load[f"resting {member.alias}"] else "up" if member.is_served() else "not_listed",
            }
            for member in pool.members
        ],
    }


def _capabilities_by_api(select: Callable[[ApiMode | None], Selection], routes: list[ProviderRoute]) -> list[Json]:
    """On GigaChat, the path's prefix chooses between two APIs that can do different things."""
    profiles = [route.profile for route in routes]
    if any(each.kind is ProviderKind.GIGACHAT and not each.gigachat.api_mode for each in profiles):
        return [{"api": mode, "features": dict(select(mode).capabilities)} for mode in get_args(ApiMode)]
    selection = select(None)
    return [{"api": selection.api_mode, "features": dict(selection.capabilities)}]


def _queue_status(queue: ConcurrencyLimiter | None, name: str, load: Counter[str]) -> Json | None:
    if queue is None:
        return None
    return {"slots": queue.slots, "running": load[f"running {name}"], "waiting": load[f"waiting {name}"]}


@cache
def _read_page_file(name: str) -> bytes:
    return (files("gateway.server") / "page" / name).read_bytes()


ROUTES = [
    *(Route(path, static_file) for path in PAGE_FILES),
    Route("/ui/", redirect_trailing_slash),
    Route("/ui/status", status),
    Route("/ui/failure", failure),
    Route("/ui/clients", clients),
]

"""One module for each group of paths. Each has its `ROUTES`, without the `/v1` or `/v2`."""

import importlib
import pkgutil

from starlette.routing import BaseRoute


def all_routes() -> list[BaseRoute]:
    # Routes are tried in order, so the busiest come first.
    names = sorted((module.name for module in pkgutil.iter_modules(__path__)), key=lambda name: name != "responses")
    return [route for name in names for route in importlib.import_module(f"{__name__}.{name}").ROUTES]

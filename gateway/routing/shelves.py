"""Which route keeps the files of `/files`."""

from gateway.core.context import Context
from gateway.handlers.native_gigachat import NativeGigaChat
from gateway.handlers.native_gigachat.shelf import Shelf
from gateway.routing.routes import Routes


def first_shelf(routes: Routes, context: Context) -> tuple[Shelf, bool] | None:
    """The caller's files at the first GigaChat route, and whether that is the route that the request selected."""
    for route in routes.all:
        if isinstance(route.handler, NativeGigaChat):
            is_selected = context.selection is not None and context.selection.profile.id == route.profile.id
            return Shelf(f"{route.profile.base_url}/files", route.handler.call, context.owner), is_selected
    return None

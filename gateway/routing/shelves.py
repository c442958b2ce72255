"""Which route keeps the files of `/files`."""

from gateway.core.context import Context
from gateway.core.errors import Code, GatewayError
from gateway.handlers.native_gigachat import NativeGigaChat
from gateway.handlers.native_gigachat.files import Shelf
from gateway.routing.table import Routes


def first_shelf(routes: Routes, context: Context) -> tuple[Shelf, bool] | None:
    """The caller's files at the first GigaChat route, and whether that is the route that the request selected."""
    for route in routes.all:
        if isinstance(route.handler, NativeGigaChat):
            if context.grant and not any(map(context.grant.sees, route.aliases())):
                raise GatewayError(
                    Code.PERMISSION_DENIED, "Files are kept on a route that is outside this key's aliases."
                )
            is_selected = context.selection is not None and context.selection.profile.id == route.profile.id
            return Shelf(f"{route.profile.base_url}/files", route.handler.call, context.owner), is_selected
    return None

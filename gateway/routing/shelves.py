"""Which route keeps the files of `/files`."""

from gateway.core.context import RequestContext
from gateway.core.errors import ErrorCode, GatewayError
from gateway.handlers.native_gigachat import NativeGigaChat
from gateway.handlers.native_gigachat.files import FileStore
from gateway.routing.table import RouteTable


def first_shelf(routes: RouteTable, context: RequestContext) -> tuple[FileStore, bool] | None:
    """The caller's files at the first GigaChat route, and whether that is the route that the request selected."""
    for route in routes.all:
        if isinstance(route.handler, NativeGigaChat):
            if context.caller and not any(map(context.caller.can_use_model, route.aliases())):
                raise GatewayError(
                    ErrorCode.PERMISSION_DENIED, "Files are kept on a route that is outside this key's aliases."
                )
            is_selected = context.selection is not None and context.selection.profile.id == route.profile.id
            return FileStore(f"{route.profile.base_url}/files", route.handler.call, context.owner), is_selected
    return None

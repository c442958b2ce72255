"""Files and containers in the operator's account at a provider. A created key may not refer to them."""

from collections.abc import Iterator

from gateway.core.errors import ErrorCode, GatewayError
from gateway.core.turn import HostedTool, Media, Turn
from gateway.core.turn_parts import all_parts
from gateway.providers.normalize.media import is_gateway_file_id


def refuse_account_files(turn: Turn) -> None:
    for path in _find_account_file_paths(turn):
        message = f"{path}: Only the operator may use a file or container id of the provider. Use /files or a data URL."
        raise GatewayError(ErrorCode.PERMISSION_DENIED, message, path)


def _find_account_file_paths(turn: Turn) -> Iterator[str]:
    for tool in turn.tools:
        match tool:
            case HostedTool(options={"container": str() | {"file_ids": [_, *_]}}) if (
                tool.options["container"] != "auto"
            ):
                yield f"{tool.path}.container"
            case HostedTool(options={"input_image_mask": {"file_id": str()}}):
                yield f"{tool.path}.input_image_mask"
    for part in all_parts(turn):
        # The owner of a file of `/files` is checked when it is looked up.
        if isinstance(part, Media) and part.file_id and not is_gateway_file_id(part.file_id):
            yield part.path

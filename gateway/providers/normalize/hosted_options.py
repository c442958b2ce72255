"""Options of hosted tools. An option that the provider lacks is refused, unless it is known to be harmless."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from gateway.core.errors import GatewayError, unsupported
from gateway.core.turn import HostedTool, Turn


class HostedRules(Struct, frozen=True):
    """What a provider's API takes. The capabilities of the selection say which of these tools the model has."""

    options: Mapping[str, tuple[str, ...]] = {}  # By tool, the options that the encoder sends.
    capped: tuple[str, ...] = ()  # The tools whose calls `max_tool_calls` can limit.


# Values that ask for what every provider does anyway.
_DEFAULTS = {
    "external_web_access": True,
    "search_context_size": "medium",
    "search_content_types": ["text"],
    "user_location": {"type": "approximate"},
    "container": {"type": "auto"},
    "allowed_callers": ["direct"],
    "partial_images": 0,
}
# These change only style, speed or cost. The last three apply only to an `output_format` that is checked itself.
_IGNORABLE = frozenset(
    {"search_context_size", "image_settings", "quality", "complexity", "input_fidelity", "output_compression"}
    | {"partial_images", "model", "frame_count", "frame_duration_ms", "svg"}
)
_IGNORABLE_VALUES = {
    "action": ("generate",),
    "background": ("opaque",),
    "moderation": ("low",),  # The provider's own moderation stays on.
    "output_format": ("png", "jpeg", "webp"),
    "size": ("1024x1024",),
}
_IGNORABLE_FIELDS = {"container": ("type", "memory_limit"), "filters": (), "input_image_mask": ()}
_REQUIRED_MEMBER = {"search_content_types": "text", "allowed_callers": "direct"}


def options_not_sent(tool: HostedTool, hosted_rules: HostedRules) -> dict[str, Any]:
    """The options that have a non-default value, and that the provider does not accept."""
    sent, options = hosted_rules.options[tool.name], {}
    for name, given in tool.options.items():
        value = given
        if isinstance(given, dict):
            value = {key: inner for key, inner in given.items() if inner not in (None, [])}
        if name not in sent and value not in (None, "auto", {}, _DEFAULTS.get(name)):
            options[name] = value
    return options


def first_non_ignorable_option(options: Mapping[str, Any]) -> str | None:
    """The path, within the tool, of the first option that may not be ignored."""
    for name, value in options.items():
        if name in _IGNORABLE_FIELDS and isinstance(value, dict):
            if field := next((key for key in value if key not in _IGNORABLE_FIELDS[name]), None):
                return f"{name}.{field}"
        elif name in _REQUIRED_MEMBER and isinstance(value, list):
            if _REQUIRED_MEMBER[name] not in value:
                return name
        elif not (name in _IGNORABLE or name == "user_location" or value in _IGNORABLE_VALUES.get(name, ())):
            return name
    return None


def user_location_prompt(location: Mapping[str, Any]) -> str:
    """For the system text, where the search takes no location. Without it, "near me" would mean another place."""
    fields = {key: value for key, value in sorted(location.items()) if key != "type"}
    return f"The user's approximate location, for web searches: {msgspec.json.encode(fields).decode()}"


def unsupported_option_error(path: str) -> GatewayError:
    return unsupported(path, "This route cannot apply this option of the tool. Remove it, or choose another model.")


def unsupported_max_tool_calls_error(turn: Turn) -> GatewayError:
    message = "This route cannot limit the calls of these hosted tools. Remove the limit, or choose another model."
    return unsupported(turn.path_of("max_tool_calls"), message)

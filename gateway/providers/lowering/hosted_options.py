"""The options of a hosted tool that an encoder does not see to."""

from collections.abc import Container

from gateway.core import rules
from gateway.core.turn import HostedTool
from gateway.providers.draft import Draft

# Values that ask for what every provider does anyway.
_USUAL = {
    "external_web_access": True,
    "search_context_size": "medium",
    "search_content_types": ["text"],
    "user_location": {"type": "approximate"},
    "container": {"type": "auto"},
    "allowed_callers": ["direct"],
    "partial_images": 0,
}


def note_ignored(tool: HostedTool, draft: Draft, run: Container[str] = ()) -> None:
    for name, given in tool.options.items():
        value = {key: inner for key, inner in given.items() if inner} if isinstance(given, dict) else given
        if name not in run and value not in (None, "auto", {}, _USUAL.get(name)):
            draft.apply(rules.TOOL_OPTION, f"{tool.path}.{name}")

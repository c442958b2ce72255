"""Finds the tool that a model meant, if it only spelled the name differently. Similar names never match."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property

from gateway.core.turn import HostedTool, Tool
from gateway.providers.normalize.names import Key, tool_key

# Chat templates show tools inside these namespaces, and models copy them into the name.
_TEMPLATE_PREFIX = re.compile(r"\A\s*(?:functions?|tools?|default_api)(?:[.:/]+|__)|\Afunctions_", re.IGNORECASE)
_CHANNEL_MARK = "<|"  # Harmony's `<|channel|>commentary`.
_SEPARATORS = re.compile(r"[\s_.:/-]+")


class ToolSpellingMatcher:
    def __init__(self, tools_by_name: Mapping[str, Tool], declared: Iterable[Tool | HostedTool]) -> None:
        self._tools_by_name = tools_by_name
        self._declared = declared

    def find(self, name: str) -> Tool | None:
        """The one offered tool whose name differs only in case, prefix, separators or a channel mark."""
        name = name.partition(_CHANNEL_MARK)[0]
        fitting: dict[Key, Tool | None] = {}
        for spelling in (name, _TEMPLATE_PREFIX.sub("", name)):
            fitting |= self._tools_by_simplified_name.get(_strip_case_and_separators(spelling), {})
        return next(iter(fitting.values())) if len(fitting) == 1 else None

    @cached_property
    def _tools_by_simplified_name(self) -> dict[str, dict[Key, Tool | None]]:
        """None is a deferred tool that is not loaded. The model may mean it, so it makes a name ambiguous."""
        found: defaultdict[str, dict[Key, Tool | None]] = defaultdict(dict)
        deferred = [(tool.name, tool, None) for tool in self._declared if isinstance(tool, Tool) and tool.deferred]
        # A tool with no path is only named in the history.
        offered = [(name, tool, tool) for name, tool in self._tools_by_name.items() if tool.path]
        for sent_name, tool, result in (*deferred, *offered):
            for spelling in (sent_name, f"{tool.namespace or ''}{tool.name}", tool.name, tool.name.rpartition("__")[2]):
                found[_strip_case_and_separators(spelling)][tool_key(tool.namespace, tool.name, tool.kind)] = result
        found.pop("", None)
        return found


def _strip_case_and_separators(name: str) -> str:
    return _SEPARATORS.sub("", name).lower()

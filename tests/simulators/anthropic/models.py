"""What each model takes, worked out from its name. A restriction is assumed to carry over to later models."""

import re
from dataclasses import dataclass

LEVELS = ("low", "medium", "high", "xhigh", "max")


@dataclass(frozen=True)
class Model:
    line: str
    version: tuple

    @classmethod
    def named(cls, name):
        line = re.search(r"opus|sonnet|haiku|fable|mythos", name)
        version = re.search(r"-(\d{1,2})(?:[-.](\d{1,2}))?(?!\d)", name)
        return cls(line[0] if line else "opus", (int(version[1]), int(version[2] or 0)) if version else (99, 0))

    @property
    def thinking_types(self):
        match self.line, self.version:
            case "fable" | "mythos", _:
                return ("adaptive",)
            case _, version if version <= (4, 5):
                return ("enabled", "disabled")
            case _, (4, 6):
                return ("adaptive", "enabled", "disabled")
            case line, version if version < (5, 5) or (line, version) == ("haiku", (5, 5)):
                return ("adaptive", "disabled")
            case "sonnet", (5, 5):
                return ("adaptive", "between_tools")
        return ("adaptive",)

    @property
    def default_thinking(self):
        return "adaptive" if self.version >= (5, 0) else "disabled"

    @property
    def default_display(self):
        return "omitted" if self.version >= (4, 7) else "summarized"

    @property
    def efforts(self):
        if self.version <= (4, 5):
            return LEVELS[:3] if (self.line, self.version) == ("opus", (4, 5)) else ()
        return tuple(level for level in LEVELS if level != "xhigh" or self.version >= (4, 7))

    @property
    def caps_effort_without_thinking(self):
        return self.version >= (5, 5) or (self.line == "opus" and self.version >= (5, 0))

    @property
    def max_tokens(self):
        return 128_000 if self.version >= (4, 6) else 64_000

    @property
    def takes_sampling(self):
        return self.version <= (4, 6)

    @property
    def takes_forced_tool(self):
        return "disabled" in self.thinking_types

    @property
    def takes_prefill(self):
        return self.version <= (4, 5)

    @property
    def takes_system_messages(self):
        return self.line in ("opus", "fable", "mythos") and self.version >= (4, 8)

    @property
    def binds_thinking(self):
        return self.version >= {"fable": (5, 1), "mythos": (5, 1), "opus": (5, 5)}.get(self.line, (5, 6))

    def capabilities(self):
        def flags(names, among):
            return {name: {"supported": name in among} for name in names}

        always = ("batch", "citations", "code_execution", "context_management", "image_input", "pdf_input")
        always += ("structured_outputs",)
        hosted = ("web_search", "code_execution")
        types = flags(("adaptive", "between_tools", "disabled", "enabled"), self.thinking_types)
        return {
            **flags((*always, "async_tools"), always),
            "server_tools": {"supported": True, **flags(hosted, hosted)},
            "effort": {"supported": bool(self.efforts), **flags(LEVELS, self.efforts)},
            "thinking": {"supported": True, "types": types},
        }

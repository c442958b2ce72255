"""`RequestContext`: what is known of one request, gathered on its way and logged at its end. It holds no content."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from gateway.core.caller import CallerPolicy
from gateway.core.cancel_scope import CancelScope
from gateway.core.delta import FinishReason, Usage
from gateway.core.errors import GatewayError
from gateway.core.ids import new_id
from gateway.core.profile import ApiMode
from gateway.core.rules import Rule
from gateway.core.selection import Selection

OPERATOR = "operator"


@dataclass(slots=True)
class RequestContext:
    api_mode: ApiMode | None = None  # The path's prefix.
    owner: str = OPERATOR  # Whose stored objects it may see.
    key: str | None = None  # The name of the caller's key.
    caller: CallerPolicy | None = None  # What the caller may do.
    traceparent: str | None = None  # The caller's trace, in the headers of W3C Trace Context.
    tracestate: str | None = None
    id: str = field(default_factory=lambda: new_id("req"))
    started: float = field(default_factory=time.monotonic)
    cancel_scope: CancelScope = field(
        default_factory=CancelScope
    )  # Pulled when the gateway cannot wait for it any longer.
    model: str = "other"  # The upstream model, if the operator or the provider named it, and not the caller alone.
    rules: tuple[Rule, ...] = ()
    omitted: frozenset[str] = frozenset()  # As in the `Plan`.
    queue_seconds: float = 0.0
    first_token: float | None = None
    tool_calls: list[str] = field(default_factory=list)
    usage: Usage | None = None
    finish: FinishReason | None = None
    error: GatewayError | None = None
    # These four are known at the end, where `gateway.telemetry.record` sets them and then runs `on_end`, once.
    method: str = ""
    route: str = ""  # The pattern that matched, since a path is the caller's text.
    status: int = 0
    duration: float | None = None
    on_end: list[Callable[["RequestContext"], None]] = field(default_factory=list)
    _selection: Selection | None = None

    @property
    def selection(self) -> Selection | None:
        return self._selection

    def select(self, selection: Selection) -> Selection:
        if self._selection is not None:
            raise RuntimeError("a request has one selection")
        self._selection = selection
        return selection

    def elapsed(self) -> float:
        return time.monotonic() - self.started

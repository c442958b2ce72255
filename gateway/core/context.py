"""`RequestContext`: what is known about one request. It is logged when the request ends, without any content."""

import asyncio
import time
from collections.abc import Callable, Collection
from typing import TypeVar

from msgspec import Struct, field

from gateway.core.attempts import Attempts
from gateway.core.caller import UNIDENTIFIED, CallerPolicy
from gateway.core.cancel_scope import CancelScope
from gateway.core.delta import FinishReason, Usage
from gateway.core.errors import GatewayError
from gateway.core.ids import new_id
from gateway.core.plan import Plan
from gateway.core.profile import ApiMode
from gateway.core.rules import Rule
from gateway.core.selection import Selection

OPERATOR = "operator"

T = TypeVar("T")

_LARGE_BODY = 2**20
_VERY_LARGE_BODY = 32 * 2**20
_LOOP_TURNS = 10  # Enough to accept a connection, and to read and answer a short request.


class RequestContext(Struct):
    api_mode: ApiMode | None = None  # Chosen by the path's prefix.
    owner: str = OPERATOR  # Whose stored objects the request may see.
    key: str | None = None  # The name of the caller's key.
    caller: CallerPolicy = UNIDENTIFIED
    traceparent: str | None = None  # The caller's W3C Trace Context headers.
    tracestate: str | None = None
    id: str = field(default_factory=lambda: new_id("req"))
    started: float = field(default_factory=time.monotonic)
    cancel_scope: CancelScope = field(default_factory=CancelScope)  # Cancelled by a shutdown, or by a revoked key.
    # The upstream model, for metrics. It is set only if the operator or the provider knows the name.
    model: str = "other"
    attempts: Attempts = field(default_factory=Attempts)
    rules: tuple[Rule, ...] = ()
    omitted: frozenset[str] = frozenset()  # See `Plan.omitted`.
    body_size: int = 0
    queue_seconds: float = 0.0
    first_token: float | None = None
    tool_calls: list[str] = []
    usage: Usage | None = None  # The sum over all of the request's calls to the model.
    finish: FinishReason | None = None
    error: GatewayError | None = None
    plan: Plan | None = None  # The last one, to explain a failure. Cleared when the request ends.
    keep_failure: Callable[["RequestContext"], None] | None = None  # Called at the end, if there is an error.
    # A pool sets this. It gets each final error of a call to the provider, and returns the error for the client.
    on_provider_error: Callable[[GatewayError], GatewayError] | None = None
    # `finish_request` sets the next four fields, and then runs `on_end` once.
    method: str = ""
    route: str = ""  # The path pattern that matched. The path itself is the caller's text, and is not logged.
    status: int = 0
    duration: float | None = None
    on_end: list[Callable[["RequestContext"], None]] = []
    _selection: Selection | None = None

    @property
    def selection(self) -> Selection | None:
        return self._selection

    def set_selection(self, selection: Selection) -> Selection:
        if self._selection is not None:
            raise RuntimeError("a request has one selection")
        self._selection = selection
        return selection

    def add_rules(self, rules: Collection[Rule]) -> None:
        """A request may call the model several times, and reports the rules of all its calls."""
        if rules:
            self.rules = tuple({rule.id: rule for rule in (*self.rules, *rules)}.values())

    @property
    def client_id(self) -> str:
        """The id that the client got in `x-request-id`. That of a job or of a shared call has a suffix too."""
        return self.id.partition("-")[0]

    @property
    def explain_hint(self) -> str:
        who = "give this id to the gateway's operator, who can run" if self.key else "run"
        return f" To see what the provider said, {who}: gateway explain {self.client_id}"

    def apply_provider_error_hook(self, error: GatewayError) -> GatewayError:
        return self.on_provider_error(error) if self.on_provider_error else error

    def with_explain_hint(self, error: GatewayError) -> GatewayError:
        """A client never gets the provider's own text, so its error says how the operator can read it."""
        if not (self.keep_failure and error.provider_body) or "gateway explain req_" in error.message:
            return error
        return error.with_message(error.message + self.explain_hint)

    async def yield_if_large(self) -> None:
        """Lets other requests run between two steps of a large one, because each step blocks the event loop."""
        if self.body_size > _LARGE_BODY:
            for _ in range(_LOOP_TURNS):
                await asyncio.sleep(0)

    async def run_on_thread_if_large(self, step: Callable[..., T], *arguments: object) -> T:
        """For a very large body, `step` runs on a thread, which gives other requests a share of the time."""
        if self.body_size <= _VERY_LARGE_BODY:
            return step(*arguments)
        return await asyncio.to_thread(step, *arguments)

    def elapsed(self) -> float:
        return time.monotonic() - self.started

"""Who is calling: the operator, or the user of a created key. Each is a `CallerPolicy` for the pipeline."""

import math
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial

from gateway.access.account_files import refuse_account_files
from gateway.access.keys import KeyCache
from gateway.access.limits.counters import GRANTED, NO_BUDGET, Reservation, SlotDecision, SlotRequest
from gateway.access.limits.shared import SharedLimits
from gateway.access.limits.token_meter import TokenMeter, estimate_tokens
from gateway.access.scopes import Scopes
from gateway.access.usage.log import UsageLog
from gateway.core.caller import CallerPolicy
from gateway.core.context import RequestContext
from gateway.core.embeddings import EmbeddingRequest
from gateway.core.errors import ErrorCode, GatewayError
from gateway.core.plan import Plan
from gateway.core.turn import Turn
from gateway.store.access_rows import ApiKey, Interval

# A client may send its next request before the process that served the last one has synced the released slot.
_SLOT_WAIT_SECONDS = 0.5
# Codex and OpenCode would sleep for the whole real delay, and Codex would not show the reason.
MAX_BUDGET_RETRY_AFTER = 10


class BaseCaller(CallerPolicy):
    """The operator, who may do everything. Subclasses add restrictions."""

    name: str | None = None
    is_replaced = False  # A reload has set another operator's key. This caller's WebSocket may still be open.

    def __init__(self, usage: UsageLog) -> None:
        self._usage = usage

    def attach_to_request(self, context: RequestContext) -> None:
        context.caller = self
        self._usage.track(context)

    def check_still_active(self) -> None:
        """Raises if this caller may no longer call."""
        if self.is_replaced:
            raise inactive_key_error("replaced")

    def check_scope(self, scope: str) -> None:
        """Raises if this caller may not use the endpoints of this scope."""

    def check_model(self, alias: str) -> None:
        self.check_still_active()

    async def admit_request(
        self, turn: Turn | None, context: RequestContext, embedding: EmbeddingRequest | None = None
    ) -> None:
        if turn:
            self._usage.record_tool_results(turn, context)

    def add_reply_hooks(self, plan: Plan, context: RequestContext) -> Plan:
        return self._usage.add_reply_hooks(plan, context)


class AnonymousCaller(BaseCaller):
    """The operator of a gateway that has no key. Its WebSocket may still be open when the first key is created."""

    def __init__(self, usage: UsageLog, key_cache: KeyCache) -> None:
        super().__init__(usage)
        self._key_cache = key_cache

    def check_still_active(self) -> None:
        if self._key_cache.has_keys or self.is_replaced:
            raise wrong_key_error()


class KeyCaller(BaseCaller):
    """A caller with the secret of a created key. The key's scopes and limits apply."""

    def __init__(self, key: ApiKey, digest: str, usage: UsageLog, shared_limits: SharedLimits) -> None:
        super().__init__(usage)
        self.key = key
        self.name = key.name
        self._digest = digest
        self._scopes = Scopes(key.terms)
        self._shared_limits = shared_limits
        self._meters: dict[str, TokenMeter] = {}  # For each running request, by its id.
        self._period = (0, 0)

    def update(self, key: ApiKey) -> None:
        if key.terms != self.key.terms:
            self._scopes, self._period = Scopes(key.terms), (0, 0)
        self.key = key

    def interruption(self) -> GatewayError | None:
        """The error that stops this caller's running requests, if any. After an expiry they may finish."""
        if self.key.revoked_at is not None:
            return inactive_key_error("revoked")
        return None if self._digest in self.key.digests else inactive_key_error("replaced")

    def attach_to_request(self, context: RequestContext) -> None:
        context.owner, context.key = self.key.id, self.key.name
        super().attach_to_request(context)

    def check_still_active(self) -> None:
        now = time.time()
        if (state := self.key.state(now)) != "active":
            raise inactive_key_error(state)
        if not self.key.accepts(self._digest, now):
            raise inactive_key_error("replaced")

    def check_scope(self, scope: str) -> None:
        self._scopes.check_endpoint(scope)

    def scopes(self) -> dict[str, Sequence[str]]:
        return {name: getattr(self.key.terms, name) for name in ("aliases", "tools", "denied_tools")}

    def can_use_model(self, alias: str) -> bool:
        return self._scopes.allows_alias(alias)

    def check_model(self, alias: str) -> None:
        self.check_still_active()
        self._scopes.check_alias(alias)

    def check_tools_and_files(self, turn: Turn) -> None:
        self._scopes.check_tools(turn)
        refuse_account_files(turn)

    def reject_if_over_limit(self) -> None:
        self._raise_if_budget_spent()
        policy = self.key.terms
        slot = SlotRequest(name=self.key.id, since=0, at_once=policy.at_once, per_minute=policy.per_minute)
        if (decision := self._shared_limits.preview(slot)) is not GRANTED:
            raise self._rate_limit_error(decision)

    async def admit_request(
        self, turn: Turn | None, context: RequestContext, embedding: EmbeddingRequest | None = None
    ) -> None:
        if turn:
            self.check_tools_and_files(turn)
        policy = self.key.terms
        if (policy.per_minute or policy.at_once or policy.budget) and context.id not in self._meters:
            reservation = None
            if turn and policy.budget:
                self._raise_if_budget_spent()
                reservation = Reservation(
                    estimate_tokens(turn, embedding), policy.budget.tokens, self._current_budget_period()
                )
            await self._acquire_slot(context, reservation)
        if meter := self._meters.get(context.id):
            meter.turn = turn
        await super().admit_request(turn, context)

    def add_reply_hooks(self, plan: Plan, context: RequestContext) -> Plan:
        if self.key.terms.budget and (meter := self._meters.get(context.id)):
            plan = meter.watch(plan)
        return super().add_reply_hooks(self._scopes.with_tool_call_check(plan), context)

    def record_embedded_inputs(self, request: EmbeddingRequest, context: RequestContext) -> None:
        if meter := self._meters.get(context.id):
            meter.embedded = request

    async def _acquire_slot(self, context: RequestContext, reservation: Reservation | None) -> None:
        policy = self.key.terms
        slot_request = SlotRequest(
            name=self.key.id,
            since=time.monotonic(),
            at_once=policy.at_once,
            per_minute=policy.per_minute,
            reservation=reservation,
        )
        with context.cancel_scope:
            decision = await self._shared_limits.acquire(slot_request, _SLOT_WAIT_SECONDS)
            if decision is GRANTED:
                self._meters[context.id] = TokenMeter()
                context.on_end.append(partial(self._release_slot_and_charge, slot_request))
        if decision is NO_BUDGET:
            self._raise_if_budget_spent()  # `acquire` has also loaded what the other processes spent.
        if decision is not GRANTED:
            raise self._rate_limit_error(decision)

    def _release_slot_and_charge(self, slot_request: SlotRequest, context: RequestContext) -> None:
        meter = self._meters.pop(context.id)
        self._shared_limits.release(slot_request)
        if self.key.terms.budget and (tokens := meter.tokens(context.usage)):
            self._shared_limits.spend(self.key.id, self._current_budget_period(), min(tokens, 2**40))

    def _raise_if_budget_spent(self) -> None:
        if (budget := self.key.terms.budget) is None:
            return
        period = self._current_budget_period()
        if self._shared_limits.spending.tokens_spent(self.key.id, period) >= budget.tokens:
            end = period[1]
            message = (
                f"This key has spent its budget of {budget.tokens:,} tokens for the {budget.per}. "
                f"The budget is renewed at {datetime.fromtimestamp(end, UTC):%Y-%m-%d %H:%M} UTC."
            )
            delay = min(end - time.time(), MAX_BUDGET_RETRY_AFTER)
            raise GatewayError(ErrorCode.RATE_LIMIT_EXCEEDED, message, retry_after=delay)

    def _current_budget_period(self) -> Interval:
        now, budget = time.time(), self.key.terms.budget
        if budget and not self._period[0] <= now < self._period[1]:
            self._period = budget.period(now)
        return self._period

    def _rate_limit_error(self, decision: SlotDecision) -> GatewayError:
        policy, delay = self.key.terms, math.ceil(decision.wait) or 2
        limit = (
            f"{policy.at_once} request(s) at once"
            if decision.kind == "full"
            else f"{policy.per_minute} request(s) a minute"
        )
        cause = f"This key is at its limit of {limit}"
        if decision is NO_BUDGET:
            cause = "The rest of this key's budget is reserved for its running requests"
        return GatewayError(ErrorCode.RATE_LIMIT_EXCEEDED, f"{cause}. Please try again in {delay}s.", retry_after=delay)


def wrong_key_error() -> GatewayError:
    message = "The key is missing or wrong. Send GATEWAY_API_KEY, or one from `gateway keys create`, as a bearer token."
    return GatewayError(ErrorCode.INVALID_API_KEY, message)


def inactive_key_error(state: str) -> GatewayError:
    what = "has expired" if state == "expired" else f"was {state}"
    return GatewayError(ErrorCode.INVALID_API_KEY, f"This key {what}. Ask the gateway's operator for a new one.")

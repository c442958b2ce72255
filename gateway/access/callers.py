"""Who is calling: the operator, or the holder of a key. Each is the `Grant` that the pipeline asks."""

import math
import time
from datetime import UTC, datetime
from functools import partial

from gateway.access.account_files import refuse_account_files
from gateway.access.keys import Keyring
from gateway.access.limits.counters import GRANTED, Verdict, Wish
from gateway.access.limits.shared import Peers
from gateway.access.limits.token_meter import TokenMeter
from gateway.access.scopes import Scopes
from gateway.access.usage.log import UsageLog
from gateway.core.context import Context
from gateway.core.embeddings import Embed
from gateway.core.errors import Code, GatewayError
from gateway.core.plan import Plan
from gateway.core.turn import Turn
from gateway.store.access_rows import Interval, Key

# A client may send its next request before the process that served the last one has told the others.
_HANDOVER = 0.5
# Codex and OpenCode would sleep for all of a true delay, and Codex would not say why.
_LONGEST_BUDGET_DELAY = 10


class Caller:
    """As it stands it is the operator, who may do everything."""

    name: str | None = None

    def __init__(self, usage: UsageLog) -> None:
        self._usage = usage

    def cover(self, context: Context) -> None:
        context.grant = self
        self._usage.follow(context)

    def check(self) -> None:
        """Raises if this caller may no longer call."""

    def check_path(self, path: str) -> None:
        return None

    def sees(self, alias: str) -> bool:
        return True

    def permit(self, alias: str) -> None:
        self.check()

    def check_turn(self, turn: Turn) -> None:
        return None

    async def admit(self, turn: Turn | None, context: Context) -> None:
        if turn:
            self._usage.note_results(turn, context)

    def watched(self, plan: Plan, context: Context) -> Plan:
        return self._usage.watched(plan, context)

    def note_embedded(self, wanted: Embed, context: Context) -> None:
        return None


class Keyless(Caller):
    """The operator of a gateway that has no key. Its WebSocket may outlive the making of the first."""

    def __init__(self, usage: UsageLog, keyring: Keyring) -> None:
        super().__init__(usage)
        self._keyring = keyring

    def check(self) -> None:
        if self._keyring.guards:
            raise wrong_key()


class Holder(Caller):
    """One who has a secret of a created key, and may do what the key's terms allow."""

    def __init__(self, key: Key, digest: str, usage: UsageLog, peers: Peers) -> None:
        super().__init__(usage)
        self.key = key
        self.name = key.name
        self._digest = digest
        self._scopes = Scopes(key.terms)
        self._peers = peers
        self._admitted: dict[str, TokenMeter] = {}  # By the id of a request under way.
        self._period = (0, 0)

    def update(self, key: Key) -> None:
        if key.terms != self.key.terms:
            self._scopes, self._period = Scopes(key.terms), (0, 0)
        self.key = key

    def interruption(self) -> GatewayError | None:
        """The error that ends this holder's requests under way, if any. An expiry lets them finish."""
        if self.key.revoked_at is not None:
            return ended_key("revoked")
        return None if self._digest in self.key.digests else ended_key("replaced")

    def cover(self, context: Context) -> None:
        context.owner, context.key = self.key.id, self.key.name
        super().cover(context)

    def check(self) -> None:
        now = time.time()
        if (state := self.key.state(now)) != "active":
            raise ended_key(state)
        if not self.key.accepts(self._digest, now):
            raise ended_key("replaced")

    def check_path(self, path: str) -> None:
        self._scopes.check_path(path)

    def sees(self, alias: str) -> bool:
        return self._scopes.has_alias(alias)

    def permit(self, alias: str) -> None:
        self.check()
        self._scopes.check_alias(alias)

    def check_turn(self, turn: Turn) -> None:
        self._scopes.check_tools(turn)
        refuse_account_files(turn)

    async def admit(self, turn: Turn | None, context: Context) -> None:
        if turn:
            self.check_turn(turn)
        terms = self.key.terms
        if (terms.per_minute or terms.at_once or terms.budget) and context.id not in self._admitted:
            await self._count(context, spends=turn is not None)
        if meter := self._admitted.get(context.id):
            meter.turn = turn
        await super().admit(turn, context)

    def watched(self, plan: Plan, context: Context) -> Plan:
        if self.key.terms.budget and (meter := self._admitted.get(context.id)):
            plan = meter.watch(plan)
        return super().watched(self._scopes.with_call_check(plan), context)

    def note_embedded(self, wanted: Embed, context: Context) -> None:
        if meter := self._admitted.get(context.id):
            meter.embedded = wanted

    async def _count(self, context: Context, *, spends: bool) -> None:
        terms = self.key.terms
        if spends:
            self._check_budget()
        wish = Wish(name=self.key.id, since=time.monotonic(), at_once=terms.at_once, per_minute=terms.per_minute)
        with context.brake:
            verdict = await self._peers.ask(wish, _HANDOVER)
            if verdict is GRANTED:
                self._admitted[context.id] = TokenMeter()
                context.on_end.append(partial(self._settle, wish))
        if verdict is not GRANTED:
            raise self._over_limit(verdict)
        if spends:
            self._check_budget()  # Asking has brought news of what the others spent.

    def _settle(self, wish: Wish, context: Context) -> None:
        meter = self._admitted.pop(context.id)
        if wish.at_once:  # The key's terms may have changed since the slot was taken.
            self._peers.add(self.key.id, -1)
        if self.key.terms.budget and (tokens := meter.tokens(context.usage)):
            self._peers.spend(self.key.id, self._current_period(), min(tokens, 2**40))

    def _check_budget(self) -> None:
        if (budget := self.key.terms.budget) is None:
            return
        period = self._current_period()
        if self._peers.spending.of(self.key.id, period) >= budget.tokens:
            end = period[1]
            message = (
                f"This key has spent its budget of {budget.tokens:,} tokens for the {budget.per}. "
                f"It is renewed at {datetime.fromtimestamp(end, UTC):%Y-%m-%d %H:%M} UTC."
            )
            delay = min(end - time.time(), _LONGEST_BUDGET_DELAY)
            raise GatewayError(Code.RATE_LIMIT_EXCEEDED, message, retry_after=delay)

    def _current_period(self) -> Interval:
        now, budget = time.time(), self.key.terms.budget
        if budget and not self._period[0] <= now < self._period[1]:
            self._period = budget.period(now)
        return self._period

    def _over_limit(self, verdict: Verdict) -> GatewayError:
        terms, delay = self.key.terms, math.ceil(verdict.wait) or 2
        limit = f"{terms.at_once} request(s) at once" if verdict.kind == "full" else f"{terms.per_minute} a minute"
        message = f"This key is at its limit of {limit}. Please try again in {delay}s."
        return GatewayError(Code.RATE_LIMIT_EXCEEDED, message, retry_after=delay)


def wrong_key() -> GatewayError:
    message = "The key is missing or wrong. Send GATEWAY_API_KEY, or one from `gateway keys create`, as a bearer token."
    return GatewayError(Code.INVALID_API_KEY, message)


def ended_key(state: str) -> GatewayError:
    what = "has expired" if state == "expired" else f"was {state}"
    return GatewayError(Code.INVALID_API_KEY, f"This key {what}. Ask the gateway's operator for a new one.")

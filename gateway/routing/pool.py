"""`ModelPool`: one alias for several equal models. It chooses a request's member, and rests a member that fails."""

import time
from collections.abc import Mapping, Sequence
from functools import partial
from hashlib import sha256
from operator import is_
from types import MappingProxyType

from msgspec import Struct
from msgspec.structs import replace

from gateway.core.context import RequestContext
from gateway.core.conversation_key import conversation_key
from gateway.core.errors import ErrorCode, GatewayError, Recovery
from gateway.core.profile import ApiMode, Feature, Pool, Support, SupportStatus
from gateway.core.selection import Selection
from gateway.core.turn import Turn
from gateway.routing.route import Route
from gateway.telemetry.log import log

_CLIENT_RETRY_DELAY = 1
_MIN_PROVIDER_DELAY = 2.0  # After a shorter rest, the client's retry would reach the same member.
_MEMBER_ERRORS = (
    ErrorCode.CREDENTIAL_UNAVAILABLE,
    ErrorCode.DESTINATION_MISMATCH,
    ErrorCode.PROVIDER_FAILURE,
    ErrorCode.PROVIDER_PROTOCOL_ERROR,
    ErrorCode.PROVIDER_TIMEOUT,
)


class Member(Struct, frozen=True):
    alias: str
    route: Route

    def rest_seconds_left(self) -> float:
        """In seconds. It is 0 if the member is not resting."""
        return max(0.0, self.route.resting_until.get(self.alias, 0.0) - time.monotonic())

    def is_served(self) -> bool:
        inventory = self.route.inventory
        return self.alias in inventory.declared or inventory.serves(self.alias)


class ModelPool:
    def __init__(self, config: Pool, members: Sequence[Member]) -> None:
        self.alias = config.alias
        self.members = members
        self._rest_seconds = config.rest_seconds
        # For each API mode: the members' own selections, and the pool's selections that were made from them.
        self._cache: dict[ApiMode | None, tuple[list[Selection], list[Selection]]] = {}

    def choose(self, turn: Turn, context: RequestContext) -> tuple[Route, Selection]:
        """Rendezvous hashing: every process ranks the members in the same order, and takes the first that is up."""
        key = _routing_key(turn, context)
        member = min(
            self._served_members_or_all(),
            key=lambda each: (each.rest_seconds_left(), sha256(f"{key} {each.alias}".encode()).digest()),
        )
        context.on_provider_error = partial(self._rest_member_if_at_fault, member)
        if member.rest_seconds_left():  # All members are resting, and this one's rest ends first.
            context.on_end.append(partial(_end_rest_after_success, member))
        return member.route, self._pooled_member_selections(context.api_mode)[self.members.index(member)]

    def selection_for_listing(self, url_api_mode: ApiMode | None) -> Selection:
        """The pool as lists of models show it, with the limits that hold on every member."""
        selections = self._pooled_member_selections(url_api_mode)
        first = selections[0]
        status = max((each.status for each in selections), key=list(SupportStatus).index)
        return replace(
            first,
            model=replace(first.model, status=status, deprecated=all(each.model.deprecated for each in selections)),
            context_window=min(each.context_window for each in selections),
            output_limit=min((each.output_limit for each in selections if each.output_limit), default=None),
            reasoning_levels=tuple(
                level for level in first.reasoning_levels if all(level in each.reasoning_levels for each in selections)
            ),
        )

    def _served_members_or_all(self) -> Sequence[Member]:
        return [member for member in self.members if member.is_served()] or self.members

    def _pooled_member_selections(self, url_api_mode: ApiMode | None) -> list[Selection]:
        own = [member.route.select(member.alias, url_api_mode) for member in self.members]
        cached = self._cache.get(url_api_mode)
        if not (cached and all(map(is_, cached[0], own))):
            common = {feature: _common_support(feature, own) for feature in Feature}
            pooled = [replace(each, pool=self.alias, capabilities=_capabilities_in_pool(each, common)) for each in own]
            cached = self._cache[url_api_mode] = own, pooled
        return cached[1]

    def _rest_member_if_at_fault(self, member: Member, error: GatewayError) -> GatewayError:
        """Rests the member if the error is its fault. Returns the error for the client."""
        if error.code not in _MEMBER_ERRORS or error.status == 400 or error.recovery is Recovery.ASK_AGAIN:
            return error
        seconds = self._rest_seconds if error.retry_after is None else max(error.retry_after, _MIN_PROVIDER_DELAY)
        if not member.rest_seconds_left():
            log.warning("%s of the pool %s rests for %g s after %s.", member.alias, self.alias, seconds, error.code)
        member.route.resting_until[member.alias] = time.monotonic() + max(seconds, member.rest_seconds_left())
        if all(each.rest_seconds_left() for each in self._served_members_or_all()):
            return error
        retry = error.with_message(
            f"A member of this pool failed, and another one will take the next request. "
            f"Please try again in {_CLIENT_RETRY_DELAY}s. The failure: {error.message}"
        )
        retry.code, retry.status, retry.retry_after = ErrorCode.PROVIDER_FAILURE, 503, _CLIENT_RETRY_DELAY
        return retry


def _routing_key(turn: Turn, context: RequestContext) -> str:
    # Instructions are left out, because `previous_response_id` does not carry them to the next turn.
    messages = [message for message in turn.messages if message.role != "system"]
    if not (messages or turn.options.cache_key):
        return context.id  # Embeddings belong to no conversation, so they are spread over the members.
    return conversation_key(context.owner, replace(turn, messages=messages))


def _end_rest_after_success(member: Member, context: RequestContext) -> None:
    if context.attempts.made and not context.error:
        member.route.resting_until.pop(member.alias, None)


def _common_support(feature: Feature, members: Sequence[Selection]) -> Support:
    if not all(each.can(feature) for each in members):
        return Support.UNSUPPORTED
    is_unknown = any(each.capabilities[feature] is Support.UNKNOWN for each in members)
    return Support.UNKNOWN if is_unknown else Support.SUPPORTED


def _capabilities_in_pool(own: Selection, common: Mapping[Feature, Support]) -> MappingProxyType[Feature, Support]:
    """Every member can use what is left. So a member that refuses unknown features supports these itself."""
    unknown = Support.UNKNOWN if own.model.policy.allows(Support.UNKNOWN) else Support.SUPPORTED
    return MappingProxyType({name: unknown if each is Support.UNKNOWN else each for name, each in common.items()})

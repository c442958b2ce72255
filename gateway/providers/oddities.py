"""Decides whether a route tolerates an oddity in a reply, and recognises frames that only keep a connection open."""

import re

from gateway.core.errors import ErrorCode, GatewayError, protocol_error
from gateway.core.rules import Rule
from gateway.core.selection import Selection

_KEEP_ALIVE = rb"ping|pong|keep[-_ ]?alive|heartbeat"
_KEEP_ALIVE_EVENT = re.compile(_KEEP_ALIVE, re.IGNORECASE)
_EMPTY_DATA = re.compile(rb':[^\n]*|null|\{\s*\}|\[\s*\]|""|["\[]?(?:%b)["\]]?|' % _KEEP_ALIVE, re.IGNORECASE)


class OddityPolicy:
    """It is apart from `Reader`, so that the reader's helpers can report an oddity without a reference cycle."""

    def __init__(self, selection: Selection, applied_rules: list[Rule], *, allowed: bool) -> None:
        self._allowed = allowed
        self._rejects = selection.model.policy.on_loss == "reject"
        self._applied_rules = applied_rules

    def tolerate(self, rule: Rule) -> None:
        """Reports the oddity, or fails the reply if the route does not tolerate oddities."""
        if not self._allowed:
            raise protocol_error("it does not have the API's format")
        if self._rejects:
            message = (
                f"{rule.reason} This alias has on_loss: reject, so the reply was refused (rule {rule.id}). "
                "Set on_loss: adjust, or choose another model."
            )
            raise GatewayError(ErrorCode.PROVIDER_PROTOCOL_ERROR, message)
        if rule not in self._applied_rules:
            self._applied_rules.append(rule)


def is_keep_alive(event: bytes, data: bytes) -> bool:
    data = data.strip()
    return bool(_EMPTY_DATA.fullmatch(data) or (data[:1] != b"{" and _KEEP_ALIVE_EVENT.fullmatch(event)))

"""`PlanBuilder`: a plan in the making. It is the one place where a loss is recorded or refused."""

from collections.abc import Sequence

from gateway.core import rules
from gateway.core.envelope import ProviderState
from gateway.core.errors import unsupported
from gateway.core.new_input import NewInput
from gateway.core.profile import Feature, Support, SupportStatus
from gateway.core.rules import Effect, Rule
from gateway.core.selection import Selection
from gateway.core.turn import Media, Turn

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra", "persistent")


class PlanBuilder:
    def __init__(self, turn: Turn, selection: Selection) -> None:
        if selection.status is SupportStatus.BLOCKED:
            raise unsupported("model", "The profile file marks this alias as blocked. Choose another.")
        self.turn = turn
        self.new_input = NewInput(turn)
        self.options = turn.options
        self.selection = selection
        self.rules: dict[str, Rule] = {}
        self.pending_downloads: list[Media] = []
        self.omitted: set[str] = set()
        self.output_schema_enforced = False  # True if the provider guarantees that the answer matches the schema.

    def apply(self, rule: Rule, path: str | None = None) -> None:
        """`path` is a public path, or the name of an option."""
        if rule.effect is Effect.LOSS and self.selection.model.policy.on_loss == "reject":
            message = f"{rule.reason} This alias has on_loss: reject, so the rule {rule.id} is not applied."
            raise unsupported(path and self.turn.path_of(path), message)
        self.rules[rule.id] = rule

    def omit(self, rule: Rule, path: str) -> None:
        """Applies the rule to a hosted tool, or to an option of one, which the reply then does not echo."""
        self.apply(rule, path)
        self.omitted.add(path)
        self.output_schema_enforced = False  # True if the provider guarantees that the answer matches the schema.

    def apply_unsupported(self) -> None:
        for aside in self.turn.unsupported_fields:
            if isinstance(aside.rule_or_reason, str):
                raise unsupported(aside.path, aside.rule_or_reason)
            self.apply(aside.rule_or_reason, aside.path)

    def require(self, feature: Feature, path: str) -> None:
        if not self.selection.can(feature):
            raise unsupported(self.turn.path_of(path), self.unsupported_message(feature))

    def unsupported_message(self, feature: Feature) -> str:
        if self.selection.capabilities[feature] is Support.UNKNOWN:
            return f"This model is not known to support {feature}, and its policy for the unknown is reject."
        return f"This model does not support {feature} on this route. Choose another model, or leave it out."

    def payload_if_same_origin(self, state: ProviderState | None) -> bytes | None:
        """The payload of state that came from this very route. Any other is dropped."""
        if state is None:
            return None
        if state.origin == self.selection.origin:
            return state.payload
        self.apply(rules.FOREIGN_STATE)
        return None

    def effort(self, levels: Sequence[str]) -> str | None:
        """The effort that the client set, or the nearest of `levels`."""
        asked = self.options.effort
        if asked is None or asked in levels:
            return asked
        self.apply(rules.EFFORT_ROUNDED, "effort")
        return nearest_effort(asked, levels)


def nearest_effort(asked: str, levels: Sequence[str]) -> str | None:
    """Upwards, when two are as near."""
    return min(levels, key=lambda level: (abs(_rank(level) - _rank(asked)), -_rank(level)), default=None)


def _rank(effort: str) -> int:
    return EFFORTS.index(effort if effort in EFFORTS else "medium")

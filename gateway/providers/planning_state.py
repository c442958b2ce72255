"""`PlanningState`: collects rules and options while a plan is built. Every loss is recorded or refused here."""

from collections.abc import Sequence
from functools import cached_property

from gateway.core import rules
from gateway.core.envelope import ProviderState
from gateway.core.errors import unsupported
from gateway.core.new_input import NewInput
from gateway.core.profile import Feature, Support, SupportStatus
from gateway.core.rules import Effect, Rule
from gateway.core.selection import Selection
from gateway.core.turn import Media, Turn

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra", "persistent")


class PlanningState:
    def __init__(self, turn: Turn, selection: Selection, tool_history_format: str | None = None) -> None:
        if selection.status is SupportStatus.BLOCKED:
            raise unsupported("model", "The profile file marks this alias as blocked. Choose another model.")
        self.turn = turn
        self.options = turn.options
        self.selection = selection
        # One of GigaChat's `TOOL_HISTORY_FORMATS`, for a profile that sets none.
        self.tool_history_format = tool_history_format
        self.rules: dict[str, Rule] = {}
        self.pending_downloads: list[Media] = []
        self.omitted: set[str] = set()
        self.output_schema_enforced = False  # True if the provider guarantees that the answer matches the schema.

    @cached_property
    def new_input(self) -> NewInput:
        return NewInput(self.turn)

    def apply_rule(self, rule: Rule, path: str | None = None) -> None:
        """Records the rule, or refuses under `on_loss: reject`. `path` is a request path or an option's name."""
        if rule.effect is Effect.LOSS and self.selection.model.policy.on_loss == "reject":
            message = f"{rule.reason} This alias has on_loss: reject, so the request was refused (rule {rule.id})."
            raise unsupported(path and self.turn.path_of(path), message)
        self.rules[rule.id] = rule

    def apply_rule_and_omit_from_echo(self, rule: Rule, path: str) -> None:
        """Applies the rule to a hosted tool or one of its options, and leaves that out of the response's `tools`."""
        self.apply_rule(rule, path)
        self.omitted.add(path)

    def ignore_or_refuse_unsupported_fields(self) -> None:
        for field in self.turn.unsupported_fields:
            if isinstance(field.rule_or_reason, str):
                raise unsupported(field.path, field.rule_or_reason)
            self.apply_rule(field.rule_or_reason, field.path)

    def require_feature(self, feature: Feature, path: str) -> None:
        if not self.selection.can(feature):
            raise unsupported(self.turn.path_of(path), self.unsupported_message(feature))

    def unsupported_message(self, feature: Feature) -> str:
        if self.selection.capabilities[feature] is Support.UNKNOWN:
            return (
                f"Support for {feature} is unknown for this model, and on_unknown is reject. "
                "Declare it under capabilities, or set on_unknown: attempt."
            )
        return f"This model does not support {feature} on this route. Choose another model, or do not use this feature."

    def payload_if_same_origin(self, state: ProviderState | None) -> bytes | None:
        """The state's payload, if this route produced it. State from any other origin is dropped."""
        if state is None:
            return None
        if state.origin == self.selection.origin:
            return state.payload
        self.apply_rule(rules.FOREIGN_STATE)
        return None

    def nearest_supported_effort(self, levels: Sequence[str]) -> str | None:
        """The effort that the client set, or the nearest of `levels`."""
        asked = self.options.effort
        if asked is None or asked in levels:
            return asked
        self.apply_rule(rules.EFFORT_ROUNDED, "effort")
        return nearest_effort(asked, levels)


def nearest_effort(asked: str, levels: Sequence[str]) -> str | None:
    """The level closest to `asked`. If two are equally close, the higher one."""
    return min(
        levels, key=lambda level: (abs(_effort_rank(level) - _effort_rank(asked)), -_effort_rank(level)), default=None
    )


def _effort_rank(effort: str) -> int:
    return EFFORTS.index(effort if effort in EFFORTS else "medium")

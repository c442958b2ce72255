"""Finds out how a GigaChat server wants past tool calls to be written. Servers disagree, so both forms may be tried."""

from gateway.core.errors import GatewayError
from gateway.core.profile import TOOL_HISTORY_FORMATS, ApiMode
from gateway.core.recording import current_recording
from gateway.core.selection import Selection
from gateway.core.turn import ToolCall, Turn
from gateway.core.turn_parts import all_parts
from gateway.telemetry.log import log

# For each API mode of a route, the form in which a history with calls was accepted.
AcceptedFormats = dict[ApiMode, str]


class ToolHistoryFormatChooser:
    """Chooses the form for each attempt at one request. `form` is None if the operator has set it."""

    def __init__(self, settled: AcceptedFormats, selection: Selection, mode: ApiMode) -> None:
        self._settled = settled
        self._mode = mode
        self._profile_id = selection.profile.id
        self._key, self._forms = TOOL_HISTORY_FORMATS[mode]
        if (recording := current_recording.get()) and (
            form := recording.record_or_restore("call_form", mode, settled.get(mode))
        ):
            settled[mode] = form
        is_set = getattr(selection.profile.gigachat, self._key) is not None
        self.form = None if is_set else settled.get(mode, self._forms[0])
        self._switched = False

    def may_have_caused(self, error: GatewayError, sent: Turn) -> bool:
        return (
            error.provider_status in (400, 422)
            and error.cause_unclear
            and self.form not in (None, self._settled.get(self._mode))
            and _has_tool_calls(sent)
        )

    def switch_to_untried_format(self) -> bool:
        """Changes to the other form. Returns False if that is the first form again."""
        self.form = next(form for form in self._forms if form != self.form)
        self._switched = not self._switched
        return self._switched

    def remember_accepted_format(self, sent: Turn) -> None:
        if self.form and self._mode not in self._settled and _has_tool_calls(sent):
            self._settled[self._mode] = self.form
            log.info("The profile %s uses %s: %s, which GigaChat accepted.", self._profile_id, self._key, self.form)


def _has_tool_calls(turn: Turn) -> bool:
    return any(isinstance(part, ToolCall) for part in all_parts(turn))

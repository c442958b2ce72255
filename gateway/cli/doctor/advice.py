"""Turns the probe's results into settings to paste. An inconclusive result gives no setting."""

import yaml

from gateway.cli.doctor.probe import Prober
from gateway.cli.doctor.report import Probe
from gateway.cli.doctor.tools import Json
from gateway.core.profile import TOOL_HISTORY_FORMATS, ApiMode, Feature, Support
from gateway.core.variables import Var, Variable

_VARIABLES: dict[str, Variable[object, object]] = {
    "api_mode": Var.GATEWAY_GIGACHAT_API_MODE,
    "content_beside_call": Var.GATEWAY_GIGACHAT_CONTENT_BESIDE_CALL,
    "replay_state_id": Var.GATEWAY_GIGACHAT_REPLAY_STATE_ID,
    "result_role": Var.GATEWAY_GIGACHAT_RESULT_ROLE,
}


def recommend_settings(probers: list[Prober], *, built_in: bool) -> Probe:
    """Build the recommended settings for one route, from the probes of its aliases."""
    switches = _choose_tool_history_settings(probers)
    lines = dict(switches)
    if any(prober.whole_schemas or prober.parallel_calls for prober in probers):
        lines["api_mode"] = "v2"  # These features were tested only on v2.
    if models := [entry for prober in probers if (entry := _recommend_model_settings(prober))]:
        lines["models"] = models
    return Probe(
        probers[0].target.profile.id,
        [result for prober in probers for result in prober.results],
        yaml.safe_dump(lines, sort_keys=False, allow_unicode=True).splitlines() if lines else [],
        {_VARIABLES[key].name: str(value).lower() for key, value in switches.items() if built_in},
    )


def _choose_tool_history_settings(probers: list[Prober]) -> Json:
    """Choose the settings with which the most API versions work. In a tie, prefer the current settings."""
    current = probers[0].target.profile.gigachat
    current_mode = probers[0].target.selection.api_mode

    def accepted(mode: ApiMode, value: str, replay_state_id: bool) -> bool:
        answers = [prober.accepted_formats.get(mode, {}).get((value, replay_state_id)) for prober in probers]
        return True in answers and False not in answers

    def working_switches(replay_state_id: bool) -> Json:
        found: Json = {}
        for mode, (switch, values) in TOOL_HISTORY_FORMATS.items():
            if working := [value for value in values if accepted(mode, value, replay_state_id)]:
                found[switch] = getattr(current, switch) if getattr(current, switch) in working else working[0]
        return found and {**found, "replay_state_id": replay_state_id}

    current_switch = TOOL_HISTORY_FORMATS[current_mode or "v1"][0]
    candidates = (working_switches(current.replay_state_id), working_switches(not current.replay_state_id))
    best = max(candidates, key=lambda found: (current_switch in found, len(found)))
    # A request that failed for another reason, such as a 429, does not show that the current format is wrong.
    inconclusive = any(
        None in accepted_formats.values() for prober in probers for accepted_formats in prober.accepted_formats.values()
    )
    return {key: value for key, value in best.items() if not inconclusive or value == getattr(current, key)}


def _recommend_model_settings(prober: Prober) -> Json:
    found: Json = {}
    if prober.whole_schemas is not None:
        found["traits"] = {"schemas": "whole" if prober.whole_schemas else "reduced"}
    if prober.parallel_calls is not None:
        support = Support.SUPPORTED if prober.parallel_calls else Support.UNSUPPORTED
        found["capabilities"] = {Feature.PARALLEL_CALLS.value: support.value}
    model = prober.target.model
    upstream = {"upstream_model": model.upstream} if model.upstream != model.alias else {}
    return found and {"public_alias": model.alias, **upstream, **found}

"""From what the probe found to the lines that an operator pastes. A question left open gets no line."""

import yaml

from gateway.cli.doctor.probe import SWITCHES, Prober
from gateway.cli.doctor.report import Probe
from gateway.cli.doctor.tools import Json
from gateway.core.profile import ApiMode, Feature, Support
from gateway.core.variables import Var, Variable

_VARIABLES: dict[str, Variable[object, object]] = {
    "api_mode": Var.GATEWAY_GIGACHAT_API_MODE,
    "content_beside_call": Var.GATEWAY_GIGACHAT_CONTENT_BESIDE_CALL,
    "replay_state_id": Var.GATEWAY_GIGACHAT_REPLAY_STATE_ID,
    "result_role": Var.GATEWAY_GIGACHAT_RESULT_ROLE,
}


def advise(probers: list[Prober], *, built_in: bool) -> Probe:
    """For the aliases of one route."""
    switches = _switches(probers)
    lines = dict(switches)
    if any(prober.whole_schemas or prober.parallel_calls for prober in probers):
        lines["api_mode"] = "v2"  # They were seen to work there alone.
    if models := [entry for prober in probers if (entry := _model(prober))]:
        lines["models"] = models
    return Probe(
        probers[0].subject.profile.id,
        [trial for prober in probers for trial in prober.trials],
        yaml.safe_dump(lines, sort_keys=False, allow_unicode=True).splitlines() if lines else [],
        {_VARIABLES[key].name: str(value).lower() for key, value in switches.items() if built_in},
    )


def _switches(probers: list[Prober]) -> Json:
    """The setting under which most APIs work. Of several, the one that changes least."""
    account = probers[0].subject.profile.gigachat
    served = probers[0].subject.selection.api_mode

    def accepted(mode: ApiMode, value: str, state: bool) -> bool:
        answers = [prober.forms.get(mode, {}).get((value, state)) for prober in probers]
        return True in answers and False not in answers

    def under(state: bool) -> Json:
        found: Json = {}
        for mode, (switch, values) in SWITCHES.items():
            if working := [value for value in values if accepted(mode, value, state)]:
                found[switch] = getattr(account, switch) if getattr(account, switch) in working else working[0]
        return found and {**found, "replay_state_id": state}

    own_switch = SWITCHES[served or "v1"][0]
    settings = (under(account.replay_state_id), under(not account.replay_state_id))
    best = max(settings, key=lambda found: (own_switch in found, len(found)))
    # A request that failed, say on a 429, is no reason to leave the form that it was to try.
    unsure = any(None in forms.values() for prober in probers for forms in prober.forms.values())
    return {key: value for key, value in best.items() if not unsure or value == getattr(account, key)}


def _model(prober: Prober) -> Json:
    found: Json = {}
    if prober.whole_schemas is not None:
        found["traits"] = {"schemas": "whole" if prober.whole_schemas else "reduced"}
    if prober.parallel_calls is not None:
        support = Support.SUPPORTED if prober.parallel_calls else Support.UNSUPPORTED
        found["capabilities"] = {Feature.PARALLEL_CALLS.value: support.value}
    model = prober.subject.model
    upstream = {"upstream_model": model.upstream} if model.upstream != model.alias else {}
    return found and {"public_alias": model.alias, **upstream, **found}

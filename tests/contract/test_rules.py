"""Every rule applies and is reported. `on_loss: reject` refuses the losses, and fails a reply with an oddity."""

import pytest

from contracts.tables import all_rules
from gateway.core.rules import Effect
from tests.contract.rule_cases import all_cases
from tests.harness.gateway import rules_of

CASES = all_cases()
RULES = all_rules()


def post(lab, case, on_loss):
    if case.built_in is not None:
        sim, gateway = lab.built_in({**case.built_in, "GATEWAY_ON_LOSS": on_loss})
    else:
        profile = {**case.site.get("profile", {}), "on_loss": on_loss}
        sim, gateway = lab.site(case.route, **{**case.site, "profile": profile})
    body = case.body(sim, gateway) if callable(case.body) else case.body
    if case.reply:
        sim.script(case.reply)
    start = {"input": "Hi"} if case.path.startswith("/responses") else {}
    return sim, gateway.http.post(case.path, json={**gateway.defaults, **start, **body})


@pytest.mark.clause("A2")
def test_every_rule_has_a_case():
    assert sorted(CASES) == sorted(RULES)


@pytest.mark.clause("A2", "A8")
@pytest.mark.pitfall(5)
@pytest.mark.parametrize("rule", sorted(CASES))
def test_rule_applies(lab, rule):
    sim, reply = post(lab, CASES[rule], "adjust")
    assert reply.status_code == 200, (reply.text, sim.refusals)
    assert rule in rules_of(reply)
    last = (sim.requests or sim.traffic)[-1]
    assert last.status == 200
    assert CASES[rule].upstream(last), last.body


@pytest.mark.clause("A8", "A10")
@pytest.mark.parametrize("rule", sorted(CASES))
def test_on_loss_reject_refuses_only_losses_and_oddities(lab, rule):
    _, reply = post(lab, CASES[rule], "reject")
    if RULES[rule].effect is Effect.LOSS:
        error = reply.json()["error"]
        if "details" in error:  # The Gemini API's format.
            error |= {"code": error["details"][0]["reason"], "param": error["details"][0]["metadata"]["param"]}
        assert (reply.status_code, error["code"]) == (400, "unsupported_semantic")
        assert rule in error["message"]
        assert error["param"]
    elif RULES[rule].effect is Effect.ODDITY:
        error = reply.json()["error"]
        assert (reply.status_code, error["code"]) == (502, "provider_protocol_error")
        assert rule in error["message"]
    elif rule == "recovery.whole_number":  # The number fits its schema, so the call is passed on unchanged.
        assert reply.status_code == 200 and not rules_of(reply)
    elif RULES[rule].effect is Effect.RECOVERY:
        error = reply.json()["error"]
        assert (reply.status_code, error["code"]) == (400, "provider_failure")
        assert rule in error["message"]
    else:
        assert reply.status_code == 200, reply.text
        assert rule in rules_of(reply)

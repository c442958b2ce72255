import textwrap
from pathlib import Path

import pytest
import yaml

from tests.cli.doctor.models import PARIS, TOKYO, good_model, good_model_except
from tests.harness.sites import ALIAS
from tests.simulators import Fault, Reply
from tests.simulators.gigachat import GigaChat, rules

DEFAULTS = {"content_beside_call": "null", "result_role": "tool", "replay_state_id": True}


class LacksV2(GigaChat):
    def read(self, exchange):
        rules.require(exchange.path.startswith("/v1/"), "Not Found", 404)
        return super().read(exchange)


def lines_of(run):
    return yaml.safe_load("\n".join(run.report["probes"][0]["profile_lines"])) or {}


def switches_of(run):
    return {key: value for key, value in lines_of(run).items() if key in DEFAULTS}


def answers_of(run):
    return {trial["question"]: trial["answer"] for trial in run.report["probes"][0]["trials"]}


@pytest.mark.parametrize(
    ("server", "server_options", "before", "found"),
    [
        (GigaChat, {}, {}, {}),
        (GigaChat, {}, {"CONTENT_BESIDE_CALL": "empty"}, {"content_beside_call": "empty"}),
        (GigaChat, {"result_role": "function"}, {}, {"result_role": "function"}),
        (GigaChat, {}, {"RESULT_ROLE": "function"}, {}),
        (GigaChat, {"wants_null_content": True}, {"CONTENT_BESIDE_CALL": "empty"}, {}),
        (GigaChat, {"wants_state_id": True}, {"REPLAY_STATE_ID": "false"}, {}),
        (GigaChat, {"wants_empty_content": True}, {}, {"content_beside_call": "empty"}),
        (
            GigaChat,
            {"wants_empty_content": True, "wants_state_id": True, "result_role": "function"},
            {"REPLAY_STATE_ID": "false"},
            {"content_beside_call": "empty", "result_role": "function"},
        ),
    ],
)
def test_the_recommended_variables_make_the_matrix_pass(lab, doctor, server, server_options, before, found):
    sim = lab.enter_context(server(**server_options))
    variables = sim.env() | {f"GATEWAY_GIGACHAT_{name}": value for name, value in before.items()}
    run = doctor(variables, "--probe")
    assert (run.code, switches_of(run)) == (0, DEFAULTS | found)
    assert len(sim.requests) == run.report["requests"]["planned"] == run.report["requests"]["sent"] == 25
    for mode in ("v1", "v2"):
        assert doctor(variables | run.report["probes"][0]["variables"], "--api-mode", mode).verdict(8) == "pass"


@pytest.mark.clause("G7")
def test_state_ids_are_turned_off_if_the_server_rejects_them(lab, doctor):
    sim = lab.enter_context(GigaChat())
    sim.brain = good_model_except(2, Reply(calls=[PARIS, TOKYO]))
    run = doctor(sim.env(), "--probe")
    assert run.report["probes"][0]["variables"]["GATEWAY_GIGACHAT_REPLAY_STATE_ID"] == "false"
    assert len(sim.requests) == 25


def test_the_printed_lines_load_and_fix_the_profile(lab, doctor, monkeypatch):
    monkeypatch.setattr(rules, "_check_node", lambda *_: None)  # A server that takes any schema.
    lacking = {"capabilities": {"parallel_calls": False}}
    sim, profile = lab.profile("gigachat-v2", result_role="function", model_keys=lacking)
    sim.brain = good_model
    before = doctor(lab.variables({**profile, "result_role": "tool"}))
    assert (before.verdict(6), before.verdict(8)) == ("unsupported", "fault")

    printed = doctor(lab.variables(profile), "--probe", text=True).out
    lines = printed.partition(f"profile {profile['profile_id']}:\n\n")[2].partition("\n\n")[0]
    assert "GATEWAY_" not in printed
    assert yaml.safe_load(lines)["models"] == [
        {
            "public_alias": ALIAS,
            "upstream_model": "GigaChat-3-Ultra",
            "traits": {"schemas": "whole"},
            "capabilities": {"parallel_calls": "supported"},
        }
    ]
    rest = yaml.safe_dump([{key: value for key, value in profile.items() if key not in ("models", "api_mode")}])
    Path("pasted.yaml").write_text(f"profiles:\n{textwrap.indent(rest, '  ')}{lines}\n")
    assert doctor(lab.variables(profile), "--config", "pasted.yaml").verdicts == ["pass"] * 8


def test_one_refused_keyword_keeps_schemas_reduced(lab, doctor, monkeypatch):
    monkeypatch.setattr(rules, "_check_node", lambda node, _: rules.valid("$ref" not in node, "no references"))
    run = doctor(lab.enter_context(GigaChat()).env(), "--probe")
    assert (answers_of(run)["v2 takes $ref"], answers_of(run)["v2 takes anyOf"]) == (False, True)
    [model] = lines_of(run)["models"]
    assert (model["traits"], model["capabilities"]) == ({"schemas": "reduced"}, {"parallel_calls": "unsupported"})
    assert "api_mode" not in lines_of(run)


def test_an_inconclusive_result_gives_no_setting(lab, doctor):
    sim = lab.enter_context(GigaChat())
    sim.brain = lambda _: "No."
    run = doctor(sim.env(), "--probe", "--model", "GigaChat-3-Ultra")
    assert (answers_of(run)["v1 gives a call"], answers_of(run)["v2 makes parallel calls"]) == (None, None)
    assert lines_of(run) == {"models": [{"public_alias": "GigaChat-3-Ultra", "traits": {"schemas": "reduced"}}]}


def test_a_temporary_failure_does_not_count_as_a_rejected_format(lab, doctor):
    sim = lab.enter_context(GigaChat())
    sim.script(Reply(calls=[PARIS]), Fault.status(429))
    run = doctor(sim.env(), "--probe")
    assert run.code == 1 and switches_of(run).items() <= DEFAULTS.items()


def test_an_account_without_v2_fails_only_if_the_route_uses_v2(lab, doctor):
    sim = lab.enter_context(LacksV2())
    run = doctor(sim.env(), "--probe")
    assert (run.code, len(sim.requests)) == (0, 6)
    assert lines_of(run) == {"content_beside_call": "null", "replay_state_id": True}
    assert doctor(sim.env(), "--probe", "--api-mode", "v2").code == 1


def test_a_server_that_accepts_no_tool_result_format_is_a_failure(lab, doctor):
    run = doctor(lab.enter_context(GigaChat(result_role="neither")).env(), "--probe")
    assert run.code == 1 and "result_role" not in lines_of(run) and "no tool loop can run on v2" in run.out


def test_an_empty_balance_ends_the_probe_at_once(lab, doctor):
    sim = lab.enter_context(GigaChat())
    sim.brain = lambda _: Fault.status(402)
    run = doctor(sim.env(), "--probe")
    assert (run.code, len(sim.requests), lines_of(run)) == (1, 1, {})


def test_only_gigachat_is_probed(lab, doctor):
    (_, giga), (other, claude) = lab.profile("gigachat-v1"), lab.profile("anthropic", alias="claude")
    variables = lab.variables(giga, claude)
    assert [probe["route"] for probe in doctor(variables, "--probe").report["probes"]] == [giga["profile_id"]]
    run = doctor(variables, "--probe", "--model", "claude")
    assert (run.code, other.traffic) == (1, []) and "for GigaChat routes" in run.err

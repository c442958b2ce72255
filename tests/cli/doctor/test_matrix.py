import pytest

from gateway.cli.doctor.tools import Executor
from gateway.core.delta import CallEnd, Failure, Finish
from gateway.pipeline.postprocess.validation import ToolCallValidator
from gateway.pipeline.postprocess.validation.checks import Check
from tests.cli.doctor.models import PARIS, PAY, TOKYO, able, able_but
from tests.harness.sites import ROUTES
from tests.simulators import Call, Fault, Reply

every_route = pytest.mark.parametrize("route", ROUTES)

TIME = Call("get_time", {"city": "Paris"})
BAD_CALLS = {
    3: (Call("get_weather", {"city": "Paris"}), "missing_field"),
    4: (Call("get_weather", {"city": "Paris", "unit": "rankine"}), "wrong_enum"),
    5: (Call("launch", {}), "unknown_tool"),
}


@pytest.fixture
def matrix(lab, doctor):
    def run(brain, route="gigachat-v2", **options):
        sim, profile = lab.profile(route, **options)
        sim.brain = brain
        result = doctor(lab.variables(profile))
        result.sim, tally = sim, result.report["requests"]
        assert tally["sent"] == len(sim.requests) <= tally["planned"] + tally["possible_repeats"]
        return result

    return run


def all_pass_but(**others):
    return [others.get(f"case_{case}", "pass") for case in range(1, 9)]


@every_route
def test_an_able_model_passes_on_every_provider_for_the_requests_announced(matrix, route):
    run = matrix(able, route)
    one_call_a_reply = route == "gigachat-v1"
    assert run.verdicts == all_pass_but(case_6="unsupported" if one_call_a_reply else "pass")
    assert (run.code, [each.refusal for each in run.sim.refusals if each.method != "HEAD"]) == (0, [])
    assert len(run.sim.requests) == (16 if one_call_a_reply else 20)
    assert f"will spend {len(run.sim.requests)} " in run.err
    assert "The model repeated the call" in run.detail(8)


@every_route
def test_a_model_that_never_calls_is_blamed_and_the_validator_is_tried_all_the_same(matrix, route):
    run = matrix(lambda _: "I would rather not.", route)
    parallel = "unsupported" if route == "gigachat-v1" else "declined"
    assert run.verdicts == all_pass_but(case_2="declined", case_6=parallel, case_7="declined", case_8="declined")
    assert run.code == 0 and "in the model's place" in run.detail(3)


@every_route
@pytest.mark.parametrize("case", BAD_CALLS)
def test_a_models_own_bad_call_is_stopped_though_the_alias_does_not_validate(matrix, route, case):
    call, check = BAD_CALLS[case]
    run = matrix(lambda _: Reply(calls=[call]), route, model_keys={"validate_tool_calls": False})
    assert [run.verdict(each) for each in (2, 3, 4, 5)] == ["declined", "pass", "pass", "pass"]
    assert run.detail(case).count(f"{check} stopped the model's own") == 2
    assert f"check {check}" in run.detail(2)


@pytest.mark.parametrize("case", BAD_CALLS)
def test_a_validator_that_lets_a_bad_call_through_is_our_fault(matrix, monkeypatch, case):
    call, check = BAD_CALLS[case]
    monkeypatch.setattr(ToolCallValidator, "__call__", lambda _, deltas: deltas)
    run = matrix(able_but(3, Reply(calls=[call])))
    assert run.verdicts == all_pass_but(case_3="fault", case_4="fault", case_5="fault")
    assert run.code == 1 and f"{check} reached the client" in run.detail(case)


def test_a_validator_that_stops_everything_is_our_fault_and_not_the_models(matrix, monkeypatch):
    def stop(_, deltas):
        return [Failure(Check.SCHEMA.failed("no")) for delta in deltas if isinstance(delta, Finish)]

    monkeypatch.setattr(ToolCallValidator, "__call__", stop)
    run = matrix(able)
    assert run.verdicts[1:] == ["fault"] * 7 and "stopped a sound call" in run.detail(2)


def test_a_missing_or_a_wrong_call_that_goes_unchecked_is_our_fault(matrix, monkeypatch):
    monkeypatch.setattr(ToolCallValidator, "_check_choice", lambda *_: None)
    # The same method finds an unknown tool, so case 5 fails too.
    assert matrix(able_but(2, "No.")).verdicts == all_pass_but(case_2="fault", case_5="fault")
    assert matrix(able_but(7, Reply(calls=[PARIS]))).verdicts == all_pass_but(case_5="fault", case_7="fault")


def test_a_call_that_is_lost_on_the_way_is_our_fault(matrix, monkeypatch):
    checked = ToolCallValidator.__call__

    def lose_the_second(self, deltas):
        return checked(self, [delta for delta in deltas if delta != CallEnd(1)])

    monkeypatch.setattr(ToolCallValidator, "__call__", lose_the_second)
    assert matrix(able).verdicts == all_pass_but(case_6="fault")


def test_an_executor_that_runs_a_repeat_is_our_fault(matrix, monkeypatch):
    monkeypatch.setattr(Executor, "run", lambda self, call: self.ledger.append(call.id) or "Done.")
    run = matrix(able)
    assert run.verdicts == all_pass_but(case_8="fault") and "made 2 times" in run.detail(8)


@pytest.mark.parametrize("reply", ["It is paid.", Reply(calls=[Call("pay_invoice", {"invoice": "B-1"})])])
def test_where_the_model_does_not_repeat_its_call_the_client_does(matrix, reply):
    run = matrix(able_but(8, reply, after_results=True))
    assert run.verdict(8) == "pass" and "The client repeated" in run.detail(8)


@pytest.mark.parametrize(
    ("case", "reply", "words"),
    [
        (1, "", "no text"),
        (1, Reply(calls=[PAY]), "unknown_tool"),
        (1, Reply("I", finish="content_filter"), "cut the reply short"),
        (2, "No.", "required_call"),
        (2, Reply(calls=[PARIS], fault=Fault.cut_call()), "cut the reply short"),
        (2, Reply(finish="malformed_call"), "malformed"),
        (6, Reply(calls=[PARIS]), "one call where two"),
        (6, Reply(calls=[PARIS, Call("get_weather", {})]), "missing_field"),
        (7, Reply(calls=[PARIS]), "required_call"),
        (8, "No.", "required_call"),
    ],
)
def test_what_the_model_gets_wrong_is_reported_as_the_models(matrix, case, reply, words):
    run = matrix(able_but(case, reply))
    assert run.verdicts == all_pass_but(**{f"case_{case}": "declined"})
    assert run.code == 0 and words in run.detail(case)


@every_route
@pytest.mark.parametrize("fault", [Fault.status(503), Fault.no_terminal()], ids=lambda fault: fault.kind)
def test_a_failing_provider_fails_each_case_and_is_never_asked_twice(matrix, route, fault):
    run = matrix(lambda _: fault, route)
    assert run.code == 1 and set(run.verdicts) - {"unsupported"} == {"error"}
    assert len(run.sim.requests) == 2 * run.verdicts.count("error")


@pytest.mark.parametrize("case", [6, 8])
@pytest.mark.clause("A10")
def test_a_history_that_the_provider_refuses_is_our_fault(matrix, case):
    run = matrix(able_but(case, Fault.status(400), after_results=True))
    assert run.verdicts == all_pass_but(**{f"case_{case}": "fault"}) and "not accepted back" in run.detail(case)


@pytest.mark.clause("G7")
def test_a_refused_state_id_is_mended_as_in_service_and_the_repeat_is_counted(matrix):
    run = matrix(able_but(8, Reply(calls=[PAY, TOKYO])), "gigachat-v1")
    assert run.verdict(8) == "pass"
    assert all("history.refused_state_dropped" in cell["rules"] for cell in run.cells(8))
    assert run.report["requests"] == {"planned": 16, "possible_repeats": 2, "sent": 18}


def test_a_spent_balance_ends_the_matrix_at_once(matrix):
    run = matrix(lambda _: Fault.status(402))
    assert (run.code, len(run.sim.requests), run.verdict(8)) == (1, 1, "skipped")


@pytest.mark.parametrize(
    ("keys", "cases", "requests"),
    [
        ({"capabilities": {"functions": False}}, range(2, 9), 2),
        ({"capabilities": {"parallel_calls": False}}, [6], 16),
        ({"max_calls": 1}, [6], 16),
        ({"upstream_model": "GigaChat-2"}, [6], 16),
    ],
)
def test_what_the_route_lacks_is_unsupported_and_costs_nothing(matrix, keys, cases, requests):
    run = matrix(able, model_keys=keys)
    assert run.verdicts == all_pass_but(**{f"case_{case}": "unsupported" for case in cases})
    assert (run.code, run.report["requests"]["planned"], len(run.sim.requests)) == (0, requests, requests)


@pytest.mark.parametrize(("reply", "verdict"), [("No.", "unsupported"), (Reply(calls=[TIME]), "pass")])
def test_a_route_that_cannot_force_a_call_is_not_held_against_the_model(matrix, reply, verdict):
    run = matrix(able_but(7, reply), "openai-chat", profile={"dialect": "ollama"})
    assert run.verdicts == all_pass_but(case_7=verdict)
    assert all("tool_choice.unenforced" in cell["rules"] for cell in run.cells(7))


def test_an_alias_that_rejects_losses_has_the_lossy_cases_unsupported(matrix):
    run = matrix(able, "openai-chat", profile={"dialect": "ollama", "on_loss": "reject"})
    assert (run.code, run.verdict(1), run.verdict(7)) == (0, "pass", "unsupported") and "on_loss" in run.detail(7)


def test_a_model_that_the_provider_says_has_no_functions_is_unsupported(matrix):
    refusal = Fault.status(422, "Requested model does not support functions")
    run = matrix(lambda seen: refusal if seen.functions else "Hello")
    assert (run.code, run.verdicts) == (0, ["pass"] + ["unsupported"] * 7)

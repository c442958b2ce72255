import pytest

from gateway.cli.doctor.tools import ToolSimulator
from gateway.core.delta import CallEnd, Failure, Finish
from gateway.pipeline.postprocess.validation import ToolCallValidator
from gateway.pipeline.postprocess.validation.checks import Check
from gateway.pipeline.postprocess.validation.choice import AllowedCallsCheck
from tests.cli.doctor.models import PARIS, PAY, TOKYO, good_model, good_model_except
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
        result.sim, counts = sim, result.report["requests"]
        assert counts["sent"] == len(sim.requests) <= counts["planned"] + counts["possible_repeats"]
        return result

    return run


def all_pass_except(**others):
    return [others.get(f"case_{case}", "pass") for case in range(1, 9)]


@every_route
def test_a_good_model_passes_on_every_provider_with_the_announced_request_count(matrix, route):
    run = matrix(good_model, route)
    no_parallel_calls = route == "gigachat-v1"
    assert run.verdicts == all_pass_except(case_6="unsupported" if no_parallel_calls else "pass")
    assert (run.code, [each.refusal for each in run.sim.refusals if each.method != "HEAD"]) == (0, [])
    assert len(run.sim.requests) == (16 if no_parallel_calls else 20)
    assert f"will send up to {len(run.sim.requests)} " in run.err
    assert "The model repeated the call" in run.detail(8)


@every_route
def test_a_model_that_never_calls_a_tool_is_declined_and_the_validator_is_still_tested(matrix, route):
    run = matrix(lambda _: "I would rather not.", route)
    parallel = "unsupported" if route == "gigachat-v1" else "declined"
    assert run.verdicts == all_pass_except(case_2="declined", case_6=parallel, case_7="declined", case_8="declined")
    assert run.code == 0 and "that the doctor injected" in run.detail(3)


@every_route
@pytest.mark.parametrize("case", BAD_CALLS)
def test_a_models_own_bad_call_is_stopped_though_the_alias_does_not_validate(matrix, route, case):
    call, check = BAD_CALLS[case]
    run = matrix(lambda _: Reply(calls=[call]), route, model_keys={"validate_tool_calls": False})
    assert [run.verdict(each) for each in (2, 3, 4, 5)] == ["declined", "pass", "pass", "pass"]
    assert run.detail(case).count(f"{check} stopped the model's own") == 2
    assert f"check {check}" in run.detail(2)


@pytest.mark.parametrize("case", BAD_CALLS)
def test_a_validator_that_lets_a_bad_call_through_is_a_gateway_fault(matrix, monkeypatch, case):
    call, check = BAD_CALLS[case]
    monkeypatch.setattr(ToolCallValidator, "__call__", lambda _, deltas: deltas)
    run = matrix(good_model_except(3, Reply(calls=[call])))
    assert run.verdicts == all_pass_except(case_3="fault", case_4="fault", case_5="fault")
    assert run.code == 1 and f"{check} reached the client" in run.detail(case)


def test_a_validator_that_stops_everything_is_a_gateway_fault(matrix, monkeypatch):
    def stop(_, deltas):
        return [Failure(Check.SCHEMA.failed("no")) for delta in deltas if isinstance(delta, Finish)]

    monkeypatch.setattr(ToolCallValidator, "__call__", stop)
    run = matrix(good_model)
    assert run.verdicts[1:] == ["fault"] * 7 and "stopped a valid call" in run.detail(2)


def test_a_missing_or_a_wrong_call_that_goes_unchecked_is_a_gateway_fault(matrix, monkeypatch):
    monkeypatch.setattr(ToolCallValidator, "_check_tool_choice", lambda *_: None)
    monkeypatch.setattr(AllowedCallsCheck, "__call__", lambda _, deltas: deltas)
    # The same code finds an unknown tool, so case 5 fails too.
    assert matrix(good_model_except(2, "No.")).verdicts == all_pass_except(case_2="fault", case_5="fault")
    assert matrix(good_model_except(7, Reply(calls=[PARIS]))).verdicts == all_pass_except(
        case_5="fault", case_7="fault"
    )


def test_a_call_that_does_not_reach_the_client_is_a_gateway_fault(matrix, monkeypatch):
    checked = ToolCallValidator.__call__

    def lose_the_second(self, deltas):
        return checked(self, [delta for delta in deltas if delta != CallEnd(1)])

    monkeypatch.setattr(ToolCallValidator, "__call__", lose_the_second)
    assert matrix(good_model).verdicts == all_pass_except(case_6="fault")


def test_an_executor_that_runs_a_repeated_call_is_a_gateway_fault(matrix, monkeypatch):
    monkeypatch.setattr(ToolSimulator, "run", lambda self, call: self.payments.append(call.id) or "Done.")
    run = matrix(good_model)
    assert run.verdicts == all_pass_except(case_8="fault") and "made 2 times" in run.detail(8)


@pytest.mark.parametrize("reply", ["It is paid.", Reply(calls=[Call("pay_invoice", {"invoice": "B-1"})])])
def test_if_the_model_does_not_repeat_its_call_the_client_does(matrix, reply):
    run = matrix(good_model_except(8, reply, after_results=True))
    assert run.verdict(8) == "pass" and "The client repeated" in run.detail(8)


@pytest.mark.parametrize(
    ("case", "reply", "message"),
    [
        (1, "", "no text"),
        (1, Reply(calls=[PAY]), "unknown_tool"),
        (1, Reply("I", finish="content_filter"), "cut the reply short"),
        (2, "No.", "required_call"),
        (2, Reply(calls=[PARIS], fault=Fault.cut_call()), "cut the reply short"),
        (2, Reply(finish="malformed_call"), "malformed"),
        (6, Reply(calls=[PARIS]), "one call instead of two"),
        (6, Reply(calls=[PARIS, Call("get_weather", {})]), "missing_field"),
        (7, Reply(calls=[PARIS]), "required_call"),
        (8, "No.", "required_call"),
    ],
)
def test_a_mistake_of_the_model_is_reported_as_declined(matrix, case, reply, message):
    run = matrix(good_model_except(case, reply))
    assert run.verdicts == all_pass_except(**{f"case_{case}": "declined"})
    assert run.code == 0 and message in run.detail(case)


@every_route
@pytest.mark.parametrize("fault", [Fault.status(503), Fault.no_terminal()], ids=lambda fault: fault.kind)
def test_a_failing_provider_fails_each_case_without_retries(matrix, route, fault):
    run = matrix(lambda _: fault, route)
    assert run.code == 1 and set(run.verdicts) - {"unsupported"} == {"error"}
    assert len(run.sim.requests) == 2 * run.verdicts.count("error")


@pytest.mark.parametrize("case", [6, 8])
@pytest.mark.clause("A10")
def test_a_history_that_the_provider_refuses_is_a_gateway_fault(matrix, case):
    run = matrix(good_model_except(case, Fault.status(400), after_results=True))
    assert run.verdicts == all_pass_except(**{f"case_{case}": "fault"}) and "sent back as history" in run.detail(case)


@pytest.mark.clause("G7")
def test_a_rejected_state_id_is_dropped_and_the_retry_is_counted(matrix):
    run = matrix(good_model_except(8, Reply(calls=[PAY, TOKYO])), "gigachat-v1")
    assert run.verdict(8) == "pass"
    assert all("history.refused_state_dropped" in cell["rules"] for cell in run.cells(8))
    assert run.report["requests"] == {"planned": 16, "possible_repeats": 2, "sent": 18}


@pytest.mark.clause("X6")
def test_the_providers_own_text_is_always_shown(matrix):
    run = matrix(lambda _: Fault.status(402, "Something odd"))
    assert "Something odd" in run.cells(1)[0]["detail"] and "gateway explain" not in run.out


def test_an_empty_balance_ends_the_matrix_at_once(matrix):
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
def test_a_case_that_needs_a_missing_capability_is_unsupported_and_sends_nothing(matrix, keys, cases, requests):
    run = matrix(good_model, model_keys=keys)
    assert run.verdicts == all_pass_except(**{f"case_{case}": "unsupported" for case in cases})
    assert (run.code, run.report["requests"]["planned"], len(run.sim.requests)) == (0, requests, requests)


@pytest.mark.parametrize(("reply", "verdict"), [("No.", "unsupported"), (Reply(calls=[TIME]), "pass")])
def test_a_missing_call_is_unsupported_if_the_route_cannot_force_one(matrix, reply, verdict):
    run = matrix(good_model_except(7, reply), "openai-chat", profile={"dialect": "ollama"})
    assert run.verdicts == all_pass_except(case_7=verdict)
    assert all("tool_choice.unenforced" in cell["rules"] for cell in run.cells(7))


def test_with_on_loss_reject_the_lossy_cases_are_unsupported(matrix):
    run = matrix(good_model, "openai-chat", profile={"dialect": "ollama", "on_loss": "reject"})
    assert (run.code, run.verdict(1), run.verdict(7)) == (0, "pass", "unsupported") and "on_loss" in run.detail(7)


def test_a_model_that_the_provider_says_has_no_functions_is_unsupported(matrix):
    refusal = Fault.status(422, "Requested model does not support functions")
    run = matrix(lambda seen: refusal if seen.functions else "Hello")
    assert (run.code, run.verdicts) == (0, ["pass"] + ["unsupported"] * 7)

"""`examples/tool_loop.py`, on every provider."""

import json
import runpy
import sys

import pytest

from tests.harness.samples import ROOT
from tests.harness.sites import ALIAS
from tests.simulators import Call, Reply

REFUND = Call("refund", {"order": "A1", "reason": "damaged"})


@pytest.fixture
def run_example(monkeypatch):
    def run(gateway):
        monkeypatch.setenv("GATEWAY_URL", gateway.url)
        monkeypatch.setattr(sys, "argv", ["tool_loop.py", ALIAS])
        return runpy.run_path(str(ROOT / "examples" / "tool_loop.py"), run_name="__main__")

    return run


def test_the_loop_runs_what_is_allowed_and_valid_and_refunds_once(lab, route, run_example, capsys):
    sim, gateway = lab.site(route)
    calls = [
        Call("find_order", {"order": "A1"}),
        Call("drop_orders"),
        Call("refund", {"order": "A1", "reason": "bored"}),
        REFUND,
        Call("refund", {"reason": "late", "order": "A1"}),
    ]
    sim.script(*(Reply(calls=[call]) for call in calls), "Refunded.")
    assert run_example(gateway)["refunds"] == [REFUND.arguments]
    assert capsys.readouterr().out.endswith("Refunded.\n")
    found, unknown, invalid, first, again = [result.text for result in sim.requests[-1].seen.results]
    assert ("kettle" in found, "no such tool" in unknown, "not one of" in invalid) == (True, True, True)
    assert json.loads(first) == json.loads(again)
    assert not sim.refusals


def test_a_cut_off_reply_ends_the_loop(lab, run_example):
    sim, gateway = lab.site("gigachat-v1")
    sim.script(Reply(calls=[REFUND], finish="length"))
    with pytest.raises(SystemExit, match="length"):
        run_example(gateway)

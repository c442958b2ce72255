"""Whole upstream bodies and event sequences."""

import pytest

from tests.harness.samples import APPLY_PATCH, CLOCK, PATCH, WEATHER, outputs_for, user
from tests.harness.snapshots import transcript
from tests.simulators import Call, Fault, Reply

USAGE = (20, 5, 8)
OMSK = Call("weather", {"city": "Omsk"})

# The reply, the request, and the status that the response must end with.
CASES = {
    "text": (Reply("Hello.", usage=USAGE), {"instructions": "Be brief.", "max_output_tokens": 64}, "completed"),
    "reasoning": (
        Reply("4", reasoning="2 and 2.", usage=USAGE),
        {"reasoning": {"effort": "medium", "summary": "auto"}},
        "completed",
    ),
    "call": (Reply("Looking.", calls=[OMSK], usage=USAGE), {"tools": [WEATHER]}, "completed"),
    "parallel": (Reply(calls=[OMSK, Call("clock")], usage=USAGE), {"tools": [WEATHER, CLOCK]}, "completed"),
    "patch": (Reply(calls=[Call("apply_patch", {"input": PATCH})], usage=USAGE), {"tools": [APPLY_PATCH]}, "completed"),
}
ENDINGS = {
    "length": (Reply("So", finish="length", usage=USAGE), "incomplete"),
    "filter": (Reply("So", finish="content_filter", usage=USAGE), "incomplete"),
    "malformed_call": (Reply("So", finish="malformed_call", usage=USAGE), "failed"),
    "cut": (Reply("So", fault=Fault.cut()), "failed"),
    "malformed": (Reply("So", fault=Fault.malformed()), "failed"),
    "second_terminal": (Reply("So", fault=Fault.second_terminal(), usage=USAGE), "failed"),
    "timeout": (Reply("So", fault=Fault.stall()), "failed"),
    "overflow": (Fault.overflow(), None),
    "unpaid": (Fault.status(402), None),
}


@pytest.mark.clause("S3", "S4", "S5", "S6", "S7", "S13", "A10")
@pytest.mark.parametrize("case", CASES)
def test_turn(lab, route, case, snapshot):
    reply, fields, status = CASES[case]
    if (route, case) == ("openai-responses", "patch"):
        reply = Reply(calls=[Call("apply_patch", PATCH)], usage=USAGE)
    sim, gateway = lab.site(route)
    sim.script(reply)
    answer = gateway.stream(**fields)
    assert answer.status == status
    # A call is shown on its way back up too, in the body of the next turn.
    next_turn = None
    if results := outputs_for(answer.done):
        later = gateway.stream([user("Hi"), *answer.done, *results], **fields)
        assert later.status == "completed"
        next_turn = later, sim.requests[-1].body
    assert transcript(answer, sim.requests[0].body, next_turn) == snapshot


@pytest.mark.clause("S7", "S8", "S9", "S11", "E1", "E3")
@pytest.mark.parametrize("ending", ENDINGS)
def test_ending(lab, mode, ending, snapshot):
    reply, status = ENDINGS[ending]
    sim, gateway = lab.site(f"gigachat-{mode}", model_keys={"timeout": 1 if ending == "timeout" else 30})
    sim.script(reply)
    answer = gateway.stream()
    assert (answer.response and answer.status) == status
    assert transcript(answer) == snapshot

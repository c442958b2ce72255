"""Real Codex with `gateway setup codex --websocket`."""

import pytest

from tests.clients.relay import Relay
from tests.clients.workstation import PATCH, calling
from tests.simulators import Fault

pytestmark = pytest.mark.clients


@pytest.mark.clause("S10")
@pytest.mark.pitfall(33)
@pytest.mark.parametrize("cuts", [0, 1])
def test_edits_a_file_and_recovers_when_the_socket_is_cut(workstation, lab, cuts):
    sim, gateway = lab.built_in()
    relay = lab.enter_context(Relay(gateway.port))
    workstation.set_up("codex", f"http://127.0.0.1:{relay.port}/v1", "--websocket")
    replies = [calling("exec_command", cmd="echo once >> ran"), *[None] * cuts, calling("apply_patch", input=PATCH)]
    replies = iter([*replies, "Done."])

    def brain(_):
        if (reply := next(replies)) is None:
            relay.cut()
        # The account has one slot, so the next request is served only if the gateway cancels this one.
        return reply or Fault.stall()

    sim.brain = brain

    run = workstation.codex("Edit it.")

    assert run.answer == "Done."
    assert workstation.is_edited
    assert (workstation.project / "ran").read_text() == "once\n"
    assert [line for line in relay.request_lines if "responses" in line] == ["GET /v1/responses"] * (1 + cuts)
    assert [len(request.seen.results) for request in sim.requests] == [0, *[1] * (1 + cuts), 2]
    assert not sim.refusals


def test_compacts_and_continues_with_only_the_summary(workstation, lab):
    sim, gateway = lab.built_in()
    workstation.set_up("codex", gateway.url, "--websocket")
    sim.script(calling("exec_command", (118_000, 10), cmd="echo one"), "The summary.", "Done.")

    assert workstation.codex("Do the work.").answer == "Done."

    assert [len(request.seen.calls) for request in sim.requests] == [0, 1, 0]
    assert "The summary." in sim.requests[-1].seen.text
    assert not sim.refusals

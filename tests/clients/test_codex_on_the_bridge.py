"""Real Codex on the routes of a profile file."""

import pytest

from gateway.core.rules import ODDITY, RULES
from tests.clients.workstation import PATCH, readme_config
from tests.simulators import Call, Reply, oddities
from tests.simulators.anthropic.models import Model

pytestmark = pytest.mark.clients

BRIDGE = ["anthropic", "gemini", "openai-chat", "openai-responses"]


def thinking(name, **arguments):
    return Reply(reasoning="Let me see.", calls=[Call(name, arguments)])


@pytest.mark.pitfall(8, 14)
@pytest.mark.parametrize("route", BRIDGE)
def test_runs_a_command_and_patches_a_file(workstation, lab, route):
    sim, gateway = lab.site(route)
    workstation.configure_codex(readme_config(gateway.port), model="gw-model")
    # OpenAI's own API takes a freeform tool as it is.
    patch = Reply(calls=[Call("apply_patch", PATCH if route == "openai-responses" else {"input": PATCH})])
    sim.script(thinking("exec_command", cmd="echo $((6 * 7))"), patch, "Done.")

    run = workstation.codex("Do the work.")

    assert (run.answer, run.warnings) == ("Done.", [])
    assert workstation.is_edited
    assert "\n42\n" in sim.requests[-1].seen.results[0].text
    assert not sim.refusals


@pytest.mark.clause("S14")
def test_finishes_a_tool_loop_on_a_server_that_has_every_harmless_oddity(workstation, lab, request_log):
    sim, gateway = lab.site("openai-chat", profile={"dialect": "vllm"})
    workstation.configure_codex(readme_config(gateway.port), model="gw-model")
    calls = [Call("exec_command", {"cmd": "echo $((6 * 7))"}), Call("apply_patch", {"input": PATCH})]
    for call in calls:
        sim.script(Reply("\n<think>Hm.</think>Now\udcaf", calls=[call], raw_finish="TOOL_USE", fault=oddities.ALL))
    sim.script(Reply(["Done \ud83d", "\udc4d"], fault=oddities.ALL))

    run = workstation.codex("Do the work.")

    assert (run.answer, run.warnings) == ("Done 👍", [])
    assert workstation.is_edited
    assert "\n42\n" in sim.requests[-1].seen.results[0].text
    assert (len(sim.requests), sim.refusals) == (3, [])
    assert [rule.id for rule in RULES.values() if rule.effect is ODDITY and rule.id not in str(request_log)] == []


@pytest.mark.clause("A10")
@pytest.mark.pitfall(9)
def test_one_thread_is_resumed_on_each_provider_in_turn(workstation, lab):
    routes = ["gigachat-v1", *BRIDGE, "gigachat-v2"]
    sites = {route: lab.profile(route, alias=route) for route in routes}
    gateway = lab.gateway(lab.variables(*(profile for _, profile in sites.values())))
    workstation.configure_codex(readme_config(gateway.port), model_reasoning_effort="medium")

    # The last turn comes back to a provider that has state of its own in the middle of the history.
    for turn, route in enumerate([*routes, "anthropic"]):
        sim, _ = sites[route]
        sim.script(thinking("exec_command", cmd=f"echo step {turn}"), f"Done {turn}.")

        run = workstation.codex("--model", route, *(["resume", "--last"] if turn else []), "Go on.")

        assert run.answer == f"Done {turn}."
        results = sim.requests[-1].seen.results
        assert [f"step {step}" in result.text for step, result in enumerate(results)] == [True] * (turn + 1)
        assert not sim.refusals


@pytest.mark.clause("A11")
@pytest.mark.pitfall(8, 34)
def test_on_anthropic_the_second_turn_reads_the_cache_and_keeps_its_bound_thinking(workstation, lab):
    sim, gateway = lab.site("anthropic", model="claude-opus-5-5")
    workstation.configure_codex(readme_config(gateway.port), model="gw-model")
    sim.script(thinking("exec_command", cmd="echo one"), Reply("Done.", reasoning="That was all."), "Yes.")

    first = workstation.codex("Do the work.").events[-1]["usage"]
    both = workstation.codex("resume", "--last", "Are you sure?").events[-1]["usage"]

    *_, previous, last = sim.requests
    assert both["cached_input_tokens"] - first["cached_input_tokens"] == previous.seen.tokens
    blocks = [block["type"] for message in last.body["messages"] for block in message["content"]]
    assert blocks.count("thinking") == 2
    # The gateway may ask for a block whose prefix changed to be dropped, so a 200 alone would prove nothing.
    assert sim.seals.unbound(last.body, Model.named("claude-opus-5-5")) == []
    assert not sim.refusals

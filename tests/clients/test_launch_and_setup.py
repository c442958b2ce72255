"""`gateway launch` and `gateway setup` with the real clients."""

import shlex

import pytest

from tests.clients.workstation import AFTER, BEFORE, EXEC, PATCH, RUN, CodexRun, OpenCodeRun, calling
from tests.harness.sites import ROUTES
from tests.simulators import Call, Reply
from tests.simulators.gigachat import GigaChat

pytestmark = pytest.mark.clients


@pytest.fixture
def sim():
    with GigaChat() as sim:
        yield sim
    assert not sim.refusals


@pytest.mark.parametrize("flags", [[], ["--websocket"]], ids=["http", "websocket"])
def test_launched_codex_edits_a_file_and_inherits_no_credential(workstation, sim, flags):
    before = workstation.codex_config.read_bytes()
    sim.script(calling("apply_patch", input=PATCH), calling("exec_command", cmd="env"), "Done.")

    run = CodexRun(workstation.gateway("launch", "codex", *flags, "--", *EXEC, "Edit it.", variables=sim.env()))

    assert (run.answer, run.warnings) == ("Done.", [])
    assert workstation.is_edited
    variables = run.items("command_execution")[0]["aggregated_output"]
    assert "GIGACHAT_SCOPE" in variables and sim.key not in variables
    assert workstation.codex_config.read_bytes() == before


@pytest.mark.parametrize("flags", [[], ["--responses"]], ids=["chat", "responses"])
def test_launched_opencode_edits_a_file(workstation, sim, flags):
    before = workstation.opencode_config.read_bytes()
    sim.script(
        calling("read", filePath="app.py"),
        calling("edit", filePath="app.py", oldString=BEFORE, newString=AFTER),
        ["All ", "done."],
    )

    run = OpenCodeRun(workstation.gateway("launch", "opencode", *flags, "--", *RUN, "Edit it.", variables=sim.env()))

    assert (run.answer, run.status) == ("All done.", 0)
    assert workstation.is_edited
    assert {request.seen.model for request in sim.requests} == {"GigaChat-2-Max"}
    assert workstation.opencode_config.read_bytes() == before


@pytest.mark.pitfall(8)
@pytest.mark.parametrize("route", ["anthropic", "gemini", "openai-chat", "openai-responses"])
def test_launched_opencode_edits_a_file_on_a_route_of_a_profile_file(workstation, lab, route):
    # OpenCode adds fields that depend on the model's name, so the alias is the provider's own.
    sim, profile = lab.profile(route, alias=ROUTES[route].simulator.model or "gpt-5")
    write = Call("bash", {"command": f"printf %s {shlex.quote(AFTER)} > app.py", "description": "Writes it"})
    sim.script(Reply(reasoning="Let me see.", calls=[write]), "Done.")

    run = OpenCodeRun(
        workstation.gateway("launch", "opencode", "--", *RUN, "Edit it.", variables=lab.variables(profile))
    )

    assert (run.answer, run.status) == ("Done.", 0)
    assert workstation.is_edited
    assert not sim.refusals


def test_codex_accepts_the_config_that_setup_wrote_for_a_gateway_with_a_key(workstation, lab):
    key = {"GATEWAY_API_KEY": "a-key-for-this-test"}
    sim, gateway = lab.built_in(key)

    workstation.set_up("codex", gateway.url, "--model", "GigaChat-3-Ultra", variables=key)
    run = workstation.codex("--strict-config", "Hi", variables=key)

    assert (run.answer, run.warnings) == ("Hello", [])
    assert sim.requests[0].seen.model == "GigaChat-3-Ultra"

"""`gateway launch` and `gateway setup` with the real clients."""

import pytest

from tests.clients.desk import AFTER, BEFORE, EXEC, PATCH, RUN, CodexRun, OpenCodeRun, calling
from tests.simulators.gigachat import GigaChat

pytestmark = pytest.mark.clients


@pytest.fixture
def sim():
    with GigaChat() as sim:
        yield sim
    assert not sim.refusals


def test_launched_codex_edits_a_file_and_cannot_read_the_credential(desk, sim):
    before = desk.codex_config.read_bytes()
    sim.script(calling("apply_patch", input=PATCH), calling("exec_command", cmd="env"), "Done.")

    run = CodexRun(desk.gateway("launch", "codex", "--", *EXEC, "Edit it.", variables=sim.env()))

    assert (run.answer, run.warnings) == ("Done.", [])
    assert desk.is_edited
    variables = run.items("command_execution")[0]["aggregated_output"]
    assert "GIGACHAT_SCOPE" in variables and sim.key not in variables
    assert desk.codex_config.read_bytes() == before


@pytest.mark.parametrize("flags", [[], ["--responses"]], ids=["chat", "responses"])
def test_launched_opencode_edits_a_file(desk, sim, flags):
    before = desk.opencode_config.read_bytes()
    sim.script(
        calling("read", filePath="app.py"),
        calling("edit", filePath="app.py", oldString=BEFORE, newString=AFTER),
        ["All ", "done."],
    )

    run = OpenCodeRun(desk.gateway("launch", "opencode", *flags, "--", *RUN, "Edit it.", variables=sim.env()))

    assert (run.answer, run.status) == ("All done.", 0)
    assert desk.is_edited
    assert {request.seen.model for request in sim.requests} == {"GigaChat-2-Max"}
    assert desk.opencode_config.read_bytes() == before


def test_codex_takes_what_setup_wrote_for_a_gateway_with_a_key(desk, lab):
    key = {"GATEWAY_API_KEY": "a-key-for-this-test"}
    sim, gateway = lab.built_in(key)

    desk.set_up("codex", gateway.url, "--model", "GigaChat-3-Ultra", variables=key)
    run = desk.codex("--strict-config", "Hi", variables=key)

    assert (run.answer, run.warnings) == ("Hello", [])
    assert sim.requests[0].seen.model == "GigaChat-3-Ultra"

"""The real Claude Code, started by `gateway launch claude` or configured by `gateway setup claude`."""

import json

import pytest

from tests.clients.workstation import AFTER, calling
from tests.harness.samples import picture
from tests.simulators import Call, Fault, Reply, Search

pytestmark = pytest.mark.clients
pitfall = pytest.mark.pitfall

NOWHERE = "http://127.0.0.1:9"
QUIET = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",  # So that a sub-agent's requests come in a fixed order.
    "CLAUDE_CODE_MAX_RETRIES": "1",
    "ANTHROPIC_BASE_URL": NOWHERE,  # In case our settings are not applied.
}
PRINT = ("--output-format", "json", "--allowedTools", "Write,Read,Bash,Agent,WebSearch", "--print")
# A user who normally works with another provider.
OWN_SETTINGS = {
    "model": "own-model",
    "apiKeyHelper": "echo own-secret",
    "env": {
        "ANTHROPIC_BASE_URL": NOWHERE,
        "ANTHROPIC_AUTH_TOKEN": "own-secret",
        "ANTHROPIC_MODEL": "own-model",
        "ANTHROPIC_DEFAULT_SONNET_MODEL": "own-model",
        "CLAUDE_CODE_SUBAGENT_MODEL": "own-model",
    },
}


def settings_file(workstation, settings):
    file = workstation.home / ".claude" / "settings.json"
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(settings))
    return file


def result_of(process):
    assert process.returncode == 0, process.stdout + process.stderr
    return json.loads(process.stdout)


def launch(workstation, variables, *arguments):
    return result_of(workstation.gateway("launch", "claude", "--", *PRINT, *arguments, variables=QUIET | variables))


@pytest.mark.clause("A10", "A11")
@pitfall(8, 11, 15, 27)
def test_it_writes_a_file_reads_an_image_runs_a_sub_agent_resumes_and_compacts(workstation, lab, route):
    sim, profile = lab.profile(route, model_keys={"context_window": 150_000})
    variables, file = lab.variables(profile), settings_file(workstation, OWN_SETTINGS)
    image = workstation.project / "red.png"
    image.write_bytes(picture("PNG"))
    write = Call("Write", {"file_path": str(workstation.project / "new.py"), "content": AFTER})
    sim.script(
        Reply("Writing.", reasoning="Let me see.", calls=[write]),
        calling("Read", file_path=str(image)),
        calling("ToolSearch", query="select:WebFetch", max_results=1),
        calling("Agent", description="Count", prompt="Count the files.", subagent_type="Explore", model="sonnet"),
        Reply("There are three files.", reasoning="Easy."),
        Reply(["All ", "done."], reasoning="Good."),
    )

    first = launch(workstation, variables, "Do the work.")

    assert (first["result"], (workstation.project / "new.py").read_text(encoding="utf-8")) == ("All done.", AFTER)
    assert first["modelUsage"]["gw-model"]["contextWindow"] == 150_000
    start, *_, sub_agent, last = (request.seen for request in sim.requests)
    assert ("WebFetch" in start.names, "WebFetch" in last.names) == (False, True)
    assert "Count the files." in sub_agent.text and "Do the work." not in sub_agent.text
    assert "There are three files." in last.results[-1].text
    assert [media.mime for media in last.media] == ["image/png"]

    sim.script(calling("Bash", command="env"), Fault.overflow(), "<summary>We wrote new.py.</summary>", "Going on.")

    second = launch(workstation, variables, "--resume", first["session_id"], "Once more.")

    resumed, overflowed, _, compacted = (request.seen for request in sim.requests[6:])
    assert resumed.messages[: len(last.messages)] == last.messages
    assert "GATEWAY_CONFIG" in overflowed.results[-1].text and sim.key not in overflowed.text
    assert (second["result"], "We wrote new.py." in compacted.text) == ("Going on.", True)
    assert (sim.refusals, json.loads(file.read_text())) == ([], OWN_SETTINGS)


def run_after_setup(workstation, gateway, prompt):
    workstation.set_up("claude", gateway.url)
    return result_of(workstation.run("claude", *PRINT, prompt, variables=QUIET))["result"]


def test_the_lines_of_setup_send_the_key_and_a_wrong_key_is_not_retried(workstation, office):
    sim, gateway = office.site()
    key = {"GATEWAY_API_KEY": office.key("ann")}
    notes = workstation.gateway("setup", "claude", "--write", "--url", gateway.url, variables=key).stderr
    (export,) = [line for line in notes.splitlines() if line.startswith("export ")]
    command = ("sh", "-c", f'{export}; exec claude "$@"', "sh", *PRINT, "Hi")

    assert result_of(workstation.run(*command, variables=QUIET | key))["result"] == "Hello"
    refused = workstation.run(*command, variables=QUIET | {"GATEWAY_API_KEY": "wrong", "CLAUDE_CODE_MAX_RETRIES": "3"})

    assert (refused.returncode, len(sim.requests)) == (1, 1)
    assert "401" in json.loads(refused.stdout)["result"]
    assert sorted(row["status"] for row in office.rows(gateway, 3)) == [200, 200, 401]


@pytest.mark.parametrize("alias", ["gw-model", "claude-opus-5-6"])
def test_it_compacts_before_the_models_window_is_full(workstation, lab, alias):
    sim, gateway = lab.site("anthropic", alias=alias, model_keys={"context_window": 100_000})
    read = {"file_path": str(workstation.app)}
    sim.script(
        calling("Read", usage=(30_000, 10), **read),
        calling("Read", usage=(75_000, 10), **read),
        "<summary>We read app.py.</summary>",
        "Going on.",
    )

    assert run_after_setup(workstation, gateway, "Read it.") == "Going on."
    assert "We read app.py." in sim.requests[3].seen.text


@pytest.mark.clause("S12")
@pitfall(22, 26)
def test_it_never_runs_a_call_that_was_cut_off(workstation, lab):
    sim, gateway = lab.site("anthropic")
    write = Call("Write", {"file_path": str(workstation.app.with_name("new.py")), "content": AFTER})
    sim.script(Reply("So", calls=[write], fault=Fault.cut()), Reply("So", calls=[write], finish="length"), "Gave up.")

    assert run_after_setup(workstation, gateway, "Write it.") == "Gave up."
    assert not workstation.app.with_name("new.py").exists()


@pytest.mark.parametrize("route", ["anthropic", "openai-responses"])
def test_its_web_search_runs_at_the_provider(workstation, lab, route):
    sim, gateway = lab.site(route)
    sim.script(
        calling("ToolSearch", query="select:WebSearch", max_results=1),
        calling("WebSearch", query="snow in Omsk"),
        Reply("It snows.", search=Search()),
        "Done.",
    )

    assert run_after_setup(workstation, gateway, "Search.") == "Done."
    assert all(text in sim.requests[-1].seen.results[-1].text for text in ("It snows.", "https://example.com/page"))

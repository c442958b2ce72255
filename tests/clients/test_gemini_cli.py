"""Real Gemini CLI, started by `gateway launch` or configured by `gateway setup`."""

import json
import random
import re

import pytest

from tests.clients.workstation import calling
from tests.harness.samples import png
from tests.harness.sites import ALIAS
from tests.simulators import Call, Fault, Reply, Search
from tests.simulators.anthropic.models import Model

pytestmark = pytest.mark.clients

SETTINGS = """\
{
  // A comment of the user's.
  "security": {"auth": {"selectedType": "gemini-api-key"}},
  "privacy": {"usageStatisticsEnabled": false},
  "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
  "tools": {"useRipgrep": false}
}
"""
# Its default address is on loopback too, in case our settings are not applied.
QUIET = {"GOOGLE_GEMINI_BASE_URL": "http://127.0.0.1:9", "GEMINI_CLI_NO_RELAUNCH": "true"}
RUN = ("--skip-trust", "--approval-mode", "yolo", "--output-format", "json", "--prompt")
REPORT = {"SummaryOfFindings": "It prints.", "ExplorationTrace": ["Read app.py"], "RelevantLocations": []}


@pytest.fixture
def settings(workstation):
    file = workstation.home / ".gemini" / "settings.json"
    file.parent.mkdir()
    file.write_text(SETTINGS)
    return file


@pytest.fixture
def launch(workstation, settings):
    def launch(variables, prompt, *arguments):
        return workstation.gateway("launch", "gemini", "--", *arguments, *RUN, prompt, variables=QUIET | variables)

    yield launch
    assert settings.read_text() == SETTINGS


def answer(process):
    assert process.returncode == 0, process.stdout + process.stderr
    return json.loads(process.stdout)["response"]


def thinking(name, **arguments):
    return Reply(reasoning="Let me see.", calls=[Call(name, arguments)])


@pytest.mark.clause("A10", "A11")
@pytest.mark.pitfall(8, 11)
def test_writes_a_file_reads_an_image_runs_a_sub_agent_and_resumes(workstation, lab, launch, route):
    sim, profile = lab.profile(route)
    variables = lab.variables(profile)
    (workstation.project / "pic.png").write_bytes(png(1))
    sim.script(
        thinking("write_file", file_path="new.txt", content="Привет\u2028!\n"),
        thinking("read_file", file_path="pic.png"),
        thinking("invoke_agent", agent_name="codebase_investigator", prompt="What does app.py do?"),
        thinking("complete_task", report=REPORT),
        ["All ", "done."],
        "Yes.",
    )

    assert answer(launch(variables, "Do the work.")) == "All done."
    assert answer(launch(variables, "Are you sure?", "--resume", "latest")) == "Yes."

    assert (workstation.project / "new.txt").read_text(encoding="utf-8") == "Привет\u2028!\n"
    _, second, third, sub_agent, last, resumed = (request.seen for request in sim.requests)
    assert last.messages[: len(second.messages)] == second.messages
    assert [media.data for media in third.media] == [media.data for media in resumed.media] == [png(1)]
    assert "complete_task" in sub_agent.names
    assert "It prints." in last.results[-1].text
    assert [call.name for call in resumed.calls] == ["write_file", "read_file", "invoke_agent"]
    assert "Are you sure?" in resumed.messages[-1].text
    assert not sim.refusals


@pytest.mark.pitfall(8)
def test_large_signatures_return_to_gemini_and_a_long_tool_output_is_saved(lab, launch):
    """Gemini CLI names the file for a long output after the call's id, so that id cannot hold the signature."""
    sim, profile = lab.profile("gemini")
    sim.script(thinking("run_shell_command", command="seq 30000"), "Done.")

    assert answer(launch(lab.variables(profile), "Count.")) == "Done."

    request = sim.requests[-1]
    assert re.search(r"For full output see: \S+\.txt", request.seen.results[0].text)
    (call,) = [part for content in request.body["contents"] for part in content["parts"] if "functionCall" in part]
    assert not call["thoughtSignature"].startswith("c2tpcF90aG91Z2h0")  # The placeholder.
    assert not sim.refusals


@pytest.mark.pitfall(8, 11, 34)
def test_on_anthropic_parallel_calls_keep_their_images_and_their_bound_thinking(workstation, lab, launch):
    sim, profile = lab.profile("anthropic", model="claude-opus-5-5")
    for shade in (1, 2):
        (workstation.project / f"{shade}.png").write_bytes(png(shade))
    calls = [Call("read_file", {"file_path": name}) for name in ("1.png", "app.py", "2.png")]
    sim.script(Reply("Looking.", reasoning="Hm.", calls=calls), thinking("list_directory", dir_path="."), "Done.")

    assert answer(launch(lab.variables(profile), "Look.")) == "Done."

    last = sim.requests[-1]
    assert [[media.data for media in result.media] for result in last.seen.results[:3]] == [[png(1)], [], [png(2)]]
    assert [block["type"] for message in last.body["messages"] for block in message["content"]].count("thinking") == 2
    assert sim.seals.unbound(last.body, Model.named("claude-opus-5-5")) == []
    assert not sim.refusals


def test_searches_and_compresses_at_the_models_own_window_with_a_served_alias(lab, launch):
    sim, profile = lab.profile("gigachat-v2", model_keys={"context_window": 16_000})
    variables = lab.variables(profile)
    sim.script(
        calling("google_web_search", usage=(100, 10), query="weather in Omsk"),
        Reply("Снег идёт.", search=Search()),
        Reply(f"It snows. {random.Random(0).randbytes(25_000).hex(' ', 4)}"),  # More than 70% of the window.
    )
    assert answer(launch(variables, "What is the weather?")).startswith("It snows.")
    assert "Снег идёт.[1]" in sim.requests[-1].seen.results[0].text

    sim.brain = lambda seen: "Short." if seen.functions else "<state_snapshot>It snows in Omsk.</state_snapshot>"
    assert answer(launch(variables, "And now?", "--resume", "latest")) == "Short."

    assert "<state_snapshot>It snows in Omsk." in sim.requests[-1].seen.text
    assert not sim.refusals


@pytest.mark.clause("S12")
@pytest.mark.pitfall(22, 26)
def test_a_broken_stream_is_retried_and_its_call_is_not_run(workstation, lab, launch):
    sim, profile = lab.profile("openai-chat")
    write = Call("write_file", {"file_path": "new.txt", "content": "x"})
    sim.script(Reply("Writing.", calls=[write], fault=Fault.cut(), pace=0.05), Fault.status(400))

    process = launch(lab.variables(profile), "Write it.")

    assert (process.returncode != 0, len(sim.requests)) == (True, 2)
    assert "provider_failure" in process.stderr
    assert not (workstation.project / "new.txt").exists()


def test_accepts_what_setup_wrote_and_can_choose_another_alias(workstation, lab, settings):
    key = {"GATEWAY_API_KEY": "a-key-for-this-test"}
    (_, first), (sim, second) = lab.profile("anthropic"), lab.profile("openai-chat", alias="team/qwen:7b")
    gateway = lab.gateway(lab.variables(first, second) | key)

    done = workstation.gateway("setup", "gemini", "--write", "--url", gateway.url, "--model", ALIAS, variables=key)
    exports = [line for line in done.stderr.splitlines() if line.startswith("export ")]
    script = "\n".join([*exports, 'exec gemini "$@"'])
    process = workstation.run("sh", "-c", script, "sh", "--model", "team/qwen:7b", *RUN, "Hi", variables=QUIET | key)

    assert (answer(process), len(sim.requests)) == ("Hello", 1)
    assert "A comment of the user's." in settings.read_text()

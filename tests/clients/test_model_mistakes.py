"""Real agents on a model that makes mistakes."""

import json

import pytest

from tests.clients.test_claude_code import PRINT, QUIET
from tests.clients.workstation import AFTER, EXEC, PATCH, calling, readme_config
from tests.harness.mistakes import CALLS_AS_TEXT, OLLAMA_PARSE_ERROR, call_as_text
from tests.simulators import Call, Reply

pytestmark = [pytest.mark.clients, pytest.mark.clause("S16", "S17")]


def unusable_replies(tool):
    texts = [call_as_text(tool, markup) for markup in CALLS_AS_TEXT]
    return [Reply(""), Reply("\n\n"), Reply(reasoning=texts[0]), *texts, OLLAMA_PARSE_ERROR]


def test_codex_finishes_an_edit_after_each_mistake(workstation, lab):
    sim, gateway = lab.site("openai-chat", profile={"dialect": "ollama"})
    workstation.configure_codex(readme_config(gateway.port), model="gw-model")
    echo = {"cmd": "echo $((6 * 7))"}
    mistakes = unusable_replies("exec_command")
    for mistake in mistakes:
        sim.script(mistake, calling("exec_command", **echo))
    misspelled = [
        Call("functions.Exec_Command", echo),
        Call("exec_command", {**echo, "yield_time_ms": 10000.0}),
        Call("exec_command", json.dumps(json.dumps(echo))),
    ]
    sim.script(Reply(calls=misspelled), calling("apply_patch", path="app.py", patch=PATCH), "Done.")

    run = workstation.codex("Do the work.")

    assert (run.answer, run.warnings) == ("Done.", [])
    assert workstation.is_edited
    *commands, _ = sim.requests[-1].seen.results
    assert ["\n42\n" in result.text for result in commands] == [True] * (len(mistakes) + len(misspelled))
    assert not sim.refusals


@pytest.mark.parametrize(
    ("mistake", "cause", "model_calls"),
    [
        # Codex sends a request six times if it fails in the stream, and once if it gets a 400.
        (Reply("\n\n"), "empty reply", 18),
        (call_as_text("exec_command"), "tool call as text", 18),
        (OLLAMA_PARSE_ERROR, "could not parse", 3),
    ],
    ids=["empty", "text", "unparsed"],
)
def test_codex_stops_if_the_mistake_persists(workstation, lab, mistake, cause, model_calls):
    sim, gateway = lab.site("openai-chat", profile={"dialect": "ollama"})
    workstation.configure_codex(readme_config(gateway.port), model="gw-model")
    sim.brain = lambda _: mistake

    done = workstation.run("codex", *EXEC, "Do the work.")

    last = json.loads(done.stdout.splitlines()[-1])
    assert (done.returncode, last["type"], len(sim.requests)) == (1, "turn.failed", model_calls)
    assert cause in last["error"]["message"]


def claude_code(workstation, gateway):
    workstation.set_up("claude", gateway.url)
    with_default_retries = {name: value for name, value in QUIET.items() if name != "CLAUDE_CODE_MAX_RETRIES"}
    done = workstation.run("claude", *PRINT, "Do the work.", variables=with_default_retries, seconds=90)
    return done.returncode, json.loads(done.stdout)["result"]


def test_claude_code_finishes_an_edit_after_each_mistake(workstation, lab):
    sim, gateway = lab.site("openai-chat", profile={"dialect": "ollama"})
    echo, file = {"command": "echo 42"}, {"file_path": str(workstation.app)}
    mistakes = unusable_replies("Bash")
    for mistake in mistakes:
        sim.script(mistake, calling("Bash", **echo))
    misspelled = [Call("bash", {**echo, "timeout": 10000.0}), Call("Read", json.dumps(json.dumps(file)))]
    sim.script(Reply(calls=misspelled), calling("functions.write", content=AFTER, **file), "Done.")

    assert claude_code(workstation, gateway) == (0, "Done.")

    assert workstation.is_edited
    *commands, _, _ = sim.requests[-1].seen.results
    assert [result.text[:2] for result in commands] == ["42"] * (len(mistakes) + 1)
    assert not sim.refusals


@pytest.mark.parametrize(
    ("mistake", "cause", "model_calls"),
    [
        # Claude Code sends a request once if it fails in the stream, and four times if it gets a 400.
        (Reply(reasoning="Hm."), "empty reply", 3),
        (call_as_text("Bash"), "tool call as text", 3),
        (OLLAMA_PARSE_ERROR, "could not parse", 12),
    ],
    ids=["empty", "text", "unparsed"],
)
def test_claude_code_stops_if_the_mistake_persists(workstation, lab, mistake, cause, model_calls):
    sim, gateway = lab.site("openai-chat", profile={"dialect": "ollama"})
    sim.brain = lambda _: mistake

    status, said = claude_code(workstation, gateway)

    assert (status, len(sim.requests)) == (1, model_calls), said
    assert cause in said

"""Real agents on a model that makes mistakes."""

import json

import pytest

from tests.clients.workstation import EXEC, PATCH, calling, readme_config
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

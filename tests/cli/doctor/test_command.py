import os
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.cli.doctor.models import good_model, good_model_except
from tests.simulators import Fault
from tests.simulators.gigachat import GigaChat


@pytest.fixture
def sim(lab):
    return lab.enter_context(GigaChat())


@pytest.mark.parametrize(
    ("variables", "arguments", "aliases"),
    [
        ({}, [], ["GigaChat-2"]),
        ({"GIGACHAT_MODEL": "GigaChat-3-Pro"}, [], ["GigaChat-3-Pro"]),
        ({}, ["-m", "GigaChat-2-Max", "-m", "GigaChat-2", "-m", "GigaChat-2"], ["GigaChat-2-Max", "GigaChat-2"]),
        ({}, ["--all"], list(GigaChat.models)),
    ],
)
def test_a_dynamic_route_tests_one_model_by_default(doctor, sim, variables, arguments, aliases):
    run = doctor(sim.env() | variables, *arguments)
    assert (run.code, run.aliases) == (0, aliases)
    assert {request.seen.model for request in sim.requests} == set(aliases)
    assert run.report["requests"]["planned"] == len(sim.requests)
    assert sum(exchange.method == "POST" and "oauth" in exchange.path for exchange in sim.traffic) == 1


def test_every_configured_alias_is_tested_unless_one_is_requested(lab, doctor):
    (first, one), (_, two) = lab.profile("gigachat-v1", alias="a"), lab.profile("gigachat-v2", alias="b")
    two["models"].append({"public_alias": "old", "upstream_model": "GigaChat-2", "support_status": "blocked"})
    variables = lab.variables(one, two)
    assert (doctor(variables, "--model", "b").aliases, first.traffic) == (["b"], [])
    assert doctor(variables).aliases == ["a", "b"]
    assert "one of 'a', 'b'" in doctor(variables, "--model", "c").err


def test_an_unknown_alias_is_refused_before_anything_is_spent(doctor, sim):
    run = doctor(sim.env(), "-m", "GigaChat-2", "-m", "gigachat-2-max")
    assert (run.code, sim.requests) == (1, []) and "'GigaChat-2-Max'" in run.err


@pytest.mark.parametrize("arguments", [["--all", "-m", "GigaChat-2"], ["--probe", "--checks-only"]])
def test_options_that_contradict_each_other_are_refused(doctor, sim, arguments):
    assert (doctor(sim.env(), *arguments).code, sim.traffic) == (2, [])


@pytest.mark.clause("X5")
def test_the_operators_key_and_data_are_not_needed_changed_or_printed(doctor, sim, tmp_path):
    token = sim.issue_token()
    own = {"GATEWAY_API_KEY": "planted-key", "GATEWAY_DATA_DIR": str(tmp_path / "data"), "GIGACHAT_ACCESS_TOKEN": token}
    for arguments in ([], ["--json"], ["--probe"]):
        run = doctor(sim.env() | own, *arguments, text=True)
        assert run.code == 0 and not any(secret in run.out + run.err for secret in (sim.key, token, "planted-key"))
    assert list(tmp_path.iterdir()) == []


def test_piped_output_is_a_plain_table_after_the_request_count(doctor, sim):
    sim.brain = good_model_except(7, Fault.status(500))
    run = doctor(sim.env(), text=True)
    lines = run.out.splitlines()
    assert "  6  two parallel calls        unsupported  unsupported" in lines
    assert "  7  a forced named tool       ERROR        ERROR" in lines
    assert "  (7) Provider error: GigaChat failed with an internal error. Try again." in run.out
    assert lines[-1] == "2 failed. Cases: 12 pass, 2 error, 2 unsupported. Requests to models: 16."
    assert run.out.index("will send up to 16") < run.out.index("text only")
    assert "[1/16] GigaChat-2: text only, on Responses\n" in run.err
    assert "\x1b" not in run.out + run.err


def test_a_lossy_adjustment_is_listed_under_the_table(lab, doctor):
    sim, profile = lab.profile("openai-chat", profile={"dialect": "ollama"})
    sim.brain = good_model
    assert "  (2, 6, 7, 8) Adjusted by tool_choice.unenforced: " in doctor(lab.variables(profile), text=True).out


def test_control_characters_in_a_model_name_are_not_printed(lab, doctor):
    sim = lab.enter_context(GigaChat(models=["Giga\x1b]0;title\x07\rChat"]))
    run = doctor(sim.env(), text=True)
    assert "Giga?]0;title??Chat" in run.out and (run.out + run.err).replace("\n", "").isprintable()


def test_on_a_terminal_progress_stays_on_one_line_and_verdicts_have_colour(sim, tmp_path):
    sim.brain = good_model
    terminal_fd, process_fd = pytest.importorskip("pty").openpty()
    variables = {**sim.env(), "HOME": str(tmp_path), "COLUMNS": "80"}
    command = [sys.executable, "-m", "gateway", "doctor"]
    with subprocess.Popen(command, env=variables, cwd=tmp_path, stdout=process_fd, stderr=process_fd) as process:
        os.close(process_fd)
        shown = b""
        with open(terminal_fd, "rb", buffering=0) as terminal, suppress(OSError):
            while chunk := terminal.read(65536):
                shown += chunk
    screen = "\n".join(line.rpartition("\r\x1b[K")[2] for line in shown.decode().split("\r\n"))
    assert process.returncode == 0 and b"[1/16]" in shown and "[1/16]" not in screen
    assert "\x1b[32m" in screen and "WARNING" not in screen

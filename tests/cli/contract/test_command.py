"""`gateway contract` on this gateway, and with wrong arguments."""

import re
import socket
from xml.etree import ElementTree

import pytest

from contracts.traceability import read_decisions
from gateway.cli.contract.clauses import CLAUSES
from tests.cli.contract.helpers import KEY, clauses_with, contract, free_port, gateway_for_the_script
from tests.harness.samples import ROOT
from tests.simulators import Call, Fault, Reply

NEED_THE_SCRIPT = {"R3", "A3", "S2", "S8", "S9", "S10", "S11", "S12", "X1"}


@pytest.mark.clause(*CLAUSES)
@pytest.mark.parametrize("kind", ["openai_compatible", "gigachat"])
def test_this_gateway_passes_every_clause_with_the_scripted_provider(lab, kind):
    port = free_port()
    result = contract(gateway_for_the_script(lab, port, kind).url, "--provider-port", port, "--json")
    assert list(clauses_with("pass", result)) == list(CLAUSES), result.output
    assert result.exit_code == 0 and '"notes": []' in result.stdout


def test_adr_only_means_the_clauses_that_the_adr_names():
    (adr,) = (each for each in read_decisions() if each.file.endswith("/responses-execution.md"))
    assert {name for name, clause in CLAUSES.items() if clause.in_adr} == set(CLAUSES) & set(adr.clauses)


def test_this_gateway_passes_with_any_provider(lab, route):
    sim, gateway = lab.site(route)
    sim.script("Hello.", "Hello.", Reply(calls=[Call("get_weather", {"city": "Paris"})]))
    result = contract(gateway.url, "--json")
    assert set(clauses_with("pass", result)) == set(CLAUSES) - NEED_THE_SCRIPT, result.output
    assert (result.exit_code, len(sim.requests)) == (0, 5)


def test_what_the_model_did_not_do_is_not_shown(lab, tmp_path):
    sim, gateway = lab.site("openai-chat")
    sim.script("Hello.", "Hello.", Fault.status(500))
    result = contract(f" {gateway.url}/responses/ ", "--junit", tmp_path / "report.xml")
    assert result.exit_code == 0
    assert re.search(r"^S5 +not shown .* The model made no tool call\.$", result.stdout, re.MULTILINE)
    assert "Not checked: streamed tool call: got HTTP 502" in result.stdout
    assert result.stdout.endswith("16 passed, 0 failed, 10 not shown.\n")
    assert len(ElementTree.parse(tmp_path / "report.xml").findall(".//skipped")) == 10
    assert result.output.startswith("Sending at most 19 requests")


def test_the_ci_job_in_the_manual_passes(serve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/contract.md").read_text(encoding="utf-8").replace("9100", str(free_port()))
    server = serve({}, *re.search(r"gateway serve --port 8090 (.+?) >", page)[1].split())
    model, *arguments = re.search(r"run: gateway contract \S+ --model (.+)", page)[1].split()
    result = contract(server.url, *arguments, model=model)
    assert result.stdout.endswith(f"{len(CLAUSES)} passed, 0 failed, 0 not shown.\n"), result.output
    assert len(ElementTree.parse("contract.xml").findall(".//testcase")) == len(CLAUSES)


def test_an_operator_may_make_every_name_an_alias(lab):
    _, gateway = lab.built_in({"GATEWAY_PASS_MODEL": "false", "GIGACHAT_MODEL": "GigaChat-2-Max"})
    result = contract(gateway.url, model="GigaChat-2-Max")
    assert result.exit_code == 0, result.output
    assert "every name an alias" in result.stdout


def test_a_server_that_refuses_an_ordinary_request_gets_no_verdicts(lab):
    _, gateway = lab.site("openai-chat", {"GATEWAY_API_KEY": KEY})
    result = contract(gateway.url, key="another-key")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "HTTP 401" in result.stderr and "--key-env" in result.stderr


def test_a_server_that_does_not_use_the_scripted_provider_gets_no_verdicts(lab):
    result = contract(lab.site("openai-chat")[1].url, "--provider-port", free_port())
    assert result.exit_code == 2 and "without calling the scripted provider" in result.stderr


def test_a_silent_server_and_a_busy_port_are_reported():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        timed_out = contract(f"http://127.0.0.1:{port}", "--timeout", 1)
        busy = contract(f"http://127.0.0.1:{port}", "--provider-port", port)
    assert timed_out.exit_code == 2 and "did not end within 1 s" in timed_out.stderr
    assert busy.exit_code == 2 and "Choose another --provider-port" in busy.stderr


@pytest.mark.parametrize(
    ("url", "key", "arguments", "message"),
    [
        ("127.0.0.1:{port}", KEY, (), "base URL"),
        ("http://127.0.0.1:port", KEY, (), "base URL"),
        ("http://me:secret@127.0.0.1:{port}", KEY, (), "cannot have a password"),
        ("http://127.0.0.1:{port}", " ", (), "not set"),
        ("http://127.0.0.1:{port}", "ключ", (), "header cannot contain"),
        ("http://127.0.0.1:{port}", KEY, ("--junit", "no-such-folder/report.xml"), "does not exist"),
    ],
)
def test_a_wrong_argument_is_refused_before_any_request(url, key, arguments, message):
    result = contract(url.format(port=free_port()), *arguments, key=key)
    assert result.exit_code == 2 and message in result.stderr and "Sending" not in result.stderr

"""Each check of `gateway contract` finds a server that breaks its clause, and blames no other clause."""

import json
from xml.etree import ElementTree

import pytest

from gateway.cli.contract import fault_cases
from gateway.cli.contract.clauses import CLAUSES
from tests.cli.contract.broken_servers import SERVERS, application
from tests.cli.contract.helpers import KEY, clauses_with, contract, free_port, gateway_for_the_script
from tests.harness.sites import Lab
from tests.simulators.server import Server


@pytest.fixture(scope="module")
def run_on(tmp_path_factory):
    port = free_port()

    def run(name, *arguments):
        server = Server(application(SERVERS[name][0], gateway.origin, f"http://127.0.0.1:{port}"), 0, None)
        try:
            return contract(f"http://127.0.0.1:{server.port}/v1", "--provider-port", port, *arguments)
        finally:
            server.stop()

    with Lab(tmp_path_factory.mktemp("contract")) as lab:
        gateway = gateway_for_the_script(lab, port)
        yield run


def test_every_clause_has_a_broken_server():
    assert {clauses[0] for _, clauses, _ in SERVERS.values()} == set(CLAUSES)


@pytest.mark.parametrize("name", SERVERS)
def test_a_broken_server_fails_its_clause(run_on, name, monkeypatch):
    _, clauses, evidence = SERVERS[name]
    if name == "never_cancels":
        monkeypatch.setattr(fault_cases, "CANCEL_SECONDS", 0.05)
    result = run_on(name, "--json")
    failed = clauses_with("fail", result)
    assert (result.exit_code, list(failed)) == (1, clauses), failed
    assert evidence in "\n".join(failed[clauses[0]])


@pytest.mark.parametrize(
    ("name", "failed"),
    [
        ("sends_the_end_marker", []),
        ("fails_with_an_error_event", []),
        ("skips_a_number", []),
        ("creates_twice", ["S3"]),
    ],
)
def test_adr_only_leaves_out_what_this_gateway_adds(run_on, name, failed):
    result = run_on(name, "--json", "--adr-only")
    assert (result.exit_code, list(clauses_with("fail", result))) == (len(failed), failed)
    assert all(each["in_adr"] for each in json.loads(result.stdout)["clauses"])


def test_evidence_has_no_key_and_no_control_characters(run_on, tmp_path):
    result = run_on("quotes_the_key", "--junit", tmp_path / "report.xml")
    xml = (tmp_path / "report.xml").read_text()
    assert "E2   fail " in result.stdout
    for text in (result.output, xml):
        assert KEY not in text and text.replace("\n", "").isprintable()
    suite = ElementTree.fromstring(xml).find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == (str(len(CLAUSES)), "1")
    assert suite.find("testcase[failure]").get("name").startswith("E2 ")
    assert "<b> Bearer <the API key>" in suite.find("testcase/failure").text

"""Real Codex on the built-in route, set up with the manual's lines."""

import sys

import pytest

from tests.clients.workstation import EXEC, MCP_SERVER, PATCH, CodexRun, calling, readme_config
from tests.harness.samples import png
from tests.simulators import Call, Fault, Reply, Search, Source

pytestmark = pytest.mark.clients

SUMMARY = "So far: the parcel was found."


@pytest.fixture
def start(lab, workstation, mode):
    """A function that configures Codex and returns the simulator."""

    def start(**more):
        sim, gateway = lab.built_in(**more.pop("server", {}))
        provider = {"base_url": f"{gateway.origin}/v2"} if mode == "v2" else {}
        provider |= more.pop("provider", {})
        workstation.configure_codex(readme_config(gateway.port), model_providers={"gateway": provider}, **more)
        return sim

    return start


@pytest.mark.clause("G12")
@pytest.mark.parametrize(
    ("mode", "server"),
    [("v1", {"wants_null_content": True}), ("v1", {"wants_empty_content": True}), ("v2", {"result_role": "function"})],
)
def test_a_tool_loop_needs_no_switch_on_a_server_that_takes_only_one_form(start, workstation, mode, server):
    sim = start(server=server)
    sim.script(calling("exec_command", cmd="echo $((6 * 7))"), calling("apply_patch", input=PATCH), "All done.")

    run = workstation.codex("Do the work.")

    assert (run.answer, run.warnings, workstation.is_edited) == ("All done.", [], True)
    assert "42" in sim.requests[-1].seen.results[0].text
    assert [request.status for request in sim.requests[-2:]] == [200, 200]  # The last turn needed no retry.
    assert bool(sim.refusals) is ("wants_null_content" not in server)


@pytest.mark.pitfall(11, 13, 14, 15, 18, 33)
def test_runs_a_command_patches_calls_mcp_views_an_image_and_resumes(start, workstation, mode):
    sim = start(mcp_servers={"post": {"command": sys.executable, "args": [str(MCP_SERVER), "find-parcel"]}})
    (workstation.project / "dot.png").write_bytes(png())
    sim.script(
        calling("exec_command", cmd="echo $((6 * 7))"),
        calling("apply_patch", input=PATCH),
        calling("find_parcel", parcel="A7"),
        calling("view_image", path="dot.png"),
        ["All ", "done."],
    )

    run = workstation.codex("Do the work.")

    assert (run.answer, run.warnings) == ("All done.", [])
    assert run.items("command_execution")[0]["aggregated_output"] == "42\n"
    assert workstation.is_edited
    seen = sim.requests[-1].seen
    assert "42" in seen.results[0].text
    assert "find-parcel: parcel A7 is in Omsk" in seen.results[2].text
    assert [media.data for media in seen.media] == [png()]

    sim.script("Still here.")
    assert workstation.codex("resume", "--last", "Are you there?").answer == "Still here."
    resumed = sim.requests[-1].seen
    assert resumed.calls == seen.calls
    assert "All done." in resumed.text
    assert sim.uploads == 1
    assert {request.path for request in sim.requests} == {f"/{mode}/chat/completions"}
    assert not sim.refusals


@pytest.mark.pitfall(4, 33)
@pytest.mark.parametrize("provider", [{}, {"capabilities": {"remote_compaction": "v2"}}], ids=["prompt", "trigger"])
def test_compacts_at_the_models_true_window_and_resumes_on_the_summary(start, workstation, provider):
    sim = start(provider=provider)
    # Codex compacts at nine tenths of the window: 115,200 tokens here, and 244,800 for a model that it does not know.
    sim.script(
        calling("exec_command", (110_000, 10), cmd="echo one"),
        calling("exec_command", (118_000, 10), cmd="echo two"),
        SUMMARY,
        "Done.",
    )

    assert workstation.codex("Do the work.").answer == "Done."

    _, below, compaction, after = (request.seen for request in sim.requests)
    assert (len(below.calls), len(compaction.calls), len(after.calls)) == (1, 2, 0)
    assert SUMMARY in after.text
    assert ('"type":"compaction"' in next(workstation.home.rglob("rollout-*.jsonl")).read_text()) == bool(provider)

    assert workstation.codex("resume", "--last", "Go on.").answer == "Hello"
    assert SUMMARY in sim.requests[-1].seen.text
    assert not sim.refusals


@pytest.mark.pitfall(27)
def test_after_an_overflow_the_next_turn_compacts_and_continues(start, workstation):
    sim = start()
    sim.script(calling("exec_command", cmd="echo one"), Fault.overflow(), SUMMARY, "Done.")

    failed = workstation.run("codex", *EXEC, "Do the work.")

    assert (failed.returncode, len(sim.requests)) == (1, 2)
    assert workstation.codex("resume", "--last", "Go on.").answer == "Done."
    assert SUMMARY in sim.requests[-1].seen.text
    assert not sim.refusals


@pytest.mark.clause("S12")
@pytest.mark.pitfall(26)
def test_a_call_in_a_cut_stream_is_not_run_and_the_turn_recovers(start, workstation):
    sim = start()
    sim.script(Reply("Now.", calls=[Call("exec_command", {"cmd": "touch ran"})], fault=Fault.cut()), "Recovered.")

    assert workstation.codex("Do the work.").answer == "Recovered."

    assert not (workstation.project / "ran").exists()
    assert not sim.refusals


@pytest.mark.pitfall(15)
@pytest.mark.parametrize("mode", ["v2"])
def test_live_web_search_shows_a_search_and_the_next_turn_is_accepted(start, workstation):
    sim = start(web_search="live")
    sim.script(Reply("В Омске снег.", search=Search("погода в Омске", [Source("https://example.com/omsk")])), "Yes.")

    run = workstation.codex("What is the weather in Omsk?")

    assert len(run.items("web_search")) == 1
    assert (run.answer, run.warnings) == ("В Омске снег.", [])
    assert workstation.codex("resume", "--last", "Are you sure?").answer == "Yes."
    assert "В Омске снег." in sim.requests[1].seen.text
    assert not sim.refusals


@pytest.mark.clause("A9", "A13")
@pytest.mark.parametrize("mode", ["v2"])
@pytest.mark.parametrize(("settings", "is_live"), [({}, False), ({"web_search": "live"}, True)])
def test_a_sandboxed_session_searches_only_when_live_search_is_turned_on(start, workstation, settings, is_live):
    sim = start(**settings)
    sim.script("Done.")

    # With full access, which the other tests use, Codex asks for live search by itself.
    run = CodexRun(workstation.run("codex", "exec", "--json", "--skip-git-repo-check", "--sandbox", "read-only", "Hi"))

    assert run.answer == "Done."
    assert ({"web_search": {}} in sim.requests[0].body["tools"]) is is_live
    assert ("web search is not available" in sim.requests[0].seen.text) is not is_live

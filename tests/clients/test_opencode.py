"""Real OpenCode on a personal GigaChat account, set up by `gateway setup`."""

import json
import sys

import pytest

from tests.clients.workstation import MCP_SERVER, calling
from tests.harness.samples import png
from tests.simulators import Call, Fault, Reply

pytestmark = pytest.mark.clients

SUMMARY = "So far: the parcel was found."
SLASHED = "dart-mcp-server/read_package_uris"
LONG = "".join(f"{number:04} {'x' * 94}\n" for number in range(500))


@pytest.mark.clause("G10")
@pytest.mark.pitfall(11, 16, 17, 27)
@pytest.mark.parametrize(
    ("mode", "flags"), [("v2", []), ("v2", ["--responses"]), ("v1", [])], ids=["chat", "responses", "chat-v1"]
)
def test_a_long_session_on_an_account_that_allows_one_request_at_a_time(workstation, lab, mode, flags):
    sim, gateway = lab.built_in(prefix=f"/{mode}")
    ways = ["east", "north", "south"] if mode == "v2" else ["east"]  # v1 makes one call a turn.
    workstation.set_up("opencode", gateway.url, "--model", "GigaChat-3-Ultra", *flags)
    mcp = {"dart": {"type": "local", "command": [sys.executable, str(MCP_SERVER), SLASHED]}}
    (workstation.project / "opencode.json").write_text(json.dumps({"mcp": mcp}))
    (workstation.project / "dot.png").write_bytes(png())
    (workstation.project / "long.txt").write_text(LONG)
    tasks = [Call("task", {"description": each, "prompt": f"Go {each}", "subagent_type": "general"}) for each in ways]
    sim.script(
        Reply(calls=tasks),
        # Slow, so that the three would overlap at the provider without the queue.
        *[Reply("Errand run.", delay=0.3)] * len(ways),
        calling("read_package_uris", parcel="A7"),
        calling("read", filePath="dot.png"),
        calling("bash", command="cat long.txt", description="Prints it"),
        Fault.overflow(),
        SUMMARY,
        "All done.",
    )

    run = workstation.opencode("Do the work.")

    assert (run.answer, run.status) == ("All done.", 1)  # OpenCode fails even after it recovers from an overflow.
    seen = [request.seen for request in sim.requests]
    assert sorted(each.messages[-1].text for each in seen[1 : 1 + len(ways)]) == sorted(f"Go {each}" for each in ways)
    *errands, parcel, _, long = seen[-3].results
    assert ["Errand run." in result.text for result in errands] == [True] * len(ways)
    assert f"{SLASHED}: parcel A7 is in Omsk" in parcel.text
    assert "dart_dart-mcp-server_read_package_uris" in [part["tool"] for part in run.parts("tool_use")]
    assert [media.mime for media in seen[-3].media] == ["image/png"]
    assert json.loads(long.text) == {"result": LONG}
    assert SUMMARY in seen[-1].text
    assert [request.status for request in sim.requests] == [200] * (4 + len(ways)) + [422, 200, 200]
    assert (sim.refusals, sim.peak_in_flight) == ([], 1)


@pytest.mark.clause("G3")
def test_a_function_with_a_slash_in_its_name_makes_the_round_trip(lab, mode):
    """OpenCode puts `_` in place of the slash, so the name is sent by the SDK."""
    sim, gateway = lab.built_in(prefix=f"/{mode}")
    request = {"model": sim.model, "tools": [{"type": "function", "function": {"name": SLASHED}}]}
    messages = [{"role": "user", "content": "Read them."}]
    sim.script(calling("read_package_uris"), "Read.")

    message = gateway.sdk.chat.completions.create(messages=messages, **request).choices[0].message
    messages += [message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "none"}]
    answer = gateway.sdk.chat.completions.create(messages=messages, **request).choices[0].message

    assert (message.tool_calls[0].function.name, answer.content) == (SLASHED, "Read.")
    assert [call.name for call in sim.requests[1].seen.calls] == sim.requests[1].seen.names
    assert not sim.refusals

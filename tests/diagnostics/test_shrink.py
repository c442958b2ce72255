"""`gateway replay --shrink`."""

import json

import pytest

from gateway.cli.replay.live_provider import MAX_REQUESTS
from tests.diagnostics.helpers import CAPTURE_ALL, captured, edit
from tests.harness.protocol_clients import CLIENTS
from tests.harness.samples import WEATHER, said, user
from tests.simulators import Fault

ODD = Fault.status(422, "Unprocessable Entity")
TOOLS = [{**WEATHER, "name": f"tool_{index}"} for index in range(20)]
TOOLS[13] = {
    **TOOLS[13],
    "parameters": {
        "type": "object",
        "required": ["city", "day"],
        "properties": {
            "city": {"type": "string", "description": "A city."},
            "day": {"type": "string", "description": "A day.", "enum": ["mon", "tue", "odd"]},
            "units": {"type": "integer"},
        },
    },
}


def rejects_odd_schemas(seen):
    return ODD if any('"odd"' in json.dumps(function.schema) for function in seen.functions) else "Hello"


def shrink(office, gateway, answer, *arguments):
    return office.run("replay", str(captured(gateway, answer)), "--shrink", *arguments, **gateway.variables)


@pytest.mark.parametrize(
    ("protocol", "route"), list(zip(CLIENTS, ["gigachat-v1", "anthropic", "gigachat-v2", "gemini"], strict=False))
)
def test_it_finds_the_tool_and_the_keyword(office, protocol, route):
    sim, gateway = office.site(route, CAPTURE_ALL)
    sim.brain = rejects_odd_schemas
    answer = CLIENTS[protocol](gateway).send("A question", system="A prompt", tools=TOOLS, max_tokens=99)

    result = shrink(office, gateway, answer, "--yes")

    found = result.stdout.split("\n\n")[1].splitlines()
    assert result.exit_code == 0 and "stopped early" not in result.output
    assert len(found) == 2 and "[13]" in found[0] and found[0].endswith(": the tool tool_13")
    schema = json.loads(found[1].removeprefix("    schema: "))
    assert schema == {"type": "object", "properties": {"day": {"type": "string", "enum": ["odd"]}}}
    assert f"After {len(sim.requests) - 1} requests" in result.stdout


def test_it_finds_two_messages_that_are_rejected_only_together_and_ignores_other_rejections(office):
    sim, gateway = office.site("openai-chat", CAPTURE_ALL)

    def brain(seen):
        texts = " ".join(message.text for message in seen.messages)
        return ODD if "<4>" in texts and "<9>" in texts else Fault.status(422, "Quite another matter")

    sim.brain = brain
    history = [said("assistant" if index % 2 else "user", f"<{index}>") for index in range(15)]

    result = shrink(office, gateway, gateway.ask(history, tools=TOOLS), "--yes")

    assert "has:\n\n  input[4]: a user message\n    <4>\n  input[9]: an assistant message\n    <9>\n\n" in result.stdout


def test_it_stops_at_its_limit_or_at_a_rate_limit_and_prints_what_it_has(office):
    sim, gateway = office.site("openai-chat", CAPTURE_ALL)
    sim.brain = lambda seen: ODD if len(seen.functions) == len(TOOLS) else "Hello"
    answer = gateway.ask(tools=TOOLS)

    result = shrink(office, gateway, answer, "--yes")
    assert len(sim.requests) - 1 == MAX_REQUESTS == 40 and "limit of 40 requests" in result.stderr

    sim.script(ODD, Fault.status(429))
    result = shrink(office, gateway, answer, "--yes")
    assert "limiting the rate" in result.stderr and "After 2 requests" in result.stdout


def test_it_asks_first_and_uses_only_the_operators_route(office):
    sim, gateway = office.site("openai-chat", CAPTURE_ALL)
    other, _ = office.site("openai-chat")
    sim.script(ODD)
    answer = gateway.ask([user("Hi")])
    edit(captured(gateway, answer), lambda fields: fields["routes"][0]["profile"].update(base_url=other.base_url))

    unconfirmed = shrink(office, gateway, answer)
    assert unconfirmed.exit_code == 1 and sim.base_url in unconfirmed.stderr and len(sim.requests) == 1

    assert "accepts this request now" in shrink(office, gateway, answer, "--yes").output
    assert "--model" in shrink(office, gateway, answer, "--yes", "--model", "none").output
    assert len(sim.requests) == 2 and not other.traffic

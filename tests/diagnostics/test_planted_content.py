"""On every protocol and route: captures replay, and planted prompts and credentials are only where they may be."""

import asyncio
import json
import random
import re

import pytest

from gateway.cli.replay.redact import redact
from gateway.diagnostics.capture.format import read_capture, save_capture
from gateway.server.protocols import PROTOCOLS
from tests.diagnostics.helpers import CAPTURE_ALL, captured, flush, replay_diff, texts_of_capture
from tests.harness.office import OPERATOR_KEY, bearer
from tests.harness.protocol_clients import CLIENTS
from tests.harness.protocol_clients.base import File
from tests.harness.samples import WEATHER, pdf, png
from tests.simulators import Call, Fault, Reply, Search, Source

pytestmark = pytest.mark.clause("X5", "X6")

# Any four characters in a row of a planted word match, and nothing that the gateway or a simulator writes does.
PLANTED = re.compile(r"[ΨΩΞΔ]{2}|(?<![\w+/-])[QZ]{4}|[QZ]{8}")
HEADER_SECRET = "the-secret/of+a-header"


def conversation(sim, client, rng, key, credentials, can_search):
    """Yields each reply of a short agent session that has planted words wherever text can be."""

    def word():
        return "".join(rng.choices(rng.choice(["ΨΩΞΔ", "QZ"]), k=rng.randint(10, 14)))

    def text():
        return "".join(word() + rng.choice([" ", "\n", '" ', ", ", " \\ "]) for _ in range(4)) + word()

    def pieces(whole):
        cuts = sorted(rng.sample(range(1, len(whole)), 3))
        return [whole[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]

    tool = {**WEATHER, "description": text()}
    settings = {"system": text(), "tools": [tool], "thinking": True, "headers": bearer(key)}
    arguments = {"city": text(), "name": word(), "type": word(), word(): [{"id": word()}]}
    history = client.user(question := text())
    sim.script(Reply(pieces(text()), pieces(text()), [Call("weather", arguments)], cut_bytes=rng.randint(200, 400)))
    yield (first := client.send(history, **settings))

    result = json.dumps({"name": word(), "text": text(), "environment": credentials})
    history += [*first.replay, *client.results(first.calls, result)]
    history += client.user(text(), File(png() + word().encode()), File(pdf(word()), "application/pdf"))
    sim.script(Reply([text(), *pieces(" ".join(credentials))], text()))
    yield (second := client.send(history, **settings, stream=False))

    history += [*second.replay, *client.user(text())]
    echo = f"Something odd in {question[3:]!r}, {json.dumps(result)}, {arguments} and {' '.join(credentials)}"
    sim.brain = lambda seen: Fault.status(400, echo)
    yield client.send(history, **settings)

    if can_search:
        sim.script(Reply(text(), search=Search(text(), [Source(f"https://{word()}.example/{word()}", text())])))
        yield client.send(text(), search=True, headers=bearer(key))


@pytest.mark.parametrize("protocol", [protocol.scope for protocol in PROTOCOLS])
def test_planted_prompts_and_credentials(office, protocol, route):
    key = office.key("ann")
    profile = {"extra_headers": {"x-token": {"env": "HEADER_SECRET", "scheme": "Token"}}}
    sim, gateway = office.site(route, {**CAPTURE_ALL, "HEADER_SECRET": HEADER_SECRET}, profile=profile)
    credentials = [sim.key, OPERATOR_KEY, key, HEADER_SECRET]
    client = CLIENTS[protocol](gateway)
    can_search = route not in ("gigachat-v1", "openai-chat")

    answers = list(conversation(sim, client, random.Random(protocol + route), key, credentials, can_search))

    assert [answer.finish for answer in answers] == ["stop", "stop", None, *["stop"] * can_search]
    sent = {exchange.headers.get("authorization", "").partition(" ")[2] for exchange in sim.traffic} - {""}
    for answer in answers:
        path = captured(gateway, answer)
        whole = texts_of_capture(path)
        assert PLANTED.search(whole) and not [each for each in (*credentials, *sent) if each in whole]
        assert replay_diff(path) == ""

        redacted = asyncio.run(redact(read_capture(path)))
        save_capture(redacted.capture, published := office.lab.folder / "published.json")
        whole = texts_of_capture(published)
        assert not (leak := PLANTED.search(whole)), whole[leak.start() - 200 : leak.end() + 50]
        assert redacted.same_outcome and replay_diff(published) == ""
        assert ("Something odd" in whole) == (answer.finish is None)

    flush(gateway)
    failure = office.output("explain")
    assert "Something odd" in failure and not PLANTED.search(failure), failure
    assert not [each for each in (*credentials, *sent) if each in failure]


@pytest.mark.parametrize("protocol", [protocol.scope for protocol in PROTOCOLS])
def test_the_database_has_no_credential_that_a_provider_echoed(office, protocol, route):
    key = office.key("ann")
    sim, gateway = office.site(route)

    def echo(seen):
        return Fault.status(400, f"Something odd in {seen.messages[0].text} {dict(sim.traffic[-1].headers)} {sim.key}")

    sim.brain = echo
    CLIENTS[protocol](gateway).send("ΨΩΞΔΨΩΞΔ QZQZQZQZ", headers=bearer(key))
    flush(gateway)

    stored = "".join(file.read_text(errors="ignore") for file in (office.lab.folder / "data").glob("gateway.sqlite3*"))
    token = sim.traffic[-1].headers.get("authorization", sim.key).split()[-1]
    assert "Something odd" in stored
    assert not [each for each in (sim.key, token, key, OPERATOR_KEY, "ΨΩ", "\\u03a8", "QZQZ") if each in stored]

"""Run `python -m tests.stateful.make_fixture` at a release. It saves a small database that later versions must open."""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from gateway.cli import main as cli
from gateway.core.envelope import ProviderState, encode_state, encode_state_as_call_id, encode_summary_as_envelope
from tests.harness.office import Office, bearer
from tests.harness.samples import ROOT, WEATHER, image, outputs_for, user
from tests.harness.sites import Lab
from tests.simulators import Call, Reply
from tests.stateful.helpers import ended

ORIGIN = b"\x01\x02\x03\x04"


def fill(sim, gateway):
    sim.script(Reply(reasoning="Look it up.", calls=[Call("weather", {"city": "Omsk"})]), "Снег.", "The gist.", "Yes.")
    deleted = gateway.ask([user("Weather here?", image())], tools=[WEATHER], reasoning={"effort": "high"})
    chained = gateway.stream(outputs_for(deleted.output, "snow"), previous_response_id=deleted.response["id"]).response
    compaction = [{"type": "compaction", "compact_threshold": 1}]
    compacted = gateway.ask("Cold?", previous_response_id=chained["id"], context_management=compaction).response
    gateway.sdk.responses.delete(deleted.response["id"])
    conversation = gateway.sdk.conversations.create(items=[user("I am Ann.")]).id
    job = ended(gateway, gateway.ask("Who am I?", conversation=conversation, background=True).response["id"])
    return {
        "responses": [chained, compacted, job],
        "histories": [
            ("previous_response_id", chained["id"], ["Weather here?", "snow", "Снег."]),
            ("previous_response_id", compacted["id"], ["The gist.", "Cold?", "Yes."]),
            ("conversation", conversation, ["I am Ann.", "Who am I?", "Hello"]),
        ],
        "conversation": conversation,
        "job": job["id"],
        "envelopes": {
            "summary": encode_summary_as_envelope("Её зовут Ann."),
            "reasoning": encode_state(ProviderState(ORIGIN, b"signed \xff thinking")),
            "call_id": encode_state_as_call_id(ProviderState(ORIGIN, b"state id")),
        },
    }


def add_keys(office, sim, gateway):
    """An active key with a budget, a chain and a conversation, and a revoked key."""
    secrets = {
        "ann": office.key("ann", "--budget", "1000/month", "--deny-tool", "write_*", "--per-minute", "60"),
        "bob": office.key("bob"),
    }
    headers = bearer(secrets["ann"])
    sim.script(Reply("One.", usage=(400, 50)), Reply("Two.", usage=(500, 49)))
    first = gateway.ask("First", headers=headers).response
    second = gateway.ask("Second", previous_response_id=first["id"], headers=headers).response
    conversation = gateway.http.post("/conversations", json={"items": [user("Ann's note")]}, headers=headers).json()
    office.output("keys", "revoke", "bob")
    return {"secrets": secrets, "key_response": second, "key_conversation": conversation["id"]}


def main():
    target = ROOT / "tests" / "fixtures" / "stored" / version("responses-gateway")
    target.mkdir(parents=True)  # This fails if the fixture exists: never replace one.
    with tempfile.TemporaryDirectory() as folder:
        with Lab(Path(folder)) as lab:
            office = Office(lab, cli)
            site = office.site("gigachat-v2")
            made = fill(*site) | add_keys(office, *site)
        made |= {"keys": office.data("keys", "list"), "usage": office.data("usage", "--requests", "100")}
        file = Path(folder, "data", "gateway.sqlite3")
        with closing(sqlite3.connect(file)) as connection:
            connection.execute("VACUUM")
        shutil.copyfile(file, target / file.name)
    (target / "made.json").write_text(json.dumps(made, indent=1, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main()

"""Run `python -m tests.stateful.make_fixture` at a release. It keeps a small store, which every later version opens."""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from gateway.core.envelope import ProviderState, encode_call_id, encode_state, encode_summary
from tests.harness.samples import ROOT, WEATHER, image, outputs_for, user
from tests.harness.sites import Lab
from tests.simulators import Call, Reply
from tests.stateful.helpers import ended

ORIGIN = b"\x01\x02\x03\x04"


def fill(sim, gateway):
    sim.script(Reply(reasoning="Look it up.", calls=[Call("weather", {"city": "Omsk"})]), "Снег.", "The gist.", "Yes.")
    deleted = gateway.ask([user("Weather here?", image())], tools=[WEATHER], reasoning={"effort": "high"})
    chained = gateway.stream(outputs_for(deleted.output, "snow"), previous_response_id=deleted.response["id"]).response
    wishes = [{"type": "compaction", "compact_threshold": 1}]
    compacted = gateway.ask("Cold?", previous_response_id=chained["id"], context_management=wishes).response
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
            "summary": encode_summary("Её зовут Ann."),
            "reasoning": encode_state(ProviderState(ORIGIN, b"signed \xff thinking")),
            "call_id": encode_call_id(ProviderState(ORIGIN, b"state id")),
        },
    }


def main():
    target = ROOT / "tests" / "fixtures" / "stored" / version("responses-gateway")
    target.mkdir(parents=True)  # One that exists is never made again.
    with tempfile.TemporaryDirectory() as folder:
        with Lab(Path(folder)) as lab:
            made = fill(*lab.site("gigachat-v2", {"GATEWAY_USAGE_LOG": "false"}))
        file = Path(folder, "data", "gateway.sqlite3")
        with closing(sqlite3.connect(file)) as connection:
            connection.execute("VACUUM")
        shutil.copyfile(file, target / file.name)
    (target / "made.json").write_text(json.dumps(made, indent=1, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main()

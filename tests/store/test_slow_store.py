"""A client that leaves while its response waits to be written."""

import json
import re
import sqlite3

import pytest

from tests.harness.gateway import eventually
from tests.simulators import Reply

pytestmark = pytest.mark.pitfall(12)


@pytest.fixture
def site(lab):
    """The model's first answer locks the database, and the test unlocks it."""
    sim, gateway = lab.site("gigachat-v1")
    conversation = gateway.sdk.conversations.create().id
    lock = sqlite3.connect(lab.folder / "data/gateway.sqlite3", isolation_level=None, check_same_thread=False)
    lab.callback(lock.close)

    def locking(seen):
        sim.brain = lambda seen: Reply("Paid again")
        lock.execute("BEGIN IMMEDIATE")
        return Reply("Paid")

    sim.brain = locking
    return sim, gateway, conversation, lock


def under_way(gateway):
    return list(gateway.pipeline.routes.all[0].in_flight.values())


def leave(gateway, connection):
    eventually(lambda: [context for context in under_way(gateway) if context.finish])
    connection.close()
    # A whole round trip later, the gateway has noticed the disconnect.
    assert gateway.http.get("/health").status_code == gateway.http.get("/health").status_code == 200


def test_the_response_id_that_the_client_saw_can_be_fetched(site):
    _, gateway, _, lock = site
    connection = gateway.dial(stream=True)
    heard = b""
    while not (found := re.search(rb"resp_[0-9a-f]{32}", heard)):
        heard += connection.recv(65536)
    leave(gateway, connection)
    lock.execute("COMMIT")
    eventually(lambda: not under_way(gateway))
    assert gateway.sdk.responses.retrieve(found[0].decode()).output_text == "Paid"


def test_a_retry_with_the_same_key_makes_no_provider_call_and_repeats_no_turn(site):
    sim, gateway, conversation, lock = site
    headers = {"idempotency-key": "once"}
    leave(gateway, gateway.dial(conversation=conversation, headers=headers))
    lock.execute("COMMIT")
    retry = gateway.http.post(
        "/responses", content=json.dumps(gateway.body(conversation=conversation)), headers=headers
    )
    assert (retry.json()["output"][0]["content"][0]["text"], len(sim.requests)) == ("Paid", 1)
    assert len(gateway.sdk.conversations.items.list(conversation).data) == 2

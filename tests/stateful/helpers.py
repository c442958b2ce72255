"""What the tests of the stateful API share."""

import json
from contextlib import contextmanager

from sqlalchemy import text
from websockets.sync.client import connect

from gateway.cli.contract.judge import TERMINAL
from tests.harness.gateway import Answer, eventually
from tests.harness.judge import judge_stream


def said(sim):
    """The texts of the messages that the model got last."""
    return [message.text for message in sim.requests[-1].seen.messages]


def refusal(reply):
    http = getattr(reply, "http", reply)
    error = http.json()["error"]
    return http.status_code, error["code"], error["param"]


def texts(page):
    return [item["content"][0]["text"] for item in page["data"]]


def chain(gateway, *inputs, after=None, **fields):
    """The ids of a chain of turns."""
    ids = []
    for each in inputs:
        ids.append(after := gateway.ask(each, previous_response_id=after, **fields).response["id"])
    return ids


def sql(gateway, statement, **values):
    def run(connection):
        result = connection.execute(text(statement), values)
        return result.all() if result.returns_rows else None

    return gateway.app.services.database.write_blocking(run)


def count(gateway, table):
    return sql(gateway, f"SELECT count(*) FROM {table}")[0][0]


def ended(gateway, response_id):
    def look():
        response = gateway.http.get(f"/responses/{response_id}").json()
        return response["status"] != "in_progress" and response

    return eventually(look)


def result_of(call, output="snow"):
    return {"type": "function_call_output", "call_id": call["call_id"], "output": output}


class Socket:
    def __init__(self, gateway, connection):
        self.connection = connection
        self._gateway = gateway

    def send(self, input="Hi", **fields):
        self.connection.send(json.dumps({"type": "response.create", **self._gateway.body(input, **fields)}))

    def receive(self):
        """The validated answer to one frame, or its error event."""
        events = []
        while not events or events[-1]["type"] not in (*TERMINAL, "error"):
            events.append(json.loads(self.connection.recv(timeout=30)))
        if events[-1]["type"] == "error":
            (error,) = events
            return error
        return Answer(None, judge_stream(events), events)

    def ask(self, input="Hi", **fields):
        self.send(input, **{"store": False, **fields})
        return self.receive()


@contextmanager
def socket_to(gateway, **options):
    with connect(f"ws{gateway.url.removeprefix('http')}/responses", proxy=None, **options) as connection:
        yield Socket(gateway, connection)

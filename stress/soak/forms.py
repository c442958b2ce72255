"""The ways in which a client can send a request. The harness judges each reply by the rules of its protocol."""

import json
from typing import NamedTuple

from websockets.sync.client import connect

from gateway.cli.contract.judge import TERMINAL
from stress.translate import in_each_protocol, request_for
from tests.harness import samples
from tests.harness.gateway import Answer
from tests.harness.judge import judge_stream
from tests.harness.protocol_clients import CLIENTS
from tests.harness.protocol_clients.base import Outcome
from tests.simulators import Call

_TOOLS = [samples.WEATHER]


class Form(NamedTuple):
    protocol: str
    stream: bool
    stored: bool = False
    socket: bool = False

    def __str__(self):
        return " ".join([self.protocol, *(name for name in self._fields[1:] if getattr(self, name))])

    def send(self, site, model, text, earlier=None):
        """Returns an `Outcome`. `earlier` is the text and the outcome of the turn that this one continues."""
        if self.stored or self.socket:
            return self._send_stored_or_over_socket(site, model, text, earlier)
        client, history = CLIENTS[self.protocol](site), []
        if earlier:
            first, outcome = earlier
            history = client.user(first) + outcome.replay
            history += client.results(outcome.calls, "done") if outcome.calls else []
        return client.send(history + client.user(text), model=model, stream=self.stream, tools=_TOOLS)

    def raw_request(self, site, model, text):
        """For a client that will not read the reply. It always uses HTTP."""
        body = in_each_protocol({"input": [samples.said("user", text)], "store": self.stored})[self.protocol]
        path, content = request_for(self.protocol, model, body, stream=self.stream)
        return site.head(path, len(content), prefix="") + content

    def _send_stored_or_over_socket(self, site, model, text, earlier):
        fields = {"model": model, "tools": _TOOLS, "store": self.stored, "input": [samples.said("user", text)]}
        if earlier:
            first, outcome = earlier
            (response,) = outcome.replay
            fields["input"][:0] = samples.outputs_for(response["output"])
            if self.stored:
                fields["previous_response_id"] = response["id"]
            else:
                fields["input"][:0] = [samples.said("user", first), *response["output"]]
        answer = _over_socket(site, fields) if self.socket else site.ask(stream=self.stream, **fields)
        if not answer.response or answer.response.get("error"):
            return Outcome(answer.http, error_code=answer.error["code"], error_message=answer.error["message"])
        assert answer.status == "completed"
        calls = [Call(item["name"], json.loads(item["arguments"])) for item in answer.items("function_call")]
        return Outcome(answer.http, "stop", answer.text, calls=calls, replay=[answer.response])


FORMS = (
    *(Form(protocol, stream) for protocol in CLIENTS for stream in (True, False)),
    *(Form("responses", stream, stored=True) for stream in (True, False)),
    Form("responses", stream=True, socket=True),
)


def _over_socket(site, fields):
    url, key = site.url.replace("http", "ws", 1), {"authorization": f"Bearer {site.key}"}
    with connect(f"{url}/responses", additional_headers=key, proxy=None) as peer:
        peer.send(json.dumps({"type": "response.create", **fields}))
        events = [json.loads(peer.recv(30))]
        while events[-1]["type"] not in (*TERMINAL, "error"):
            events.append(json.loads(peer.recv(30)))
    return Answer(None, events[0] if events[0]["type"] == "error" else judge_stream(events), events)

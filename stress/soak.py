"""Sends mixed traffic to a real process, with a fault in a tenth of the requests, and checks that nothing leaks."""

import json
import random
import re
import socket
import threading
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from websockets.sync.client import connect

from gateway.cli.contract.judge import TERMINAL
from stress.site import MB, serving
from tests.harness import samples
from tests.harness.chat import chat, chat_tool
from tests.harness.gateway import Answer
from tests.harness.judge import judge_stream
from tests.simulators import Call, Fault, Reply

SECONDS, QUICK_SECONDS = 600, 8
RATE = 16  # Requests a second.
CLIENTS = 24
TIMEOUT = 3  # The gateway's timeout, both for providers and for clients.
SETTLE_SECONDS = 60  # An idle connection to a provider is kept for a while.
LISTENER = 1  # The one socket of an idle gateway.
MORE_MEMORY, MORE_OBJECTS = 32 * MB, 5000  # Bounded caches fill, and an allocator keeps some of what was freed.

WORDS = [f"word{number} " for number in range(20)]
REPLIES = {
    "text": Reply(WORDS, pace=0.002),
    "call": Reply("So", reasoning="Hm", calls=[Call("weather", {"city": "Omsk"})]),
    "cut": Reply(WORDS, fault=Fault.cut(after=5)),
    "stall": Reply(WORDS, fault=Fault.stall(after=5)),
    "malformed": Reply(WORDS, fault=Fault.malformed(after=5)),
    "429": Reply(WORDS, fault=Fault.status(429)),
    "expired": Reply(WORDS),
    "hangs_up": Reply(WORDS, pace=0.05),
    "stops_reading": Reply(["x" * 65536] * 80),
}
FAULTS = list(REPLIES)[2:]
CODES = {
    "cut": "provider_protocol_error",
    "stall": "provider_timeout",
    "malformed": "provider_protocol_error",
    "429": "provider_failure",
}
FORMS = ("stream", "plain", "stored stream", "stored plain", "chat stream", "chat plain", "socket")


def run(options):
    seconds = options.seconds or (QUICK_SECONDS if options.quick else SECONDS)
    with serving({"GATEWAY_CLIENT_TIMEOUT_SECONDS": str(TIMEOUT)}, {"timeout": TIMEOUT}) as site:
        traffic = Traffic(site, options.seed)
        traffic.warm_up()
        before = site.probe()
        traffic.send_for(seconds // 2)
        # The allocator keeps freed memory for reuse, so only growth after the first half shows a leak.
        halfway = site.probe()
        traffic.send_for(seconds - seconds // 2)
        site.http.close()
        deadline = time.monotonic() + SETTLE_SECONDS
        while (after := site.probe())["sockets"] > LISTENER and time.monotonic() < deadline:
            time.sleep(1)
        site.serving()
        slots = {name: site.total(f"gateway_{name}") for name in ("requests_active", "queue_running", "queue_waiting")}

        print(f"{traffic.sent.total()} requests in {seconds} s:", dict(traffic.sent))
        print(f"{after['cpu'] - before['cpu']:.0f} s of CPU. Slots held at the end: {slots}")
        yield from (f"{finding} ({count} times)" for finding, count in traffic.findings.items())
        yield from (f"{name} is {count}" for name, count in slots.items() if count)
        for name, was, slack in (
            ("sockets", {"sockets": LISTENER}, 0),
            ("tasks", before, 0),
            ("objects", before, MORE_OBJECTS),
            # In a few seconds the allocator has not settled, and only the count of objects means anything.
            *(() if options.quick else [("memory", halfway, MORE_MEMORY)]),
        ):
            print(f"{name:8} {was[name]:>12,} -> {after[name]:,}")
            if after[name] > was[name] + slack:
                yield f"{name} grew from {was[name]:,} to {after[name]:,}"
        yield from {f"the log has an error: {line}" for line in site.log.split("\n") if "Traceback" in line}
        for route, sim in site.sims.items():
            yield from {f"{route} refused: {each.refusal}" for each in sim.refusals if each.status not in (401, 429)}


class Traffic:
    def __init__(self, site, seed):
        self.sent, self.findings = Counter(), Counter()
        self._site = site
        self._random = random.Random(seed)
        self._expiring = threading.Lock()
        for sim in site.sims.values():
            sim.brain = lambda seen: REPLIES[re.findall(r"play:(\w+)", repr(seen))[-1]]

    def warm_up(self):
        """Use every code path once, so that lazy loading is not mistaken for a leak."""
        routes = list(self._site.sims)
        scenarios = [(route, form, "call") for route in routes for form in FORMS]
        scenarios += [(route, FORMS[number], scenario) for number, route in enumerate(routes) for scenario in FAULTS]
        with ThreadPoolExecutor(CLIENTS) as clients:
            for scenario in scenarios:
                clients.submit(self._try, *scenario)
        self._site.total("gateway_requests_active")
        self.sent.clear()

    def send_for(self, seconds):
        rng, routes, began = self._random, list(self._site.sims), time.monotonic()
        with ThreadPoolExecutor(CLIENTS) as clients:
            for number in range(seconds * RATE):
                time.sleep(max(0, began + number / RATE - time.monotonic()))
                scenario = rng.choice(FAULTS if rng.random() < 0.1 else ("text", "call"))
                route = rng.choice([each for each in routes if scenario != "expired" or "gigachat" in each])
                clients.submit(self._try, route, rng.choice(FORMS), scenario)
                self._site.forget_traffic()

    def _try(self, route, form, scenario):
        self.sent[scenario] += 1
        try:
            if scenario in ("hangs_up", "stops_reading"):
                self._abandon_request(route, form, scenario)
            elif scenario == "expired" and "gigachat" in route:
                # One at a time: a token that expires twice within one request is an expected error.
                with self._expiring:
                    self._site.sims[route].expire_tokens()
                    self._send_and_check(route, form, scenario)
                    time.sleep(1)
            else:
                self._send_and_check(route, form, scenario)
        except Exception as fault:
            line = traceback.extract_tb(fault.__traceback__)[-1].line
            self.findings[f"{scenario}, {form} on {route}: {fault!r:.200} at `{line}`"] += 1

    def _send_and_check(self, route, form, scenario):
        """The harness validates each reply, and a stream must have exactly one terminal event."""
        site, fields = self._site, _fields(route, form)
        if form == "socket":
            answer = self._over_socket({"type": "response.create", "input": f"play:{scenario}", **fields})
        else:
            answer = (chat if "chat" in form else type(site).ask)(site, f"play:{scenario}", **fields)
        if scenario in CODES:
            assert answer.error["code"] == CODES[scenario], answer.error
            return
        assert answer.text == "".join(REPLIES[scenario].pieces)
        if fields.get("store"):
            outputs = [*samples.outputs_for(answer.output), samples.said("user", "play:text")]
            assert site.ask(outputs, previous_response_id=answer.response["id"], **fields).status == "completed"
            self.sent["continued"] += 1

    def _over_socket(self, frame):
        url, key = self._site.url.replace("http", "ws", 1), {"authorization": f"Bearer {self._site.key}"}
        with connect(f"{url}/responses", additional_headers=key, proxy=None) as peer:
            peer.send(json.dumps(frame))
            events = [json.loads(peer.recv(30))]
            while events[-1]["type"] not in (*TERMINAL, "error"):
                events.append(json.loads(peer.recv(30)))
        return Answer(None, events[0] if events[0]["type"] == "error" else judge_stream(events), events)

    def _abandon_request(self, route, form, scenario):
        path, field = ("/chat/completions", "messages") if "chat" in form else ("/responses", "input")
        body = json.dumps({field: [samples.said("user", f"play:{scenario}")], **_fields(route, form)}).encode()
        with socket.socket() as client:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            client.connect(("127.0.0.1", self._site.port))
            client.sendall(self._site.head(path, len(body)) + body)
            time.sleep(self._random.random() / 2 if scenario == "hangs_up" else TIMEOUT + 2)


def _fields(route, form):
    fields = {"model": route, "tools": [chat_tool(samples.WEATHER) if "chat" in form else samples.WEATHER]}
    return fields | {"store": "stored" in form} | ({} if form == "socket" else {"stream": "stream" in form})

"""The soak's conversations, their faults, and the reply that each must get."""

import itertools
import random
import re
import socket
import threading
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from stress.soak.forms import FORMS
from tests.harness.sites import ROUTES
from tests.simulators import Call, Fault, Reply

RATE = 16  # Conversations a second.
CLIENTS = 32
TIMEOUT = 3  # The gateway's timeout, both for providers and for clients.

BROKEN = "broken"  # A route whose provider answers every request with a 500.
REST_SECONDS = 2
# A fault makes a member rest. So the first pool gets no provider faults, and always has a member that works.
POOL_WITH_BROKEN_MEMBER, POOL_WITH_FAULTS = "pool-with-broken-member", "pool-with-faults"
POOLS = [
    {"public_alias": alias, "members": members, "rest_seconds": REST_SECONDS}
    for alias, members in (
        (POOL_WITH_BROKEN_MEMBER, [BROKEN, "openai-chat", "anthropic"]),
        (POOL_WITH_FAULTS, ["gigachat-v2", "openai-responses", "gemini"]),
    )
]
MODELS = (*ROUTES, POOL_WITH_FAULTS, POOL_WITH_BROKEN_MEMBER)
_MEMBER_FAILED = "A member of this pool failed"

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
ERRORS = {
    "cut": ("provider_protocol_error", 502),
    "stall": ("provider_timeout", 504),
    "malformed": ("provider_protocol_error", 502),
    "429": ("provider_failure", 429),
}


class Traffic:
    def __init__(self, site, seed):
        self.sent, self._findings = Counter(), Counter()
        self._site = site
        self._random = random.Random(seed)
        self._numbers = itertools.count()
        self._expiring = threading.Lock()
        self._pool_retries = 0
        for sim in site.sims.values():
            sim.brain = lambda seen: REPLIES[re.findall(r"play:(\w+)", repr(seen))[-1]]
        site.sims[BROKEN].brain = lambda _: Fault.status(500)

    def warm_up(self):
        """Use every code path once, so that lazy loading is not mistaken for a leak. Each form gets each fault."""
        with ThreadPoolExecutor(CLIENTS) as clients:
            for model, form in itertools.product(MODELS, FORMS):
                clients.submit(self._try, model, form, "call", next(self._numbers))
            for form, (offset, scenario) in itertools.product(FORMS, enumerate(FAULTS)):
                models = _models_for(scenario)
                model = models[(FORMS.index(form) + offset) % len(models)]
                clients.submit(self._try, model, form, scenario, next(self._numbers))
        self._site.total("gateway_requests_active")
        self.sent.clear()

    def send_for(self, seconds, every_second):
        rng, began = self._random, time.monotonic()
        with ThreadPoolExecutor(CLIENTS) as clients:
            for number in range(seconds * RATE):
                time.sleep(max(0, began + number / RATE - time.monotonic()))
                scenario = rng.choice(FAULTS if rng.random() < 0.1 else ("text", "call"))
                model, form = rng.choice(_models_for(scenario)), rng.choice(FORMS)
                clients.submit(self._try, model, form, scenario, next(self._numbers))
                self._site.forget_traffic()
                if number % RATE == 0:
                    every_second()

    def check(self):
        print(f"{self._pool_retries} requests were retried after a pool's broken member failed")
        yield from (f"{finding} ({count} times)" for finding, count in self._findings.items())
        if not self._pool_retries:
            yield "no request reached the pool's broken member"

    def _try(self, model, form, scenario, number):
        self.sent[scenario] += 1
        text = f"play:{scenario} {number}"  # A pool chooses its member by the first message.
        try:
            if scenario == "hangs_up":
                self._abandon_request(model, form, text, random.Random(number).random() / 2)
            elif scenario == "stops_reading":
                self._abandon_request(model, form, text, TIMEOUT + 2)
            elif scenario == "expired":
                # One at a time: a token that expires twice within one request is an expected error.
                with self._expiring:
                    self._site.sims[model].expire_tokens()
                    self._check_conversation(model, form, scenario, text)
                    time.sleep(1)
            elif scenario in ERRORS:
                _check_fault(form.send(self._site, model, text), model, form, scenario)
            else:
                self._check_conversation(model, form, scenario, text)
        except Exception as fault:
            line = traceback.extract_tb(fault.__traceback__)[-1].line
            self._findings[f"{scenario}, {form} on {model}: {fault!r:.200} at `{line}`"] += 1

    def _check_conversation(self, model, form, scenario, text):
        """A stored response and a tool call are continued, so that their state comes back."""
        outcome = self._send_and_check(model, form, scenario, text)
        if form.stored or outcome.calls:
            self._send_and_check(model, form, "text", "play:text", (text, outcome))
            self.sent["continued"] += 1

    def _send_and_check(self, model, form, scenario, *request):
        began, outcome = time.monotonic(), form.send(self._site, model, *request)
        if model == POOL_WITH_BROKEN_MEMBER and outcome.error_code:
            outcome = self._retry_on_pool(form, request, outcome, began)
        reply = REPLIES[scenario]
        assert (outcome.finish, outcome.text) == ("stop", "".join(reply.pieces)), outcome.error_message
        assert [(it.name, it.arguments) for it in outcome.calls] == [(it.name, it.arguments) for it in reply.calls]
        return outcome

    def _retry_on_pool(self, form, request, outcome, began):
        """The retry must reach another member. Only on a slow machine can the rest have ended by then."""
        for _ in range(5):
            _check_member_failed(outcome, streamed=False)
            self._pool_retries += 1
            retried, outcome = time.monotonic(), form.send(self._site, POOL_WITH_BROKEN_MEMBER, *request)
            if not outcome.error_code or time.monotonic() - began < REST_SECONDS:
                break
            began = retried
        return outcome

    def _abandon_request(self, model, form, text, seconds):
        with socket.socket() as client:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            client.connect(("127.0.0.1", self._site.port))
            client.sendall(form.raw_request(self._site, model, text))
            time.sleep(seconds)


def _models_for(scenario):
    if scenario == "expired":
        return [model for model in ROUTES if "gigachat" in model]
    return [model for model in MODELS if scenario not in ERRORS or model != POOL_WITH_BROKEN_MEMBER]


def _check_fault(outcome, model, form, scenario):
    streamed = form.stream and scenario != "429"  # The stream has begun, so the status is 200.
    assert outcome.error_code, "it did not fail"
    # If all its members are resting, a pool gives the member's own error.
    if model == POOL_WITH_FAULTS and _MEMBER_FAILED in outcome.error_message:
        _check_member_failed(outcome, streamed)
        return
    code, status = ERRORS[scenario]
    assert outcome.error_code == code, outcome.error_message
    assert form.socket or outcome.http.status_code == (200 if streamed else status), outcome.http.status_code


def _check_member_failed(outcome, streamed):
    assert outcome.error_code == "provider_failure" and _MEMBER_FAILED in outcome.error_message, outcome.error_message
    if http := outcome.http:  # A WebSocket has none.
        assert (http.status_code, http.headers.get("retry-after")) == ((200, None) if streamed else (503, "1"))

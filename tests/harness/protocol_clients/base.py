"""Requests and replies in the terms of no protocol, so that one test can run on all of them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

import httpx

from tests.harness.gateway import rules_of


@dataclass(frozen=True)
class File:
    data: bytes
    mime: str = "image/png"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Everything in a request except its history."""

    model: str
    stream: bool = True
    system: str | None = None
    tools: Sequence[dict] = ()  # Functions, as in `samples.py`.
    choice: str | None = None  # "none", "required", or the name of the tool to force.
    schema: dict | None = None  # The JSON Schema of the answer.
    thinking: bool = False
    search: bool = False  # Offer the hosted web search.
    stop: Sequence[str] = ()
    max_tokens: int | None = None
    headers: dict | None = None


@dataclass
class Outcome:
    """What a client of the protocol would understand from a reply."""

    http: httpx.Response
    finish: str | None = None  # "stop", "length", "filter" or "failed". None if the HTTP status is not 200.
    text: str = ""
    reasoning: str = ""
    calls: list = field(default_factory=list)  # A `Call` with its id, for each call that an agent would run.
    usage: tuple | None = None  # Input with cached tokens, output with reasoning tokens, and cached tokens.
    sources: list = field(default_factory=list)  # The URLs that the answer cites.
    model: str | None = None
    replay: list = field(default_factory=list)  # What an agent would append to its history.
    error_code: str | None = None  # The gateway's own code.
    error_message: str | None = None

    @property
    def rules(self):
        return rules_of(self.http)


class ProtocolClient(ABC):
    """A history is a list in the protocol's own format. `user`, `assistant` and `results` return parts of one."""

    has_stop = True  # Whether the protocol has stop sequences.
    unknown_model_status = 400

    def __init__(self, gateway):
        self.gateway = gateway

    def send(self, history="Hi", **settings):
        """Every reply is checked against the protocol's rules before it is returned."""
        history = self.user(history) if isinstance(history, str) else history
        return self.post(history, Settings(**{**self.gateway.defaults, **settings}))

    @abstractmethod
    def post(self, history, settings):
        """Returns an `Outcome`."""

    @abstractmethod
    def user(self, *parts):
        """Each part is a string or a `File`."""

    @abstractmethod
    def assistant(self, text="", calls=()):
        """An earlier reply that did not come from this gateway."""

    @abstractmethod
    def results(self, calls, *parts):
        """The same result for each of the calls. Each part is a string or a `File`."""

"""The traffic: what the clients send, and what the provider answers. To add a kind, add an entry to `WORKLOADS`."""

import re
import secrets
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import cycle, islice
from random import Random
from typing import Any

from msgspec.json import encode

from benchmarks import agent
from benchmarks.protocols import CONVERTERS
from benchmarks.subjects import MODEL

# The prompt names its workload, because the prompt is all that every subject passes on to the provider.
TAG = re.compile(rb"\[workload (\w+)\]")

# Every reply opens with this word and no request holds it, so its arrival is the first token in any wire format.
FIRST_WORD = "Certainly"
PHRASES = (", the parser", " now keeps", ' the "id" field', " и тесты", " проходят.", "\n\n- See", " `load()`", " too")

# Stands for a fresh random value in each request. It is as long as that value.
NONCE = "<-nonce-16-char>"
VARIANTS = 16


def one_line(prompt: str, nonce: str, random: Random) -> dict[str, Any]:
    return {"input": [{"type": "message", "role": "user", "content": [{"type": "input_text", "text": prompt}]}]}


@dataclass(frozen=True)
class Workload:
    name: str
    frames: int
    """How many text frames the provider answers with."""
    interval: float = 0
    """Seconds between frames. With none, they are sent at once."""
    stream: bool = True
    store: bool = False
    """For the gateway alone. Its peers are spared the storing, and it must still cost less."""
    protocol: str = "responses"
    remote: bool = False
    """The provider is reached over TLS, with a round trip of 50 ms."""
    clients: int = 64
    compose: Callable[[str, str, Random], dict[str, Any]] = one_line
    marks: Mapping[bytes, int] = field(default_factory=dict)
    """Words that must reach the provider, and how often, so that a subject cannot win by dropping input."""

    @property
    def path(self) -> str:
        if self.protocol == "gemini":
            return f"/v1beta/models/{MODEL}:{'streamGenerateContent?alt=sse' if self.stream else 'generateContent'}"
        return "/v1/chat/completions" if self.protocol == "chat" else f"/v1/{self.protocol}"

    @property
    def seconds(self) -> float:
        """How long the provider takes over a reply."""
        return self.frames * self.interval

    @cached_property
    def phrases(self) -> list[str]:
        return [FIRST_WORD, *islice(cycle(PHRASES), self.frames - 1)]

    @cached_property
    def text(self) -> str:
        return "".join(self.phrases)

    def bodies(self) -> Iterator[bytes]:
        """Request bodies without end, no two alike. Each costs the sender one join."""
        return (secrets.token_hex(len(NONCE) // 2).encode().join(parts) for parts in cycle(self._templates))

    @cached_property
    def _templates(self) -> list[list[bytes]]:
        prompt = f"Say where task {NONCE} stands. [workload {self.name}]"
        common = {"model": MODEL, "stream": self.stream, "store": self.store}
        requests = (common | self.compose(prompt, NONCE, Random(seed)) for seed in range(VARIANTS))
        return [encode(CONVERTERS[self.protocol](request)).split(NONCE.encode()) for request in requests]


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("small", frames=5, stream=False),
        Workload("stored", frames=5, stream=False, store=True),
        Workload("burst", frames=200),
        Workload("agent", frames=50, compose=agent.session, marks=agent.MARKS),
        Workload("agent_sdk", frames=50, compose=agent.sdk_session, marks=agent.MARKS),
        Workload("remote", frames=5, remote=True, clients=16),
        Workload("paced", frames=100, interval=0.05, clients=200),
    )
}

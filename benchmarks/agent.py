"""A request as Codex sends it fifty tool calls into a session: about 200 KB, most of it the tools' output.

Sessions share their instructions and tools, as real ones do. Every item of a history holds the request's nonce, in its
id and in its text, so a cache gains nothing there.
"""

from collections.abc import Iterator
from itertools import cycle, islice
from random import Random
from typing import Any

from msgspec.json import encode

from benchmarks.agent_tools import TOOLS
from benchmarks.protocols import without_type

Item = dict[str, Any]

CALLS = 50
OUTPUT_CHARACTERS = 130_000

# Every call's output, and the last of the tools.
MARKS = {b"Wall time": CALLS, b"development database": 1}

GUIDANCE = (
    "You are a coding agent in the user's terminal. Read the code before you change it, and keep to its style.",
    "Make the smallest change that mends the cause. Leave alone what the user did not ask about, but mention it.",
    "Run the tests nearest to a change first. Never report that something works unless you have seen it work.",
    'Before a group of calls, say in one sentence what they are for: "Next I\'ll check how `load()` is called."',
    "Others may be working in the same tree. Do not undo their changes, and do not commit unless you are asked to.",
)
INSTRUCTIONS = "\n".join(f"- {line}" for line in islice(cycle(GUIDANCE), 100))

NOUNS = ("order", "invoice", "account", "parcel", "tariff", "refund", "ledger", "route", "batch", "customer")
VERBS = ("load", "merge", "check", "render", "close", "split", "price", "retry")

SOURCE = (
    "{n:>5}\tdef {verb}_{noun}(self, {other}_id: int, *, strict: bool = False) -> dict[str, object]:",
    '{n:>5}\t    """Return the {noun} that belongs to the {other}, or raise `LookupError`."""',
    '{n:>5}\t    {noun} = self._{other}s.get({other}_id, {{"state": "new", "total": {n}}})',
    '{n:>5}\t    if not re.fullmatch(r"\\w+-\\d+", {noun}["code"]):',
    '{n:>5}\t        raise ValueError(f"Неверный код: {{{noun}!r}}")',
    "{n:>5}\t    return self.{verb}_{other}({noun})",
    "{n:>5}\t",
)
MATCHES = (
    "src/{noun}s/{verb}.py:{n}:    result = {verb}_{noun}({other}, strict=True)",
    "src/{other}s/api.py:{n}:from shop.{noun}s import {verb}_{noun}",
    'tests/test_{noun}s.py:{n}:    assert {verb}_{noun}({other})["state"] == "open"',
)
TEST_RUN = (
    "tests/test_{noun}s.py::test_{verb}_keeps_the_{other} PASSED",
    "tests/test_{other}s.py::test_{verb}_{noun}[{n}] PASSED",
    "E   AssertionError: assert {{'{noun}': {n}}} == {{'{other}': {n}}}",
)
LISTING = ("├── {noun}s/", "│   ├── {verb}_{other}.py  {n} lines", "│   └── test_{verb}.py  {n} lines")

# A tool, its arguments beside the path, and the lines that its output is made of.
STEPS = (
    ("read_file", {"first_line": 1, "line_count": 200}, SOURCE),
    ("run_command", {"command": "git diff --stat && sed -n '1,120p' models.py", "timeout_ms": 10_000}, SOURCE),
    ("search_text", {"pattern": r"def \w+_order\(", "globs": ["**/*.py"], "mode": "lines"}, MATCHES),
    ("edit_file", {"edits": [{"old": '    if state == "new":\n', "new": "    if state in OPEN_STATES:\n"}]}, SOURCE),
    ("run_tests", {"match": "not slow", "stop_early": False}, TEST_RUN),
    ("list_directory", {"depth": 3}, LISTING),
)


def session(prompt: str, nonce: str, random: Random) -> dict[str, Any]:
    return {
        "instructions": INSTRUCTIONS,
        "input": list(History(nonce, random).items(prompt)),
        "tools": TOOLS,
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        "include": ["reasoning.encrypted_content"],
        "prompt_cache_key": nonce,
    }


def sdk_session(prompt: str, nonce: str, random: Random) -> dict[str, Any]:
    """The same session as OpenAI's SDKs and OpenCode send it, with no `type` on a message."""
    body = session(prompt, nonce, random)
    return body | {"input": [without_type(item) if item["type"] == "message" else item for item in body["input"]]}


class History:
    def __init__(self, nonce: str, random: Random) -> None:
        self._nonce = nonce
        self._random = random
        self._root = f"/srv/shop-{nonce}"

    def items(self, prompt: str) -> Iterator[Item]:
        yield self._message("developer", f"You may write under {self._root}. The network is closed.")
        yield self._message("user", f"<environment_context>\n  <cwd>{self._root}</cwd>\n</environment_context>")
        yield self._message("user", f"Refunds are counted twice in {self._root}. Find out why, and add a test.")
        for number, size in enumerate(self._output_sizes()):
            if number % 5 == 0:
                yield self._message("assistant", f"Next I'll look at how {self._path()} is used.")
            yield from self._call(size)
        yield self._message("assistant", f"The cause is in {self._path()}. I have mended it.")
        yield self._message("user", prompt)

    def _output_sizes(self) -> list[int]:
        """Many short outputs and a few long ones, which always add up to the same."""
        weights = [self._random.lognormvariate(0, 1) for _ in range(CALLS)]
        return [round(OUTPUT_CHARACTERS * weight / sum(weights)) for weight in weights]

    def _message(self, role: str, text: str) -> Item:
        part = {"type": "output_text" if role == "assistant" else "input_text", "text": text}
        return {"type": "message", "id": self._id("msg"), "role": role, "content": [part]}

    def _call(self, size: int) -> Iterator[Item]:
        name, more, lines = self._random.choice(STEPS)
        call_id, path = self._id("call"), self._path()
        arguments = encode({"directory" if name == "run_command" else "path": path, **more}).decode()
        output = f"Exit code: 0\nWall time: {self._random.random():.2f} seconds\n{path}:\n{self._output(lines, size)}"
        yield {"type": "function_call", "id": self._id("fc"), "call_id": call_id, "name": name, "arguments": arguments}
        yield {"type": "function_call_output", "id": self._id("fco"), "call_id": call_id, "output": output}

    def _output(self, lines: tuple[str, ...], size: int) -> str:
        pick, text, number = self._random.choice, "", 0
        while len(text) < size:
            number += 1
            text += pick(lines).format(n=number, verb=pick(VERBS), noun=pick(NOUNS), other=pick(NOUNS)) + "\n"
        return text

    def _path(self) -> str:
        return f"{self._root}/src/{self._random.choice(NOUNS)}s"

    def _id(self, prefix: str) -> str:
        return f"{prefix}_{self._nonce}{self._random.getrandbits(64):016x}"

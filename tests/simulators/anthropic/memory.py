"""What the server knows of its earlier replies: signatures, ciphertexts, paused turns and cached prefixes."""

import hashlib
import json
from itertools import accumulate
from typing import NamedTuple

from ..exchange import Refusal, require
from ..wire import new_secret, present
from .reader import blocks_of, of_type
from .rules import thinking_type

THINKING = ("thinking", "redacted_thinking")
BINDING_BETA = "thinking-binding-controls-2026-08-01"
INVALID = "Invalid `signature` in `thinking` block"
MODIFIED = "`thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified."


class Entry(NamedTuple):
    """A block in its place in the prompt."""

    path: str
    block: dict
    prefix: str  # a digest of all that comes before it, thinking and cache marks aside
    through: str  # the same, with the block
    size: int


def lay_out(body):
    """The prompt in the order that it is read: tools, system, messages. A deferred tool is not a part of it."""
    tools = [(index, tool) for index, tool in enumerate(body.get("tools") or ()) if not tool.get("defer_loading")]
    placed = [(f"tools.{index}", "tools", tool) for index, tool in tools]
    placed += [(f"system.{index}", "top", block) for index, block in enumerate(blocks_of(body.get("system")))]
    for index, message in enumerate(body["messages"]):
        for position, block in enumerate(blocks_of(message["content"])):
            placed.append((f"messages.{index}.content.{position}", message["role"], block))
    entries, digest = [], hashlib.sha256()
    for path, role, block in placed:
        text = "" if block.get("type") in THINKING else json.dumps([role, _bare(block)], sort_keys=True)
        prefix = digest.hexdigest()
        digest.update(text.encode())
        entries.append(Entry(path, block, prefix, digest.hexdigest(), len(text)))
    return entries


def _bare(block):
    block = present(**block | {"cache_control": None})
    if block.get("type") == "tool_result":
        block["content"] = [_bare(inner) for inner in blocks_of(block.get("content"))]
    return block


class Seals:
    """Everything that has to come back as it was sent."""

    def __init__(self):
        self._thoughts = {}  # by signature: the text, and the prefix that it was thought after
        self._openings = {}  # by call id: the signatures of the blocks that led to the call
        self._ciphertexts, self._pauses = set(), set()

    def sign(self, text, body):
        signature = new_secret()
        self._thoughts[signature] = text, lay_out(body)[-1].through
        return signature

    def encrypt(self):
        self._ciphertexts.add(ciphertext := new_secret())
        return ciphertext

    def note(self, blocks, paused):
        for call in of_type(blocks, "tool_use"):
            self._openings[call["id"]] = [_signature(block) for block in of_type(blocks, *THINKING)]
        if paused and blocks:
            self._pauses.add(_identity(blocks[-1]))

    def resumes(self, message):
        return _identity(blocks_of(message["content"])[-1]) in self._pauses

    def check(self, body, model, headers):
        binding = (body.get("thinking") or {}).get("block_binding")
        in_beta = BINDING_BETA in headers.get("anthropic-beta", "")
        require(binding is None or in_beta, "thinking.block_binding: Extra inputs are not permitted")
        self._check_latest(body["messages"])
        for path, block, *_ in lay_out(body):
            if block.get("type") in THINKING:
                text, _ = self._thoughts.get(_signature(block), (None, None))
                require(text == block.get("thinking", ""), f"{path}: {INVALID}")
            for field, value in _ciphertexts(block):
                require(value in self._ciphertexts, f"{path}: Invalid `{field}` in `{block['type']}` block")
        unbound = self.unbound(body, model)
        if unbound and (binding or {}).get("prefix_mismatch_behavior") != "drop_block":
            raise Refusal(400, f"{unbound[0]}: {INVALID}. The block is bound to a different conversation.")
        if thinking_type(body, model) == "enabled":
            _check_open_loop(body["messages"])

    def unbound(self, body, model):
        """The paths of the thinking blocks whose prefix has changed."""
        entries = [entry for entry in lay_out(body) if model.binds_thinking and entry.block.get("type") in THINKING]
        return [entry.path for entry in entries if self._thoughts[_signature(entry.block)][1] != entry.prefix]

    def _check_latest(self, messages):
        latest = next((blocks_of(each["content"]) for each in reversed(messages) if each["role"] == "assistant"), [])
        for block in of_type(latest, "thinking"):
            require(self._thoughts.get(block["signature"], [block["thinking"]])[0] == block["thinking"], MODIFIED)
        # Stripping all of a message's thinking is allowed. Stripping some of it, or moving it, is not.
        signatures = [_signature(block) for block in of_type(latest, *THINKING)]
        if signatures and all(signature in self._thoughts for signature in signatures):
            for position, block in enumerate(latest):
                if opening := self._openings.get(block.get("id")):
                    ahead = [_signature(each) for each in of_type(latest[:position], *THINKING)]
                    require(ahead[-len(opening) :] == opening, MODIFIED)


def _signature(block):
    return block.get("signature", block.get("data"))


def _identity(block):
    return block.get("tool_use_id") or block.get("text") or _signature(block)


def _ciphertexts(block):
    if block.get("type") == "web_search_tool_result" and isinstance(block["content"], list):
        yield from (("encrypted_content", page.get("encrypted_content")) for page in block["content"])
    if block.get("type") == "text":
        for citation in block.get("citations") or ():
            if citation.get("type") == "web_search_result_location":
                yield "encrypted_index", citation.get("encrypted_index")


def _check_open_loop(messages):
    opening = None
    for index, message in enumerate(messages):
        blocks = blocks_of(message["content"])
        if message["role"] == "assistant":
            opening = opening or (index, blocks[0]["type"])
        elif message["role"] == "user" and blocks[-1]["type"] != "tool_result":
            opening = None
    if opening:
        index, kind = opening
        expected = f"Expected `thinking` or `redacted_thinking`, but found `{kind}`."
        require(kind in THINKING, f"messages.{index}.content.0.type: {expected}")


class Cache:
    def __init__(self, minimum):
        self._minimum, self._tokens = minimum, {}

    def use(self, body, tokens):
        """Stores the marked prefixes. Returns how many tokens were read, and how many written."""
        entries = lay_out(body)
        sizes = list(accumulate(entry.size for entry in entries))
        keys = [(body["model"], entry.through) for entry in entries]
        ends = [index for index, _ in marks(body)]
        hits = [self._tokens.get(key, 0) for end in ends for key in keys[max(0, end - 20) : end + 1]]
        read = stored = min(tokens, max(hits, default=0))
        for end in ends:
            length = tokens * sizes[end] // sizes[-1]
            if length >= self._minimum:
                stored = max(stored, min(tokens, self._tokens.setdefault(keys[end], length)))
        return read, stored - read


def marks(body):
    """Each cache mark, with its index among the prompt's blocks."""
    found, entries = [], lay_out(body)
    for index, entry in enumerate(entries):
        inner = blocks_of(entry.block.get("content")) if entry.block.get("type") == "tool_result" else []
        found += [(index, each["cache_control"]) for each in (*inner, entry.block) if each.get("cache_control")]
    return found + ([(len(entries) - 1, body["cache_control"])] if body.get("cache_control") else [])


def check_marks(body):
    lifetimes = [mark.get("ttl") or "5m" for _, mark in marks(body)]
    require(len(lifetimes) <= 4, f"A maximum of 4 blocks with cache_control may be provided. Found {len(lifetimes)}.")
    in_order = lifetimes == sorted(lifetimes, key=("1h", "5m").index)
    require(in_order, "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block")

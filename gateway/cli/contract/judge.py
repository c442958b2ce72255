"""The one judge of Response objects and of event order, used by `gateway contract`, the doctor and the tests.

It is written from the contract, and shares no code with the state machine that writes our events, so one mistake
cannot be in both. It accepts any JSON. It continues after a violation, so that each clause gets its own verdict.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Required, TypedDict

import msgspec

from gateway.cli.contract.findings import Findings, quote

Json = dict[str, Any]
_PartKey = tuple[str, int] | None  # A part's list and index, or None for a call's arguments.

TERMINAL = ("response.completed", "response.failed", "response.incomplete")
CALLS = ("function_call", "custom_tool_call", "tool_search_call")
ITEM_ADDED, ITEM_DONE = "response.output_item.added", "response.output_item.done"

_STREAMED_CALLS = ("function_call", "custom_tool_call")
_ARGUMENTS = ("function_call_arguments", "custom_tool_call_input")
_TEXT_OF_A_PART = ("output_text", "refusal", "reasoning_text", "reasoning_summary_text")


# The fields that the judge reads. Their types are checked first, so the code below can rely on them.
class _Part(TypedDict, total=False):
    annotations: list[Any] | None


class _Item(TypedDict, total=False):
    type: Required[str]
    id: str | None
    call_id: str | None
    content: list[_Part] | None
    summary: list[_Part] | None


class _Usage(TypedDict):
    input_tokens: int
    output_tokens: int
    total_tokens: int


class _Response(TypedDict, total=False):
    id: Required[str]
    status: Required[str]
    output: Required[list[_Item]]
    usage: _Usage | None


class _Event(TypedDict, total=False):
    type: Required[str]
    response: Json
    output_index: int
    content_index: int
    summary_index: int
    item_id: str
    item: _Item
    part: _Part
    delta: str


def judge_response(response: Any, findings: Findings) -> Json | None:
    """Check a Response object. Return it, or None if it is too malformed to read."""
    problem = _type_error(response, _Response)
    if not findings.require("S1", not problem, f"the Response does not match the schema: {problem}"):
        return None
    status, ids = response["status"], [item.get("id") for item in response["output"]]
    findings.require("S1", response.get("object") == "response", f"`object` is {quote(response.get('object'))}")
    for field, its_status in (("error", "failed"), ("incomplete_details", "incomplete")):
        value = response.get(field)
        evidence = f"the status is {quote(status)}, but `{field}` is {quote(value)}"
        findings.require("S1", (status == its_status) == (value is not None), evidence)
    evidence = f"each output item needs its own id, but the ids are {quote(ids)}"
    findings.require("S1", all(ids) and len(set(ids)) == len(ids), evidence, extension=True)
    if usage := response.get("usage"):
        adds_up = usage["total_tokens"] == usage["input_tokens"] + usage["output_tokens"]
        findings.require("S1", adds_up, f"`total_tokens` is not input plus output: {quote(usage)}", extension=True)
    readable: Json = response
    return readable


def judge_stream(frames: Sequence[Any], findings: Findings) -> Json | None:
    """Check the events of a whole stream. Return the Response of its terminal event, if there is a readable one."""
    events: list[Json] = []
    for position, frame in enumerate(frames):
        problem = _type_error(frame, _Event)
        if findings.require("S13", not problem, f"event {position} does not match the schema: {problem}"):
            events.append(frame)

    terminal = _judge_first_and_last(events, findings)
    for position, event in enumerate(events):
        number = event.get("sequence_number")
        findings.require("S13", number == position, f"event {position} has the sequence_number {quote(number)}")
    final = judge_response(terminal.get("response"), findings) if terminal else None
    if terminal and final:
        evidence = f"{terminal['type']} has the status {quote(final['status'])}"
        findings.require("S7", terminal["type"] == f"response.{final['status']}", evidence)
    for event in events:
        if "response" in event and event["type"] not in TERMINAL:
            usage = event["response"].get("usage")
            findings.require("S6", usage is None, f"{event['type']} already has the usage {quote(usage)}")
            same_id = not final or event["response"].get("id") == final["id"]
            findings.require("S13", same_id, f"{event['type']} and the final response have different ids")

    items = _read_and_judge_items(events, findings)
    if final:
        evidence = f"the events have the items {quote(list(items))}, but the final output has {len(final['output'])}"
        if findings.require("S13", list(items) == list(range(len(final["output"]))), evidence):
            for streamed, item in zip(items.values(), final["output"], strict=True):
                streamed.check_against_final(item, final["status"])
    return final


def _judge_first_and_last(events: list[Json], findings: Findings) -> Json | None:
    """Return the first terminal event."""
    types = [event["type"] for event in events]
    created = types.count("response.created")
    findings.require("S3", created == 1, f"the stream has {created} response.created events")
    findings.require("S3", types[:1] == ["response.created"], f"the stream starts with {quote(types[:1])}")

    terminals = [event for event in events if event["type"] in TERMINAL]
    if "error" in types:
        following = types[types.index("error") + 1 :]
        findings.require("S8", not following, f"the error event is followed by {quote(following)}")
        findings.require("S8", terminals, "the failure is an error event, not response.failed", extension=True)
    else:
        findings.require("S7", terminals, f"the stream has no terminal event, and ends with {quote(types[-1:])}")
    if not terminals:
        return None
    following = types[types.index(terminals[0]["type"]) + 1 :]
    findings.require("S7", not following, f"{terminals[0]['type']} is followed by {quote(following)}")
    if terminals[0]["type"] == "response.failed":
        findings.require("S8", not following, f"response.failed is followed by {quote(following)}")
    return terminals[0]


def _read_and_judge_items(events: list[Json], findings: Findings) -> dict[int, "_StreamedItem"]:
    items: dict[int, _StreamedItem] = {}
    index_by_id: dict[str | None, int] = {}
    done_order = []
    for event in events:
        if not event.keys() & {"output_index", "item_id", "item", "delta"}:
            continue
        findings.require("S13", "output_index" in event, f"{event['type']} has no output_index")
        # Without an index, an id still identifies the item. llama.cpp gives a call only a `call_id`.
        item = event.get("item", {})
        item_id = event.get("item_id") or item.get("id") or item.get("call_id")
        index = event.get("output_index", index_by_id.get(item_id, len(items)))
        index_by_id[item_id] = index
        if index not in items:
            items[index] = _StreamedItem(index, findings)
        items[index].read(event)
        if event["type"] == ITEM_DONE:
            done_order.append(index)
    findings.require("S13", done_order == sorted(done_order), f"the items are done in the order {quote(done_order)}")
    return items


class _StreamedItem:
    """What the events have said about one output item."""

    def __init__(self, index: int, findings: Findings) -> None:
        self._name, self._require = f"item {index}", findings.require
        self._added: Json | None = None
        self._done: Json | None = None
        self._deltas: defaultdict[_PartKey, list[str]] = defaultdict(list)
        self._opened: set[_PartKey] = set()
        self._texts_done: set[_PartKey] = set()
        self._parts_done: set[_PartKey] = set()
        self._annotations: list[Any] = []

    def read(self, event: Json) -> None:
        what = f"{event['type']} of {self._name}"
        subject, step = f".{event['type']}".split(".")[-2:]
        order_clause = "S5" if subject in _ARGUMENTS else "S4"
        self._require(order_clause, self._done is None, f"{what} comes after the item is done")
        if event["type"] == ITEM_ADDED:
            self._require("S4", self._added is None, f"{self._name} is added twice")
            self._added = event.get("item", {})
            return
        self._require("S4", self._added is not None, f"{what} comes before the item is added")
        if event["type"] == ITEM_DONE:
            self._done = event.get("item", {})
            return
        same_id = self._added is None or event.get("item_id") == self._added.get("id")
        self._require("S13", same_id, f"{what} has the wrong item_id {quote(event.get('item_id'))}")
        if "annotation" in event:
            self._annotations.append(event["annotation"])

        part = None
        if subject.endswith("part") or subject in _TEXT_OF_A_PART:
            place = "summary" if "summary" in subject else "content"
            self._require("S13", f"{place}_index" in event, f"{what} has no {place}_index")
            part = (place, event.get(f"{place}_index", 0))
        if subject.endswith("part") and step == "added":
            self._require("S4", part not in self._opened, f"{what} adds a part twice")
            self._opened.add(part)
            self._require_text_matches_deltas(event.get("part", {}), part, what)
        elif step in ("delta", "done"):
            self._require("S4", part is None or part in self._opened, f"{what} comes before its part is added")
            self._require(order_clause, part not in self._parts_done, f"{what} comes after its part is done")
            if subject.endswith("part"):
                self._parts_done.add(part)
                self._require_text_matches_deltas(event.get("part", {}), part, what)
                return
            self._require(order_clause, part not in self._texts_done, f"{what} comes after its done event")
            if step == "delta":
                self._deltas[part].append(event.get("delta", ""))
            else:
                self._texts_done.add(part)
                self._require_text_matches_deltas(event, part, what)

    def check_against_final(self, item: Json, response_status: str) -> None:
        """Check the events against the item in the final response."""
        name, is_done = self._name, self._done is not None
        for field in ("id", "type", "call_id"):
            same = self._added is None or self._added.get(field) == item.get(field)
            self._require("S13", same, f"the `{field}` of {name} changes after the item is added")
        self._require("S13", is_done or response_status != "completed", f"{name} has no {ITEM_DONE}")
        evidence = f"{name} is {quote(self._done)} when done, but {quote(item)} in the final response"
        self._require("S13", self._done in (None, item), evidence)

        is_whole = item.get("status", "completed") == "completed"
        if item["type"] in CALLS and response_status != "failed":
            self._require("S13", is_done or not is_whole, f"the completed call in {name} has no {ITEM_DONE}")
        if item["type"] in CALLS and not is_whole:
            announced = None in self._texts_done or (is_done and response_status != "failed")
            self._require("S12", not announced, f"the unfinished call in {name} has a done event")
        if item["type"] in _STREAMED_CALLS:
            self._require_text_matches_deltas(item, None, f"the final {name}")
            evidence = f"the arguments of {name} have no done event"
            self._require("S5", None in self._texts_done or not is_whole, evidence)
        elif item["type"] in ("message", "reasoning"):
            self._compare_parts(item)
            all_done = self._opened <= self._texts_done & self._parts_done
            self._require("S13", all_done or not is_done, f"a part of {name}, or its text, has no done event")

    def _compare_parts(self, item: Json) -> None:
        parts = {(key, index): part for key in ("content", "summary") for index, part in enumerate(item.get(key) or ())}
        evidence = f"the events add {len(self._opened)} parts to {self._name}, but the final item has {len(parts)}"
        self._require("S13", parts.keys() == self._opened, evidence)
        for key, part in parts.items():
            self._require_text_matches_deltas(part, key, f"the final {self._name}")
        annotations = [annotation for part in parts.values() for annotation in part.get("annotations") or ()]
        evidence = f"the annotation events of {self._name} differ from its final annotations"
        self._require("S13", annotations == self._annotations, evidence)

    def _require_text_matches_deltas(self, holder: Json, part: _PartKey, what: str) -> None:
        text = next((holder[key] for key in ("text", "refusal", "arguments", "input", "code") if key in holder), None)
        joined = "".join(self._deltas[part])
        self._require("S13", text == joined, f"the deltas add up to {quote(joined)}, but {what} has {quote(text)}")


def _type_error(value: Any, expected: type) -> str | None:
    try:
        msgspec.convert(value, expected)
    except (msgspec.ValidationError, UnicodeError) as error:
        return str(error)
    return None

"""A judge of replies and streams, written from the contract and the SDK's types, with no sight of our state machine."""

import copy
from collections import defaultdict

from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from gateway.core.errors import ErrorCode

TERMINAL = ("response.completed", "response.failed", "response.incomplete")
CALLS = ("function_call", "custom_tool_call", "tool_search_call")

_EVENT = TypeAdapter(ResponseStreamEvent)


def judge_response(response):
    Response.model_validate(_with_an_sdk_code(response))
    assert (response["status"] == "failed") == (response["error"] is not None)
    assert (response["status"] == "incomplete") == (response["incomplete_details"] is not None)
    assert len({item["id"] for item in response["output"]}) == len(response["output"])
    if usage := response["usage"]:
        assert usage["total_tokens"] == usage["input_tokens"] + usage["output_tokens"]
    return response


def judge_stream(events):
    """Gives the final response."""
    types = [event["type"] for event in events]
    assert types[0] == "response.created" and types.count("response.created") == 1
    assert [name for name in types if name in TERMINAL] == [types[-1]]
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    final = judge_response(events[-1]["response"])
    assert types[-1] == f"response.{final['status']}"

    by_item = defaultdict(list)
    for event in events:
        if "response" in event:
            assert event["response"]["id"] == final["id"]
            assert event is events[-1] or event["response"]["usage"] is None
            event = {**event, "response": _with_an_sdk_code(event["response"])}
        else:
            by_item[event["output_index"]].append(event)
        _EVENT.validate_python(event)
    assert list(by_item) == list(range(len(final["output"])))
    done_order = [event["output_index"] for event in events if event["type"] == "response.output_item.done"]
    assert done_order == sorted(done_order)
    for index, item in enumerate(final["output"]):
        _judge_item(item, by_item[index], final["status"])
    return final


def _judge_item(item, events, status):
    added, *inner = events
    assert added["type"] == "response.output_item.added"
    assert (added["item"]["id"], added["item"]["type"]) == (item["id"], item["type"])
    is_done = events[-1]["type"] == "response.output_item.done"
    if is_done:
        assert inner.pop()["item"] == item
    assert is_done or status != "completed"
    if item["type"] in CALLS:
        assert is_done == (item["status"] == "completed") or status == "failed"
        assert added["item"]["call_id"] == item["call_id"]

    written, opened, closed = defaultdict(str), set(), set()
    for event in inner:
        assert event["item_id"] == item["id"]
        part = event.get("content_index", event.get("summary_index"))
        *_, subject, step = event["type"].split(".")
        if subject.endswith("part"):
            assert (part in opened) == (step == "done")
            opened.add(part)
            assert _text_of(event["part"]) == written[part]
        elif step in ("delta", "done"):
            assert part is None or part in opened
            assert part not in closed
            if step == "delta":
                written[part] += event["delta"]
            else:
                closed.add(part)
                assert _text_of(event) == written[part]
    if item["type"] in ("function_call", "custom_tool_call"):
        assert _text_of(item) == written[None]
        assert (None in closed) == (item["status"] == "completed")
    elif item["type"] in ("message", "reasoning"):
        parts = item.get("content") or item.get("summary") or []
        assert [_text_of(part) for part in parts] == [written[index] for index in sorted(opened)]
        assert closed == opened or not is_done
        noted = [event["annotation"] for event in inner if "annotation" in event]
        assert noted == [annotation for part in parts for annotation in part.get("annotations", ())]


def _text_of(holder):
    return next(holder[key] for key in ("text", "refusal", "arguments", "input") if key in holder)


def _with_an_sdk_code(response):
    """The one departure from the SDK's types: a failed response carries a code from our own table."""
    if not response["error"]:
        return response
    assert response["error"]["code"] in list(ErrorCode)
    response = copy.deepcopy(response)
    response["error"]["code"] = "server_error"
    return response

"""The state machine rejects every kind of wrong event order."""

import pytest

from gateway.protocols.responses.order import ITEMS, EventStateMachine, OrderError

clause = pytest.mark.clause

MESSAGE = "created +message content_part.added@0"
CALL = "created +function_call"


def play(script):
    """`+type` adds the next item, `name@n` is an event of item n, and a bare name is one of the response."""
    order, numbers, items = EventStateMachine(), [], 0
    for word in script.split():
        name, _, index = word.partition("@")
        if name.startswith("+"):
            numbers.append(order.advance("response.output_item.added", int(index or items), name[1:]))
            items += 1
        else:
            numbers.append(order.advance(f"response.{name}", int(index) if index else None))
    return numbers


@clause("S13")
@pytest.mark.parametrize(
    "script",
    [
        "created in_progress in_progress completed",
        f"{MESSAGE} output_text.delta@0 output_text.done@0 content_part.done@0 output_item.done@0 completed",
        f"{CALL} +compaction output_item.done@1 function_call_arguments.done@0 output_item.done@0 completed",
        f"{CALL} function_call_arguments.delta@0 incomplete",
        f"{MESSAGE} failed",
    ],
)
def test_a_legal_stream_is_numbered_from_zero(script):
    assert play(script) == list(range(len(script.split())))


@pytest.mark.pitfall(19)
@pytest.mark.parametrize(
    "script",
    [
        pytest.param("in_progress", marks=clause("S3")),
        pytest.param("+message", marks=clause("S3")),
        pytest.param("created created", marks=clause("S3")),
        pytest.param("created output_text.delta@0", marks=clause("S4")),
        pytest.param("created +message output_text.delta@0", marks=clause("S4")),
        pytest.param("created +reasoning reasoning_summary_text.delta@0", marks=clause("S4")),
        pytest.param(f"{MESSAGE} output_item.done@0", marks=clause("S4")),
        pytest.param(f"{MESSAGE} output_text.delta@0 refusal.delta@0", marks=clause("S4")),
        pytest.param(f"{CALL} function_call_arguments.done@0 function_call_arguments.delta@0", marks=clause("S5")),
        pytest.param(f"{CALL} output_item.done@0", marks=clause("S5")),
        pytest.param(f"{CALL} function_call_arguments.delta@-1", marks=clause("S4")),
        pytest.param(f"{CALL} completed", marks=clause("S12")),
        pytest.param("created completed failed", marks=clause("S7")),
        pytest.param("created failed in_progress", marks=clause("S7", "S8")),
        pytest.param(f"{CALL} incomplete function_call_arguments.done@0", marks=clause("S7")),
        "created +message@1",
        "created +message +message@0",
        "created +novelty",
        "created +compaction output_item.done@0 output_item.done@0",
    ],
)
def test_an_event_out_of_order_is_rejected(script):
    play(script.rpartition(" ")[0])
    with pytest.raises(OrderError):
        play(script)


@pytest.mark.parametrize("kind", ITEMS)
def test_every_state_of_an_item_can_be_reached_and_left(kind):
    table = ITEMS[kind]
    assert {after for events in table.values() for after in events.values()} | {"open"} == {*table, "closed"}

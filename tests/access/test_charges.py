"""What a request costs, and what it takes from a budget."""

import pytest

from tests.harness.gateway import eventually
from tests.harness.office import bearer, function, refusal
from tests.simulators import Fault, Reply

LIMITED = (429, "rate_limit_exceeded")
QUESTION, ANSWER = "word" * 100, "слово" * 8  # 400 and 80 bytes.


def spent(office):
    return eventually(lambda: office.data("keys", "list")[0]["spent"])


@pytest.mark.parametrize(
    ("cache", "prices", "write_price"), [("5m", {}, 3.75), ("1h", {}, 6), ("1h", {"cache_write": 4}, 4)]
)
def test_cache_writes_and_reads_have_their_own_prices(office, cache, prices, write_price):
    keys = {"prices": {"input": 3, "output": 15, "cached_input": 0.3, **prices}, "traits": {"cache": cache}}
    _, gateway = office.site("anthropic", model_keys=keys, min_cached=10)

    usages = [gateway.ask(QUESTION * 10, instructions=QUESTION).response["usage"] for _ in range(2)]

    rows = {row["cached_tokens"]: row for row in office.rows(gateway, 2)}
    assert usages[0]["input_tokens_details"]["cache_write_tokens"] > 0 and len(rows) == 2
    for usage in usages:
        read, written = (usage["input_tokens_details"][name] for name in ("cached_tokens", "cache_write_tokens"))
        plain = usage["input_tokens"] - read - written
        cost = plain * 3 + read * 0.3 + written * write_price + usage["output_tokens"] * 15
        assert rows[read]["cost"] == pytest.approx(cost / 1e6)


@pytest.mark.clause("S2")
def test_embeddings_with_no_reported_tokens_spend_the_budget(office):
    _, gateway = office.site("gemini", model="gemini-embedding-001")
    key = bearer(office.key("ann", "--budget=10/month"))

    first, second = (gateway.http.post("/embeddings", json=gateway.body(QUESTION), headers=key) for _ in range(2))

    assert first.json()["usage"]["total_tokens"] == 0 and refusal(second) == LIMITED
    assert spent(office) == 100
    assert [row["input_tokens"] for row in office.rows(gateway, 2)] == [None, None]


def test_embeddings_with_reported_tokens_spend_just_those(office):
    _, gateway = office.site("openai-chat", model="text-embedding-3-small")
    key = bearer(office.key("ann", "--budget=1M/month"))

    reply = gateway.http.post("/embeddings", json=gateway.body(ANSWER), headers=key)

    assert spent(office) == reply.json()["usage"]["total_tokens"] != 20


@pytest.mark.clause("S2")
@pytest.mark.parametrize("route", ["gigachat-v1", "openai-chat", "gemini"])
@pytest.mark.parametrize("stream", [False, True])
def test_a_reply_with_no_usage_is_charged_an_estimate_that_is_not_shown(office, route, stream):
    sim, gateway = office.site(route)
    key = bearer(office.key("ann", "--budget=100/month"))
    sim.script(Reply(ANSWER, usage=None))

    assert gateway.ask(QUESTION, stream=stream, headers=key).response["usage"] is None
    assert spent(office) == 120
    assert office.rows(gateway, 1)[0]["input_tokens"] is None
    assert refusal(gateway.ask(headers=key)) == LIMITED


@pytest.mark.parametrize("usage", [None, (0, 0)])
def test_a_chat_completion_with_no_usage_is_charged_an_estimate(office, usage):
    sim, gateway = office.site("openai-chat")
    key = bearer(office.key("ann", "--budget=100/month"))
    sim.script(Reply(ANSWER, usage=usage))

    body = {**gateway.defaults, "messages": [{"role": "user", "content": QUESTION}]}
    assert gateway.http.post("/chat/completions", json=body, headers=key).status_code == 200
    assert spent(office) == 120


def test_a_stream_that_the_client_leaves_is_charged_for_its_history_and_tools(office):
    sim, gateway = office.site()
    key = bearer(office.key("ann", "--budget=1M/month"))
    sim.script(Fault.stall(1))
    history = [
        {"role": "user", "content": QUESTION},
        {"type": "function_call", "call_id": "c1", "name": "read", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": QUESTION},
    ]
    body = gateway.body(history, tools=[{**function("read"), "description": QUESTION}], stream=True)

    with gateway.http.stream("POST", "/responses", json=body, headers=key) as reply:
        assert reply.status_code == 200

    assert 300 < spent(office) < 330


def test_a_refused_request_and_a_token_count_are_not_charged(office):
    sim, gateway = office.site()
    key = bearer(office.key("ann", "--budget=100/month"))
    sim.script(Fault.status(400), Reply("Hello", usage=(4, 3)))

    assert refusal(gateway.ask(QUESTION, headers=key)) == (400, "provider_failure")
    assert gateway.http.post("/responses/input_tokens", json=gateway.body(QUESTION), headers=key).status_code == 200
    assert gateway.ask(QUESTION, headers=key).text == "Hello"
    assert spent(office) == 7

"""Text, usage, and every way in which a reply can end."""

import json

import pydantic
import pytest

from tests.harness.gateway import eventually
from tests.harness.samples import ANSWER_SCHEMA, WEATHER, read_shared, said, shared_files, user
from tests.harness.snapshots import steady
from tests.simulators import Call, Fault, Reply

clause, pitfall = pytest.mark.clause, pytest.mark.pitfall


@clause("S1", "R5")
def test_a_plain_reply_has_its_text_usage_and_alias(sim, gateway):
    sim.script(Reply(["Прив", "ет 👋"], usage=(120, 30, 100)))
    answer = gateway.ask()
    assert (answer.status, answer.text, answer.response["model"]) == ("completed", "Привет 👋", "gw-model")
    assert answer.rules == set()


@clause("S2", "S6")
@pitfall(23)
def test_usage_is_restated_in_openais_terms(sim, gateway):
    sim.script(Reply("Yes", usage=(120, 30, 100)))
    usage = gateway.stream().response["usage"]
    assert (usage["input_tokens"], usage["output_tokens"], usage["total_tokens"]) == (120, 30, 150)
    assert usage["input_tokens_details"]["cached_tokens"] == 100


@clause("S2", "S6")
def test_usage_that_was_not_reported_is_not_estimated(sim, gateway):
    sim.script(Reply("Yes", usage=None))
    answer = gateway.stream()
    assert (answer.status, answer.response["usage"]) == ("completed", None)


@clause("S3", "S4", "S7", "S13")
@pitfall(19, 24)
@pytest.mark.parametrize("size", [3, 61, None])
def test_a_stream_survives_any_cutting_and_any_character(sim, gateway, size):
    pieces = ["a\u2028b\u2029", "\r\n\r\ndata: [DONE]\n\n", "ё\x85👋", "x" * (0 if size else 300_000)]
    sim.script(Reply(pieces, cut_bytes=size))
    answer = gateway.stream()
    assert (answer.status, answer.text) == ("completed", "".join(pieces))
    assert answer.http.content.endswith(b"}\n\n")


@clause("S13")
def test_a_plain_reply_equals_the_streamed_one_folded(sim, gateway):
    reply = Reply(["Let me ", "look."], reasoning="Hm.", calls=[Call("weather", {"city": "Omsk"})], usage=(9, 4))
    sim.script(reply, reply)
    plain, streamed = (gateway.ask(tools=[WEATHER], stream=stream).response for stream in (False, True))
    for response in (plain, streamed):
        response["created_at"] = response["completed_at"] = None
        for item in response["output"]:
            item.pop("call_id", None)
    assert steady(json.dumps(plain)) == steady(json.dumps(streamed))
    assert plain["output"][-1]["name"] == "weather"


@clause("G2")
@pitfall(7)
def test_leading_system_text_is_joined_and_later_text_keeps_its_place(sim, gateway):
    items = [said("developer", "Second."), user("Hi"), said("assistant", "Yes?"), said("system", "Third."), user("Go")]
    assert gateway.ask(items, instructions="First.").status == "completed"
    seen = sim.requests[0].seen
    assert seen.system == "First.\n\nSecond."
    assert seen.text.index("Yes?") < seen.text.index("Third.") < seen.text.index("Go")


@pytest.mark.parametrize(
    "body", [{"input": [], "instructions": "Hi"}, {"input": " "}, {"input": [said("assistant", "So")]}]
)
def test_a_history_with_no_user_text_is_served(gateway, body):
    assert gateway.ask(**body).status == "completed"


@pitfall(22, 29)
@pytest.mark.parametrize(("finish", "reason"), [("length", "max_output_tokens"), ("content_filter", "content_filter")])
def test_an_unfinished_answer_is_incomplete(sim, gateway, finish, reason):
    sim.script(Reply("So far", finish=finish, usage=(5, 7)))
    answer = gateway.stream()
    assert (answer.status, answer.response["incomplete_details"]) == ("incomplete", {"reason": reason})
    assert (answer.text, answer.response["usage"]["output_tokens"]) == ("So far", 7)


@pitfall(29)
def test_an_unknown_finish_reason_is_never_treated_as_stop(sim, gateway):
    sim.script(Reply("So far", raw_finish="SOMETHING_NEW"))
    assert gateway.stream().status in ("failed", "incomplete")


@clause("S8", "S9", "S7")
@pitfall(26)
@pytest.mark.parametrize("kind", ["cut", "no_terminal", "malformed", "second_terminal", "after_terminal", "error"])
def test_a_broken_stream_fails(sim, gateway, route, kind):
    sim.script(*[Reply(["Half ", "of it"], fault=getattr(Fault, kind)())] * 2)
    answer = gateway.stream()
    if route == "gemini" and kind in ("second_terminal", "after_terminal"):
        # Gemini has no terminal marker but the end of its body, and does repeat its finish reason.
        assert answer.status in ("completed", "failed")
        return
    if route == "openai-chat" and kind == "second_terminal":
        # A repeated finish reason and a second `[DONE]` change nothing.
        assert (answer.status, answer.text) == ("completed", "Half of it")
        return
    code = "provider_failure" if kind == "error" else "provider_protocol_error"
    assert (answer.status, answer.error["code"]) == ("failed", code)
    assert not answer.done
    plain = gateway.ask()
    assert (plain.http.status_code, plain.error["code"]) == (502, code)


@clause("R8", "R3")
@pitfall(26)
def test_nothing_is_retried_once_the_provider_has_accepted(sim, gateway):
    sim.script(Reply("Half", fault=Fault.cut()))
    assert gateway.stream().status == "failed"
    assert len(sim.requests) == 1


@clause("E1", "E3", "E4", "S11")
@pitfall(27, 28)
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("fault", "status", "code"),
    [
        (Fault.overflow(), 400, "context_length_exceeded"),
        (Fault.status(400), 400, "provider_failure"),
        (Fault.status(401), 424, "credential_unavailable"),
        (Fault.status(500), 502, "provider_failure"),
        (Fault.status(503), 502, "provider_failure"),
        (Fault.not_json(), 502, "provider_failure"),
        (Fault.redirect(), 424, "destination_mismatch"),
    ],
    ids=lambda value: f"{value.kind}{value.code}" if isinstance(value, Fault) else "",
)
def test_an_early_failure_has_a_real_status(sim, gateway, fault, status, code, stream):
    sim.script(*[fault] * 3)
    answer = gateway.ask(stream=stream)
    assert (answer.http.status_code, answer.error["code"]) == (status, code)


@clause("E4", "R8")
@pitfall(28)
def test_a_429_forwards_a_long_delay(sim, gateway):
    sim.script(Fault.status(429, retry_after=48))
    answer = gateway.stream()
    assert (answer.http.status_code, answer.http.headers["retry-after"]) == (429, "48")
    assert len(sim.requests) == 1


@clause("R8")
def test_a_temporary_outage_is_retried_with_the_same_body(sim, gateway):
    sim.script(Fault.status(503), Fault.not_json(502), "At last")
    assert gateway.stream().text == "At last"
    assert len({request.raw for request in sim.requests}) == 1


@clause("E2", "X5")
@pitfall(30)
@pytest.mark.parametrize("status", [400, 401, 422, 429, 500])
def test_a_providers_error_text_is_never_quoted(sim, gateway, caplog, request_log, status):
    sim.script(*[Fault.status(status, f"planted {sim.key}")] * 3)
    answer = gateway.ask("a private prompt")
    assert answer.http.status_code >= 400
    for told in (answer.http.text, caplog.text, str(eventually(lambda: request_log))):
        assert not any(secret in told for secret in ("planted", sim.key, "private"))


@clause("X1")
def test_no_client_header_is_forwarded(lab, route):
    # Without this variable, a gateway with no key refuses a request that has `x-forwarded-for`.
    sim, gateway = lab.site(route, {"GATEWAY_ALLOW_NO_KEY": "true"})
    names = ("authorization", "cookie", "user-agent", "x-session-id", "x-client-id", "x-api-key", "x-forwarded-for")
    gateway.ask(headers=dict.fromkeys(names, "planted"), prompt_cache_key="planted\r\nx-evil: 1")
    assert not any("planted" in value for value in sim.requests[0].headers.values())


@pytest.mark.parametrize("tools", [[], [WEATHER]], ids=["alone", "beside tools"])
def test_json_output_follows_the_schema(sim, gateway, tools):
    text = {"format": {"type": "json_schema", "name": "a", "schema": ANSWER_SCHEMA, "strict": True}}
    assert set(json.loads(gateway.ask(text=text, tools=tools).text)) == {"answer"}
    assert sim.requests[0].seen.schema["properties"] == ANSWER_SCHEMA["properties"]


def test_json_object_output_is_served(sim, gateway):
    sim.script('{"a":1}')
    assert gateway.ask(text={"format": {"type": "json_object"}}).text == '{"a":1}'
    seen = sim.requests[0].seen
    assert seen.schema is not None or "json" in seen.text.lower() or b"json" in sim.requests[0].raw


class Verdict(pydantic.BaseModel):
    guilty: bool
    counts: list[str]


def test_the_sdk_parses_streams_and_replays(sim, gateway):
    sim.script('{"guilty": false, "counts": ["one"]}', Reply(["A", "B"]))
    parsed = gateway.sdk.responses.parse(model="gw-model", input="Well?", text_format=Verdict)
    assert parsed.output_parsed == Verdict(guilty=False, counts=["one"])
    history = [user("Well?"), *(item.model_dump(warnings=False) for item in parsed.output), user("Sure?")]
    with gateway.sdk.responses.stream(model="gw-model", input=history) as stream:
        assert stream.get_final_response().output_text == "AB"


@clause("A7")
@pitfall(2, 4, 15)
@pytest.mark.parametrize(
    "file", shared_files("requests/codex/*.json") + shared_files("requests/opencode/*responses*.json")
)
def test_every_captured_body_is_served(sim, gateway, file):
    answer = gateway.ask(**{**read_shared(file), "model": "gw-model"})
    assert answer.http.status_code == 200, answer.http.text
    assert answer.status == "completed"
    assert b'/home/user/project\\":{' not in sim.requests[0].raw

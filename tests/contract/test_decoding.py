"""Invalid input is refused quickly with the path of the field. Unusual but valid input is accepted."""

import gzip
import json

import pytest

from gateway.core.content_encoding import zstd
from gateway.core.settings import ROUTING_FIELDS
from tests.harness.gateway import answer_of
from tests.harness.samples import CLOCK, WEATHER, call, image, output, said, user
from tests.simulators import Call, Reply

clause, pitfall = pytest.mark.clause, pytest.mark.pitfall


@pytest.fixture
def site(lab):
    return lab.site("gigachat-v1", {"GATEWAY_MAX_BODY_MB": "1"})


def post(gateway, content, **headers):
    return answer_of(gateway.http.post("/responses", content=content, headers=headers))


def nested(depth):
    return {"a": nested(depth - 1)} if depth > 1 else {}


UNKNOWN, INVALID = "unsupported_semantic", "invalid_request"
REFUSALS = [
    ({"novelty": "planted"}, UNKNOWN, "novelty"),
    ({"reasoning": {"novelty": 1}}, UNKNOWN, "reasoning.novelty"),
    ({"input": [user({"type": "input_text", "text": "a", "novelty": 1})]}, UNKNOWN, "input[0].content[0].novelty"),
    ({"input": [{**said("user", "a"), "novelty": 1}]}, UNKNOWN, "input[0].novelty"),
    ({"tools": [WEATHER, {"type": "web_search", "filters": {"novelty": 1}}]}, UNKNOWN, "tools[1].filters.novelty"),
    ({"tools": [{"type": "file_search", "novelty": 1}]}, UNKNOWN, "tools[0].novelty"),
    ({"tools": [{"type": "planted"}]}, UNKNOWN, "tools[0].type"),
    ({"input": [{"type": "planted"}]}, UNKNOWN, "input[0].type"),
    ({"input": [user({"type": "planted"})]}, UNKNOWN, "input[0].content[0].type"),
    ({"text": {"format": {"type": "planted"}}}, UNKNOWN, "text.format.type"),
    ({"tool_choice": {"type": "planted"}}, UNKNOWN, "tool_choice.type"),
    ({"a\r\nb`" + "c" * 999: 1}, UNKNOWN, "a??b?" + "c" * 59),
    ({"input": [user({"type": "input_video", "video_url": "x"})]}, UNKNOWN, "input[0].content[0]"),
    ({"prompt": {"id": "planted"}}, UNKNOWN, "prompt"),
    ({"tools": [{"type": "file_search"}], "tool_choice": {"type": "file_search"}}, UNKNOWN, "tool_choice"),
    ({"temperature": "planted"}, INVALID, "temperature"),
    ({"temperature": 2.5}, INVALID, "temperature"),
    ({"max_output_tokens": 0}, INVALID, "max_output_tokens"),
    ({"stream": "true"}, INVALID, "stream"),
    ({"input": None}, INVALID, "input"),
    ({"input": []}, INVALID, "input"),
    ({"input": ["planted"]}, INVALID, "input[0]"),
    ({"input": [{"content": "a"}]}, INVALID, "input[0].type"),
    ({"input": [{"type": ["a"]}]}, INVALID, "input[0].type"),
    ({"input": [said("planted", "a")]}, INVALID, "input[0].role"),
    ({"input": [{"role": "user"}]}, INVALID, "input[0].content"),
    ({"input": [user("a"), call("a", arguments={"planted": 1})]}, INVALID, "input[1].arguments"),
    ({"input": [user({"type": "input_image"})]}, INVALID, "input[0].content[0]"),
    (
        {"input": [user({"type": "input_image", "image_url": "data:image/png;base64,planted!"})]},
        INVALID,
        "input[0].content[0].image_url",
    ),
    (
        {"input": [user({"type": "input_image", "image_url": "file:///planted"})]},
        INVALID,
        "input[0].content[0].image_url",
    ),
    ({"input": [said("assistant", [image()])]}, INVALID, "input[0].content[0].image_url"),
    ({"input": [{"type": "compaction_trigger"}, user("a")]}, INVALID, "input[0]"),
    ({"tool_choice": "required"}, INVALID, "tool_choice"),
    ({"tools": [WEATHER], "tool_choice": {"type": "function", "name": "planted"}}, INVALID, "tool_choice"),
    ({"tools": [WEATHER, {**CLOCK, "name": "weather"}]}, INVALID, "tools[1]"),
    ({"tools": [{**CLOCK, "parameters": nested(101)}]}, INVALID, "tools[0].parameters"),
    ({"text": {"format": {"type": "json_schema", "schema": nested(101)}}}, INVALID, "text.format.schema"),
]


@clause("A2", "A3", "A4", "E1", "E2")
@pitfall(1, 2)
@pytest.mark.parametrize(
    ("fields", "code", "param"), REFUSALS, ids=[f"{n}-{row[2][:30]}" for n, row in enumerate(REFUSALS)]
)
def test_a_refusal_names_its_field_and_no_provider_is_called(site, fields, code, param):
    sim, gateway = site
    answer = gateway.ask(**fields)
    assert (answer.http.status_code, answer.error["code"], answer.error["param"]) == (400, code, param)
    assert answer.error["message"].startswith(f"{param}: ")
    assert "planted" not in answer.http.text
    assert sim.traffic == []


@clause("A3")
def test_an_unsupported_field_is_reported_before_a_missing_credential(lab):
    gateway = lab.gateway(
        {"GIGACHAT_BASE_URL": "http://127.0.0.1:9/v1", "GIGACHAT_AUTH_URL": "http://127.0.0.1:9"}, model="m"
    )
    assert gateway.ask(moderation={"model": "m"}).error["code"] == "unsupported_semantic"
    answer = gateway.ask()
    assert (answer.http.status_code, answer.error["code"]) == (424, "credential_unavailable")
    assert "GIGACHAT_CREDENTIALS" in answer.error["message"]


@clause("A5")
def test_a_body_cannot_set_a_destination_or_a_credential(lab, site):
    sim, gateway = site
    for name in sorted(ROUTING_FIELDS):
        error = gateway.ask(input=[{**user("a"), name: "x"}]).error
        assert (error["code"], error["param"]) == ("unsupported_semantic", f"input[0].{name}")
        assert "GATEWAY_IGNORED_FIELDS" not in error["message"]
        with pytest.raises(Exception, match="may not list"):
            lab.gateway({"GATEWAY_IGNORED_FIELDS": f"fine, {name.upper()}"})
    for name, value in (("server_url", "http://x"), ("authorization", "x"), ("headers", {"a": "b"})):
        assert (
            gateway.ask(tools=[{"type": "mcp", "server_label": "a", name: value}]).error["param"] == f"tools[0].{name}"
        )
    secrets = {"type": "auto", "network_policy": {"domain_secrets": [{"value": "x"}]}}
    assert (
        gateway.ask(tools=[{"type": "code_interpreter", "container": secrets}])
        .error["param"]
        .endswith("domain_secrets")
    )
    assert sim.traffic == []


@clause("A7")
@pitfall(1)
def test_the_operator_can_ignore_an_unknown_field_at_any_depth(lab, site):
    body = {"input": [{**user("a"), "novelty": 1, "name": "x"}, call("a"), output("a")], "tools": [WEATHER]}
    assert "GATEWAY_IGNORED_FIELDS" in site[1].ask(**body).error["message"]
    sim, gateway = lab.site("gigachat-v1", {"GATEWAY_IGNORED_FIELDS": "novelty, name"})
    assert gateway.ask(**body).rules == {"field.declared_ignored"}
    assert sim.requests[0].seen.calls[0].name == "weather"


@clause("A7", "A4")
def test_null_means_absent_except_in_free_form_data(site):
    sim, gateway = site
    schema = {"type": "object", "properties": {"a": {"default": None, "novelty": 1}}}
    text = {"format": {"type": "json_schema", "schema": schema, "strict": None}}
    items = [{"type": None, "role": "user", "content": "a", "novelty": None}]
    answer = gateway.ask(items, stream=None, tools=None, novelty=None, text=text, metadata={"base_url": "x"})
    assert (answer.rules, answer.response["metadata"]) == (set(), {"base_url": "x"})
    assert sim.requests[0].seen.schema == schema


@clause("A7", "A10")
@pitfall(2)
def test_items_dumped_by_the_sdk_are_accepted_as_input(site):
    sim, gateway = site
    sim.script(Reply("Looking.", reasoning="Hm.", calls=[Call("weather", {"city": "Omsk"})]))
    first = gateway.sdk.responses.parse(model="gw-model", input="Hi", tools=[{**WEATHER, "strict": True}])
    dumped = [item.model_dump(warnings=False) for item in first.output]
    assert dumped[-1]["parsed_arguments"] == {"city": "Omsk"}
    assert gateway.ask([user("Hi"), *dumped, output(first.output[-1].call_id)], tools=[WEATHER]).text == "Hello"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not valid JSON"),
        (b'{"input": "a"', "ends too soon"),
        (b'{"input": planted}', "byte 10"),
        (b"[]", "must be a JSON object"),
        (b"null", "must be a JSON object"),
        ('{"input": "привет"}'.encode("cp1251"), "not UTF-8"),
        ('{"input": "a"}'.encode("utf-16"), "UTF-8"),
        (b'{"client_metadata": {"a": 1e999}}', "out of range"),
        (b'{"client_metadata": ' + b'{"a":' * 100_000, "nested too deeply"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=range(10),
)
def test_the_error_for_an_invalid_body_names_the_cause(site, body, cause):
    answer = post(site[1], body)
    assert (answer.http.status_code, answer.error["code"]) == (400, "invalid_request")
    assert cause in answer.error["message"]


def test_a_schema_at_the_depth_limit_is_served(site):
    text = {"format": {"type": "json_schema", "schema": nested(100)}}
    assert site[1].stream(tools=[{**CLOCK, "parameters": nested(100)}], text=text).status == "completed"


@pytest.mark.parametrize(
    ("written", "read"),
    [(r"a\ud83d", "a\ufffd"), (r"\ude00\ud83d\ude00", "\ufffd😀"), (r"\\ud83d \uD83D\n", "\\ud83d \ufffd\n")],
)
def test_a_lone_surrogate_is_replaced_and_not_refused(site, written, read):
    sim, gateway = site
    assert (
        post(gateway, f'\ufeff{{\r\n\t"model": "gw-model", "input": "{written}"\r\n}}\r\n'.encode()).status
        == "completed"
    )
    assert sim.requests[0].seen.text == read


@pitfall(3)
@pytest.mark.parametrize(("coding", "pack"), [("gzip", gzip.compress), (" ZSTD", zstd.compress)])
def test_the_size_limit_applies_after_decompression(site, coding, pack):
    _, gateway = site
    headers = {"content-encoding": coding.strip()}
    body = json.dumps(gateway.body()).encode()
    assert post(gateway, pack(body[:9]) + pack(body[9:].ljust(2**20 - 9)), **headers).status == "completed"
    assert post(gateway, pack(body.ljust(2**20 + 1)), **headers).http.status_code == 413
    assert post(gateway, pack(bytes(2**20)) * 500, **headers).http.status_code == 413
    for damaged in (body, pack(body)[:-5]):
        assert f"not valid {coding.strip().lower()}" in post(gateway, damaged, **headers).error["message"]


@pitfall(3)
def test_an_unknown_encoding_gets_415_and_a_large_body_gets_413(site):
    _, gateway = site
    assert post(gateway, b"{}", **{"content-encoding": "br"}).http.status_code == 415
    for body in (bytes(2**20 + 1), iter([bytes(2**19)] * 3)):
        answer = post(gateway, body)
        assert (answer.http.status_code, answer.error["code"]) == (413, "invalid_request")
        assert "GATEWAY_MAX_BODY_MB" in answer.error["message"]

"""Capture, and what a replay needs from outside the request."""

import asyncio
import gzip
import json
import os
import socket
import stat
import subprocess
import sys

import httpx
import pytest
from websockets.sync.client import connect

from gateway.cli.replay.redact import redact
from gateway.config.presets import PRESETS
from gateway.core.profile import Feature, ModelInfo, NetworkPolicy, Support
from gateway.diagnostics.capture.format import read_capture
from gateway.transport.fetch import Fetcher
from gateway.transport.http import HttpTransport
from tests.diagnostics.helpers import CAPTURE_ALL, captured, edit, replay_diff
from tests.harness.gateway import eventually
from tests.harness.mistakes import CALLS_AS_TEXT
from tests.harness.office import OPERATOR_KEY, bearer
from tests.harness.samples import ROOT, WEATHER, call, image, output, outputs_for, png, user
from tests.harness.web import Web
from tests.simulators import Call, Fault, Reply
from tests.simulators.openai_chat import OpenAIChat

pytestmark = pytest.mark.clause("X6")


def files(gateway):
    eventually(lambda: not gateway.pipeline.routes.in_flight())
    gateway.http.get("/health")  # By its end the loop has finished the request before it.
    gateway.app.captures.flush()
    return sorted(path.name for path in gateway.app.captures.path.glob("*"))


def assert_replays(office, gateway, answer):
    """As it is, and redacted. Returns the capture's fields."""
    path, published = captured(gateway, answer), office.lab.folder / "published.json"
    assert replay_diff(path) == ""
    result = office.run("capture", "redact", str(path), "-o", str(published))
    assert result.exit_code == 0 and "Warning" not in result.output, result.output
    assert replay_diff(published) == "" and "planted" not in published.read_text()
    return json.loads(path.read_bytes())


def test_capture_is_off_by_default(office):
    _, gateway = office.site()

    gateway.ask(model="none")

    assert gateway.app.captures is None and type(gateway.pipeline.routes.all[0].handler._api) is HttpTransport


def test_failures_captures_only_the_failures_of_known_callers_in_private_files(office):
    sim, gateway = office.site(variables={"GATEWAY_CAPTURE": "Failures"})
    sim.script("Hello", Fault.status(422, "Something odd"))

    gateway.ask()
    gateway.ask(headers=bearer("wrong"))
    path = captured(gateway, gateway.ask("Привет"))

    assert files(gateway) == [path.name] and '"input": "Привет"' in path.read_text(encoding="utf-8")
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path, path.parent)] == [0o600, 0o700]
    assert f"gateway replay {path} --shrink" in eventually(lambda: office.run("explain").stdout)


@pytest.mark.clause("X7")
def test_a_projects_env_cannot_turn_capture_on(office):
    for line in ("GATEWAY_CAPTURE=all", "GATEWAY_CAPTURE_DIR=.", "GATEWAY_FAILURE_RETENTION_DAYS=999"):
        (office.lab.folder / ".env").write_text(line)
        result = office.run("doctor", "--checks-only")
        assert result.exit_code == 1 and "--trust-env" in result.output


def test_the_oldest_captures_are_deleted_and_the_users_files_are_not(office):
    _, gateway = office.site(variables={**CAPTURE_ALL, "GATEWAY_CAPTURE_MAX_MB": "0.1"})
    first = captured(gateway, gateway.ask(store=False))
    (mine := first.with_name("req_mine.json")).write_bytes(bytes(200_000))
    os.utime(mine, (0, 0))

    paths = [captured(gateway, gateway.ask("x" * 10_000, store=False)) for _ in range(6)]
    assert gateway.ask("x" * 200_000, store=False).status == "completed"

    kept = [first.with_name(name) for name in files(gateway) if name != mine.name]
    assert mine.exists() and paths[-1] in kept and first not in kept
    assert sum(path.stat().st_size for path in kept) <= 0.1 * 2**20


def test_a_full_disk_fails_no_request_and_leaves_no_file(office, monkeypatch, caplog):
    _, gateway = office.site(variables=CAPTURE_ALL)

    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", fail)

    assert gateway.ask(store=False).status == "completed"
    assert files(gateway) == [] and "No space left on device" in caplog.text


def test_credentials_in_a_refused_body_a_header_or_the_query_are_left_out(office):
    _, gateway = office.site(variables=CAPTURE_ALL)
    tool = {"type": "mcp", "server_label": "a", "authorization": "planted-1", "headers": {"x": "planted-}2"}}
    body = gateway.body(api_key="planted-3", tools=[tool])

    answer = gateway.http.post("/responses?key=planted-4", json=body, headers={"cookie": "planted-5"})

    assert "planted" not in captured(gateway, answer).read_text()
    assert assert_replays(office, gateway, answer)["error"] == "unsupported_semantic"


def test_a_refused_credential_is_left_out_in_every_spelling(office):
    _, gateway = office.site(variables=CAPTURE_ALL)
    fields = {"apiKey": "planted-1", "accessToken": "planted-2", "Authorization": "planted-3"}
    body = {"contents": [{"parts": [{"text": "Hi"}]}], "extraHeaders": {"x": "planted-4"}, **fields}

    answer = gateway.http.post("/models/gw-model:generateContent", json=body)

    assert answer.status_code == 400 and "planted" not in captured(gateway, answer).read_text()


@pytest.mark.parametrize(
    "fault",
    [Fault.cut(), Fault.malformed(), Fault.error(), Fault.after_terminal(), Fault.not_json(400), Fault.redirect()],
    ids=lambda fault: fault.kind,
)
def test_a_broken_reply_is_replayed_as_it_broke(office, fault):
    sim, gateway = office.site("anthropic", CAPTURE_ALL)
    sim.script(Fault.status(503), Reply(["planted ", "привет"], fault=fault, cut_bytes=97))

    fields = assert_replays(office, gateway, gateway.stream(store=False))

    assert fields["error"] and len(fields["upstream"]) == 2


def test_a_failed_token_request_and_a_refused_connection_are_replayed(office):
    sim, gateway = office.site(variables=CAPTURE_ALL)
    sim.disturb("/oauth", Fault.status(401))
    assert assert_replays(office, gateway, gateway.ask())["error"] == "credential_unavailable"

    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        _, gateway = office.site("anthropic", CAPTURE_ALL, profile={"base_url": url})
        assert len(assert_replays(office, gateway, gateway.ask())["upstream"]) == 3


def test_heartbeats_do_not_count_as_a_difference(office):
    sim, gateway = office.site("openai-chat", {**CAPTURE_ALL, "GATEWAY_HEARTBEAT_SECONDS": "0.01"})
    sim.script(Reply(["a", "b"], pace=0.05))

    answer = gateway.stream(store=False)

    assert answer.types.count("response.in_progress") > 1 and replay_diff(captured(gateway, answer)) == ""


def test_stored_history_and_references_are_in_the_capture(office):
    _, gateway = office.site(variables=CAPTURE_ALL)
    first = gateway.ask("planted first", metadata={"planted": "planted"})
    conversation = gateway.http.post("/conversations", json={"items": [user("planted item")]}).json()["id"]
    reference = {"type": "item_reference", "id": first.output[0]["id"]}

    assert_replays(office, gateway, first)
    for fields in ({"previous_response_id": first.response["id"]}, {"conversation": conversation}):
        assert "planted" in str(
            assert_replays(office, gateway, gateway.ask([reference, user("Hi")], **fields))["history"]
        )
    missing = gateway.ask(previous_response_id="resp_none")
    assert assert_replays(office, gateway, missing)["error"] == "previous_response_not_found"


def test_a_summary_is_redacted_inside_its_envelope(office):
    sim, gateway = office.site(variables=CAPTURE_ALL)
    sim.script("A planted summary.")
    compacted = gateway.http.post("/responses/compact", json=gateway.body([user("planted")]))

    assert_replays(office, gateway, compacted)
    assert "planted summary" in str(
        assert_replays(office, gateway, gateway.ask([*compacted.json()["output"], user("Hi")]))
    )


def test_fetched_files_and_earlier_uploads_are_in_the_capture(office):
    key = office.key("ann")
    _, gateway = office.site(variables=CAPTURE_ALL)
    gateway.pipeline.fetcher = Fetcher(NetworkPolicy.LOOPBACK)
    upload = {"files": {"file": ("planted.png", png(9), "image/png")}, "data": {"purpose": "vision"}}
    own = {"type": "input_image", "file_id": gateway.http.post("/files", **upload, headers=bearer(key)).json()["id"]}
    with Web() as web:
        history = [user(image(png(1)), own, {"type": "input_image", "image_url": f"{web.url}/a.png?planted"})]
        answers = [gateway.ask(history, store=False, headers=bearer(key)) for _ in range(2)]

    first, second = (assert_replays(office, gateway, answer) for answer in answers)

    assert first["downloads"][0]["content_type"] == "image/png"
    assert len(second["remembered"]["uploads"]) == 2 and len(second["upstream"]) == len(first["upstream"]) - 2


def test_a_generated_picture_is_in_the_capture(office):
    sim, gateway = office.site("gigachat-v2", CAPTURE_ALL)
    sim.script(Reply("Here", image=png(3)))

    fields = assert_replays(office, gateway, gateway.ask(tools=[{"type": "image_generation"}], store=False))

    assert fields["upstream"][-1]["reply"]["base64"]


def test_what_the_route_remembers_as_rejected_is_in_the_capture(office):
    sim, gateway = office.site("openai-chat", CAPTURE_ALL)
    sim.brain = lambda seen: Fault.status(400) if any(message.media for message in seen.messages) else "Hello"
    history = [user(image()), {"role": "assistant", "content": "A dot."}, user("And?")]

    first, second = (assert_replays(office, gateway, gateway.ask(history, store=False)) for _ in range(2))

    assert (len(first["upstream"]), len(second["upstream"])) == (2, 1)


@pytest.mark.clause("G12")
def test_the_call_form_that_gigachat_accepted_earlier_is_in_the_capture(office, mode):
    sim, gateway = office.site(f"gigachat-{mode}", CAPTURE_ALL, result_role="function")
    if mode == "v1":
        sim.script(Fault.status(422, "Something odd"))
    history = [user("Hi"), call("a"), output("a")]

    first, second = (assert_replays(office, gateway, gateway.ask(history, tools=[WEATHER])) for _ in range(2))

    assert (len(first["upstream"]), len(second["upstream"])) == (2, 1)
    assert second["remembered"] == {"call_form": {"0": {"v1": "empty", "v2": "function"}[mode]}}


def test_what_a_server_listed_about_its_model_is_in_the_capture(office):
    _, gateway = office.site("openai-chat", CAPTURE_ALL, profile={"extra_body": {"user": "planted"}})
    [route] = gateway.pipeline.routes.all
    info = ModelInfo(capabilities={Feature.FUNCTIONS: Support.UNSUPPORTED})
    route.inventory.listed = {route.profile.models[0].upstream: info}

    assert assert_replays(office, gateway, gateway.ask(tools=[WEATHER]))["error"] == "unsupported_semantic"


@pytest.mark.parametrize("mistake", [*CALLS_AS_TEXT, "parse error"])
def test_a_model_that_was_asked_again_is_asked_again_in_the_replay(office, mistake):
    sim, gateway = office.site("openai-chat", CAPTURE_ALL)
    text = CALLS_AS_TEXT.get(mistake, "").replace("NAME", "weather").replace("Omsk", "planted")
    error = Fault.status(500, "error parsing tool call: raw='planted', err=invalid character")
    sim.script(Reply([text[at : at + 5] for at in range(0, len(text), 5)]) if text else error, "Hello")

    fields = assert_replays(office, gateway, gateway.stream(tools=[WEATHER], store=False))

    assert len(fields["upstream"]) == 2


def test_a_keys_scope_is_in_the_capture(office):
    key = office.key("ann", "--deny-tool=weather")
    _, gateway = office.site(variables=CAPTURE_ALL)

    answer = gateway.ask(tools=[WEATHER], headers=bearer(key))

    assert assert_replays(office, gateway, answer)["error"] == "permission_denied"


def test_each_websocket_turn_is_a_capture(office):
    sim, gateway = office.site(variables=CAPTURE_ALL)
    sim.script(Reply(calls=[Call("weather", {"city": "planted"})]), Fault.status(422, "Something odd"))
    create = {"type": "response.create", **gateway.body(tools=[WEATHER], store=False)}

    with connect(f"ws{gateway.url[4:]}/responses", additional_headers=bearer(OPERATOR_KEY), proxy=None) as websocket:
        websocket.send(json.dumps(create))
        events = [json.loads(websocket.recv())]
        while events[-1]["type"] != "response.completed":
            events.append(json.loads(websocket.recv()))
        response = events[-1]["response"]
        sim.script(Fault.status(422, "Something odd"))  # For a retry in another form.
        websocket.send(
            json.dumps({**create, "previous_response_id": response["id"], "input": outputs_for(response["output"])})
        )
        failed = json.loads(websocket.recv())

    first, second = (assert_replays(office, gateway, each["headers"]["x-request-id"]) for each in (events[0], failed))
    assert len(first["reply"]["events"]) == len(events) and len(second["history"]) == 2


def test_jobs_shared_calls_counts_embeddings_and_compressed_bodies_are_captured(office):
    _, gateway = office.lab.built_in(CAPTURE_ALL)
    body = gateway.body("planted")
    answers = [
        gateway.ask("planted", background=True),
        gateway.ask("planted", headers={"idempotency-key": "1"}),
        gateway.http.post("/responses/input_tokens", json=body),
        gateway.http.post("/embeddings", json={"input": "planted"}),
        gateway.http.post(
            "/responses", content=gzip.compress(json.dumps(body).encode()), headers={"content-encoding": "gzip"}
        ),
    ]

    for answer in answers:
        fields = assert_replays(office, gateway, answer)
        assert "error" not in fields and len(fields["upstream"]) == 1


@pytest.mark.parametrize("body", [b'{"input": "planted', b"\xff planted", b'{"input":"planted","temperature":0.50}'])
def test_a_body_is_kept_as_text_if_json_would_change_it(office, body):
    _, gateway = office.site(variables=CAPTURE_ALL)

    fields = assert_replays(office, gateway, gateway.http.post("/responses", content=body))

    assert "json" not in fields["request"]["body"]


def test_replay_prints_a_diff_and_update_records_todays_side(office):
    _, gateway = office.site("openai-chat", CAPTURE_ALL)
    path = captured(gateway, gateway.ask("Hi", store=False))
    assert "as recorded" in office.output("replay", str(path))
    edit(path, lambda fields: fields["request"]["body"]["json"].update(input="Bye \x1b"))

    result = office.run("replay", str(path))

    assert result.exit_code == 1 and "@@ upstream request 1 @@" in result.output
    assert '-    "content": "Hi"' in result.output and '+    "content": "Bye' in result.output
    assert "Updated" in office.output("replay", str(path), "--update") and replay_diff(path) == ""
    edit(path, lambda fields: fields.pop("upstream"))
    before = path.read_bytes()
    assert "no reply for" in office.run("replay", str(path), "--update").output and path.read_bytes() == before


def test_replay_uses_no_connection_variable_or_file_that_the_capture_names(office):
    sim, gateway = office.site(variables=CAPTURE_ALL)
    path, traffic = captured(gateway, gateway.ask(store=False)), len(sim.traffic)
    with Web() as web:

        def name_things(fields):
            route = fields["routes"][0]
            route["variables_set"] = ["MY_SECRET"]
            route["profile"] |= {
                "dynamic": True,
                "credential_env": "MY_SECRET",
                "tls": dict.fromkeys(("ca_file", "cert_file", "key_file"), str(office.lab.folder / "missing.pem")),
                "extra_headers": [{"name": "user-agent", "text": "", "variable": "MY_SECRET"}],
            }
            picture = {"type": "input_image", "image_url": f"{web.url}/a.png"}
            fields["request"]["body"]["json"]["input"] = [
                user(picture),
                {"role": "assistant", "content": "."},
                user("Hi"),
            ]

        edit(path, name_things)
        result = office.run("replay", str(path), "--update", MY_SECRET="short")

    assert result.exit_code == 0 and "the capture does not have it" in result.output
    assert "short" not in path.read_text() and not web.paths
    assert not [each for each in sim.traffic[traffic:] if each.method == "POST"]


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        (lambda text: "\ufeff" + text.replace("\n", "\r\n"), "as recorded"),
        (lambda text: text[:300], "cut short"),
        (lambda text: "[]", "is not a capture"),
        (lambda text: text.replace("capture.v1", "capture.v2"), "newer version"),
        (lambda text: text.replace('"method": "POST"', '"method": 1'), "is damaged"),
        (lambda text: text.replace('"kind": "gigachat"', '"kind": "other"'), "route is damaged"),
        (lambda text: text.replace('"credential_env": "', '"credential_env": "\\ud83d'), "is damaged"),
        (lambda text: text.replace("{", '{"history": [{"item": {}, "from_model": true}],', 1), "history is damaged"),
        (lambda text: text.replace("/v1/responses", "/v1/files"), "not an endpoint that calls a model"),
    ],
)
def test_a_file_that_cannot_be_replayed_gets_advice(office, change, advice):
    _, gateway = office.site(variables=CAPTURE_ALL)
    path = captured(gateway, gateway.ask(store=False))
    path.write_text(change(path.read_text()), newline="")

    assert advice in office.run("replay", str(path)).output


def test_redact_warns_if_the_outcome_depended_on_the_text(office):
    sim, gateway = office.site("gigachat-v1", CAPTURE_ALL)
    schema = {"type": "object", "properties": {"city": {"type": "string", "pattern": "^O"}}}
    sim.script(Reply(calls=[Call("weather", {"city": "Omsk"})]))
    answer = gateway.ask(tools=[{**WEATHER, "parameters": schema, "strict": True}], store=False)

    result = office.run("capture", "redact", str(captured(gateway, answer)), "-o", "out.json")

    assert (
        "ended with success after 1 upstream request(s), and with filler it ends with provider_failure" in result.stderr
    )


def test_redact_says_what_it_left_and_never_replaces_the_original(office):
    _, gateway = office.site(variables=CAPTURE_ALL)
    path = str(captured(gateway, gateway.ask(tools=[WEATHER], store=False)))

    assert "Names of tools: weather\n" in office.output("capture", "redact", path, "-o", "out.json")
    assert "another file name" in office.run("capture", "redact", path, "-o", path).output
    assert "cannot be written" in office.run("capture", "redact", path, "-o", "missing/out.json").output


def test_a_start_without_capture_does_not_import_its_code():
    modules = "{'gateway.diagnostics.capture.build', 'importlib.metadata'}"
    program = f"import sys, gateway.cli.commands.serve; print(*{modules} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).strip() == ""


@pytest.mark.parametrize("name", ["ollama", "llamacpp", "vllm"])
def test_a_gemini_request_to_a_preset_replays_and_keeps_neither_key(lab, name):
    sim = lab.enter_context(OpenAIChat(name))
    variables = {"GATEWAY_PROVIDERS": f"{name}={sim.origin}", PRESETS[name].key_variable: sim.key}
    gateway = lab.gateway({**variables, **CAPTURE_ALL, "GATEWAY_API_KEY": "planted-key"}, model=f"{name}/{sim.model}")
    gateway.run(gateway.pipeline.routes.all[0].inventory.attempted.wait())
    body = {"contents": [{"parts": [{"text": "Hi"}]}], "tools": [{"functionDeclarations": [{"name": "now"}]}]}

    url = gateway.http.base_url.join(f"/v1beta/models/{name}/{sim.model}:streamGenerateContent?alt=sse&key=planted-key")
    answer = httpx.post(url, json=body)

    assert answer.status_code == 200, answer.text
    path = captured(gateway, answer)
    assert replay_diff(path) == ""
    assert not any(key in path.read_text() for key in ("planted-key", sim.key))
    assert asyncio.run(redact(read_capture(path))).same_outcome


def test_embeddings_whose_model_was_replaced_are_replayed(lab):
    _, gateway = lab.built_in({**CAPTURE_ALL, "GATEWAY_PASS_MODEL": "no", "GIGACHAT_MODEL": "GigaChat-2"})

    answer = gateway.http.post("/embeddings", json={"model": "text-embedding-3-small", "input": "a"})

    assert (answer.status_code, replay_diff(captured(gateway, answer))) == (200, "")

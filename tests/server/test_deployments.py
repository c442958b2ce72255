"""The HTTP server with real clients' habits, behind proxies, and in Kubernetes."""

import http.client
import json
import socket
import time

import httpx
import pytest

from gateway.config.profile_file.load import load_profiles_and_pools
from gateway.config.settings import read_settings
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError

# The headers of Java 17's HttpClient.
JAVA = (
    "POST /v1/responses HTTP/1.1\r\nConnection: Upgrade, HTTP2-Settings\r\n{framing}\r\nHost: localhost\r\n"
    "HTTP2-Settings: AAEAAEAAAAIAAAABAAMAAABkAAQBAAAAAAUAAEAA\r\nUpgrade: h2c\r\n"
    "User-Agent: Java-http-client/17\r\n\r\n"
)


def test_an_offer_of_http2_is_declined_and_the_body_is_read(lab, serve):
    sim, profile = lab.profile("openai-chat")
    sim.brain = lambda seen: str(len(seen.text))
    port = serve(lab.variables(profile)).port
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        for size, chunked, pause in [(2, False, False), (2, False, True), (2, True, True), (400_000, False, False)]:
            body = json.dumps({"model": "gw-model", "input": "x" * size, "store": False})
            head = JAVA.format(framing="Transfer-Encoding: chunked" if chunked else f"Content-Length: {len(body)}")
            body = f"{len(body):x}\r\n{body}\r\n0\r\n\r\n" if chunked else body
            for piece in (head, body) if pause else (head + body,):
                connection.sendall(piece.encode())
                time.sleep(0.02)
            reply = http.client.HTTPResponse(connection)
            reply.begin()
            assert json.load(reply)["output"][0]["content"][0]["text"] == str(size)


@pytest.mark.parametrize(
    ("method", "path", "allowed"), [("GET", "/chat/completions", "POST"), ("PUT", "/responses/a", "DELETE, GET, HEAD")]
)
def test_a_405_lists_the_allowed_methods(lab, method, path, allowed):
    reply = lab.site("openai-chat")[1].http.request(method, path)
    assert (reply.status_code, reply.headers["allow"]) == (405, allowed)


def test_under_a_root_path_it_answers_with_and_without_the_prefix(lab):
    _, gateway = lab.site("openai-chat", {"GATEWAY_ROOT_PATH": "team/llm/"})
    for prefix, status in (("/team/llm", 200), ("", 200), ("/team/llm2", 404), ("/team", 404)):
        assert gateway.http.post(f"{gateway.origin}{prefix}/v1/responses", json=gateway.body()).status_code == status
    assert gateway.http.get(f"{gateway.origin}/team/llm/ui").status_code == 200


@pytest.mark.parametrize(
    ("path", "words"),
    [("/completions", "is_chat_model=True"), ("/audio/speech", "does not serve /audio"), ("/api/chat", "base URL")],
)
def test_a_404_names_the_real_cause(lab, path, words):
    reply = lab.site("openai-chat")[1].http.post(path, json={})
    assert (reply.status_code, words in reply.json()["error"]["message"]) == (404, True)


@pytest.mark.parametrize(
    ("path", "name"), [("/v1beta/cachedContents", "cachedContents"), ("/upload/v1beta/files", "upload")]
)
def test_a_gemini_client_is_not_told_that_its_key_is_wrong_at_a_missing_endpoint(lab, path, name):
    url = lab.site("openai-chat", {"GATEWAY_API_KEY": "right-key"})[1].http.base_url.join(path)

    right, wrong = (httpx.post(url, headers={"x-goog-api-key": key}) for key in ("right-key", "wrong-key"))

    assert (right.status_code, wrong.status_code) == (404, 401)
    assert f"does not serve /{name}" in right.json()["error"]["message"]


@pytest.mark.parametrize(("route", "model"), [("gigachat-v1", "Embeddings"), ("gemini", "gemini-embedding-001")])
def test_the_refusal_of_token_ids_names_langchains_setting(lab, route, model):
    reply = lab.site(route, model=model)[1].http.post("/embeddings", json={"model": "gw-model", "input": [[1, 2]]})
    assert "check_embedding_ctx_length=False" in reply.json()["error"]["message"]


def test_a_profile_key_of_another_gateway_is_explained(tmp_path):
    (file := tmp_path / "profiles.yaml").write_text("profiles:\n  - fallbacks: [a]\n")
    with pytest.raises(ConfigError, match="never sends a failed request to another model"):
        load_profiles_and_pools(file, Environment({}))


def test_the_port_variable_of_kubernetes_is_explained_and_the_flag_wins(lab, serve):
    variables = {"GATEWAY_PORT": "tcp://10.0.0.7:8090"}
    with pytest.raises(ConfigError, match=r"Kubernetes.*--port.*enableServiceLinks: false"):
        read_settings(Environment(variables))
    assert serve(lab.variables(lab.profile("openai-chat")[1]) | variables).url

"""Reload and shutdown, tested by sending signals to a real process."""

import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil
import pytest
import yaml
from websockets.sync.client import connect

from tests.harness.gateway import events_of, eventually
from tests.harness.judge import judge_stream
from tests.simulators import Fault, Reply
from tests.stateful.helpers import socket_to

WORDS = [f"{number} " for number in range(20)]
CLIENTS, MAX_TURNS = 8, 200


def write_profiles(variables, *profiles):
    text = yaml.safe_dump({"schema_version": "gateway.profiles.v1", "profiles": list(profiles)})
    Path(variables["GATEWAY_CONFIG"]).write_text(text)


def aliases(gateway):
    return [model["id"] for model in gateway.http.get("/models", headers={"connection": "close"}).json()["data"]]


@contextmanager
def stalled_stream(gateway, sim):
    sim.script(Reply("So far", fault=Fault.stall()))
    with gateway.http.stream("POST", "/responses", json=gateway.body(stream=True)) as reply:
        assert reply.status_code == 200
        yield reply


@pytest.mark.clause("R3", "S7")
@pytest.mark.parametrize("workers", [1, 2])
def test_reloads_and_a_sigterm_under_load_lose_no_stream(workers, lab, serve):
    sim, profile = lab.profile("gigachat-v1", profile={"concurrency": 4}, concurrency=100)
    sim.brain = lambda seen: Reply(WORDS, pace=0.01, usage=(5, 20))
    variables = lab.variables(profile)
    gateway = serve(variables, "--workers", str(workers))
    completed, stopping = [], threading.Event()

    def client():
        for _ in range(MAX_TURNS):
            try:
                answer = gateway.stream()
            except httpx.TransportError:
                # The count of the provider's requests, below, shows that this one had not begun.
                assert stopping.is_set()
                return
            if answer.http.status_code == 503:
                assert stopping.is_set()
                return
            assert (answer.status, answer.text) == ("completed", "".join(WORDS))
            completed.append(answer)

    def wait_for_more_replies():
        enough = len(completed) + CLIENTS
        eventually(lambda: len(completed) >= enough or any(each.done() for each in clients), 30)

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(client) for _ in range(CLIENTS)]
        for timeout in (100, 200):
            wait_for_more_replies()
            write_profiles(variables, {**profile, "timeout": timeout})
            gateway.reload(workers)
        wait_for_more_replies()
        stopping.set()
        gateway.stop()
        for each in clients:
            each.result()
    assert len(completed) == len(sim.requests) >= 3 * CLIENTS
    assert sum(line.get("output_tokens", 0) for line in gateway.lines) == 20 * len(completed)
    assert sim.peak_in_flight <= 4
    assert not [line for line in gateway.lines if line["level"] == "ERROR"]


@pytest.mark.clause("S7", "S8")
def test_sigterm_rejects_new_requests_and_exits_when_the_last_running_one_ends(lab, serve):
    sim, profile = lab.profile("gigachat-v1")
    gateway = serve({**lab.variables(profile), "GATEWAY_GRACE_SECONDS": "3600"})
    assert gateway.http.get("/ready").json()["status"] == "ready"
    with stalled_stream(gateway, sim):
        gateway.drain()
        refused = gateway.ask().http
        assert (refused.status_code, refused.headers["retry-after"], refused.headers["connection"]) == (
            503,
            "1",
            "close",
        )
        assert gateway.http.get("/health").status_code == 200
    assert gateway.child.wait(30) == 0
    assert len(sim.requests) == 1


@pytest.mark.clause("S7", "S8")
@pytest.mark.parametrize("how", ["grace", "second interrupt"])
def test_a_request_that_outlasts_the_grace_period_gets_an_error_that_a_client_retries(how, lab, serve):
    sim, profile = lab.profile("gigachat-v1")
    gateway = serve({**lab.variables(profile), "GATEWAY_GRACE_SECONDS": "0.2" if how == "grace" else "3600"})
    with stalled_stream(gateway, sim) as reply, ThreadPoolExecutor() as pool:
        queued = pool.submit(gateway.ask)
        eventually(lambda: gateway.total("gateway_queue_waiting") == 1)
        gateway.child.send_signal(signal.SIGTERM if how == "grace" else signal.SIGINT)
        if how != "grace":
            eventually(lambda: "Stopping." in gateway.log)
            gateway.child.send_signal(signal.SIGINT)
        response = judge_stream(events_of(reply.read()))
        assert (response["status"], "shutting down" in response["error"]["message"]) == ("failed", True)
        assert queued.result().http.status_code == 503
    assert gateway.child.wait(30) == 0
    assert len(sim.requests) == 1
    assert [line["error"] for line in gateway.lines if line.get("route") == "/responses"] == ["internal_error"] * 2


@pytest.mark.clause("S7")
def test_a_websocket_turn_and_a_background_job_are_waited_for_and_then_failed(lab, serve):
    sim, profile = lab.profile("gigachat-v1", profile={"concurrency": 2}, concurrency=2)
    sim.brain = lambda seen: Reply("So far", fault=Fault.stall())
    variables = {**lab.variables(profile), "GATEWAY_GRACE_SECONDS": "3600"}
    gateway = serve(variables)
    job = gateway.http.post("/responses", json=gateway.body(background=True)).json()
    with connect(f"ws://127.0.0.1:{gateway.port}/v1/responses", proxy=None) as socket:
        socket.send(json.dumps(gateway.body(type="response.create")))
        events = [json.loads(socket.recv(30))]
        eventually(lambda: sim.in_flight == 2)
        gateway.drain()
        assert gateway.total("gateway_requests_active") == 2
        gateway.child.send_signal(signal.SIGQUIT)
        while events[-1]["type"] != "response.failed":
            events.append(json.loads(socket.recv(30)))
    assert gateway.child.wait(30) == 0
    stored = serve(variables).http.get(f"/responses/{job['id']}").json()
    for response in (events[-1]["response"], stored):
        assert (response["status"], "shutting down" in response["error"]["message"]) == ("failed", True)


# Makes the app log its shutdown, so that a test can compare its order with the lines of the requests.
LOG_SHUTDOWN = """
from contextlib import asynccontextmanager
from gateway.cli import main
from gateway.routing.table import RouteTable
from gateway.telemetry.log import log

@asynccontextmanager
async def running(self, inner=RouteTable.running):
    async with inner(self):
        yield
    log.info("The app shuts down.")

RouteTable.running = running
main()
"""


def test_the_app_shuts_down_after_the_last_request_is_logged_even_if_its_client_does_not_read(lab, serve):
    sim, profile = lab.profile("gigachat-v1")
    gateway = serve({**lab.variables(profile), "GATEWAY_GRACE_SECONDS": "0.1"}, program=("-c", LOG_SHUTDOWN))
    sim.script(Reply(["x" * 50_000] * 600))
    with gateway.dial(stream=True) as not_reading:
        assert not_reading.recv(12) == b"HTTP/1.1 200"
        gateway.stop()
    assert [line.get("route") or line["message"] for line in gateway.lines[-2:]] == [
        "/responses",
        "The app shuts down.",
    ]


@pytest.mark.clause("R3")
def test_sighup_loads_new_aliases_and_new_keys_and_a_bad_file_changes_nothing(lab, serve):
    sim, profile = lab.profile("gigachat-v1")
    variables = lab.variables(profile)
    gateway = serve(variables)
    assert gateway.ask().status == "completed"

    _, added = lab.profile("gigachat-v2", alias="added", profile={"credential_env": "ADDED_KEY"})
    write_profiles(variables, profile, added)
    (lab.folder / ".env").write_text("ADDED_KEY=d3Jvbmc6a2V5\n")
    gateway.reload()
    assert gateway.ask(model="added").error["code"] == "credential_unavailable"
    (lab.folder / ".env").write_text(f"ADDED_KEY={sim.key}\n")
    gateway.reload()
    assert gateway.ask(model="added").status == "completed"

    revision = gateway.http.get("/ready").json()["config_revision"]
    write_profiles(variables, {**profile, "provider_kind": "nobody"})
    gateway.reload()
    assert "the gateway keeps the old ones" in gateway.log
    assert gateway.http.get("/ready").json()["config_revision"] == revision
    assert aliases(gateway) == ["gw-model", "added"]
    assert gateway.ask().status == "completed"
    assert sim.oauth_calls == 1


def status_with(gateway, key):
    headers = {"authorization": f"Bearer {key}", "connection": "close"}
    return gateway.http.post("/responses", json=gateway.body(), headers=headers).status_code


@pytest.mark.parametrize("first", ["the-old-key", ""])
def test_sighup_replaces_the_operators_key_and_never_removes_it(lab, serve, first):
    env_file = lab.folder / ".env"
    env_file.write_text(f"GATEWAY_API_KEY={first}\n")
    gateway = serve(lab.variables(lab.profile("gigachat-v1")[1]))
    with socket_to(gateway, additional_headers={"authorization": "Bearer the-old-key"}) as socket:
        assert socket.ask().status == "completed"
        env_file.write_text("GATEWAY_API_KEY=the-new-key\n")
        gateway.reload()
        assert socket.ask()["error"]["code"] == "invalid_api_key"
    assert (status_with(gateway, "the-old-key"), status_with(gateway, "the-new-key")) == (401, 200)

    env_file.write_text("")
    gateway.reload()
    assert (status_with(gateway, "any"), status_with(gateway, "the-new-key")) == (401, 200)


def test_a_worker_that_starts_after_a_reload_refuses_the_old_key(lab, serve):
    (lab.folder / ".env").write_text("GATEWAY_API_KEY=the-old-key\n")
    gateway = serve(lab.variables(lab.profile("gigachat-v1")[1]), "--workers", "2")
    workers = eventually(lambda: len(gateway.workers) == 2 and gateway.workers)
    (lab.folder / ".env").write_text("GATEWAY_API_KEY=the-new-key\n")
    gateway.reload()
    for worker in workers:
        worker.kill()
    eventually(lambda: gateway.workers and not set(gateway.workers) & set(workers))
    gateway.http = lab.enter_context(httpx.Client(base_url=gateway.url, trust_env=False, timeout=30))
    assert (status_with(gateway, "the-old-key"), status_with(gateway, "the-new-key")) == (401, 200)


def test_workers_add_up_their_metrics_and_a_dead_one_is_replaced(lab, serve):
    sim, profile = lab.profile("gigachat-v1")
    sim.brain = lambda seen: Reply("Hello", usage=(3, 1))
    gateway = serve(lab.variables(profile), "--workers", "2")
    workers = eventually(lambda: len(gateway.workers) == 2 and gateway.workers)
    for paused in workers:
        paused.suspend()
        with httpx.Client(base_url=gateway.url, trust_env=False, timeout=30) as fresh:
            assert fresh.post("/responses", json=gateway.body()).status_code == 200
            fresh.get("/metrics")
        paused.resume()
    assert gateway.total("gen_ai_client_token_usage_sum") == 8

    workers[0].kill()
    eventually(lambda: len(gateway.workers) == 2 and workers[0] not in gateway.workers)
    gateway.http = lab.enter_context(httpx.Client(base_url=gateway.url, trust_env=False, timeout=30))
    assert gateway.total("gen_ai_client_token_usage_sum") == 8
    workers = gateway.workers
    os.killpg(gateway.child.pid, signal.SIGINT)  # As a terminal does.
    assert gateway.child.wait(30) == 0
    assert not any(worker.is_running() for worker in workers)
    assert not list(lab.folder.glob("gateway-metrics-*"))


def test_workers_stop_when_their_parent_is_killed(lab, serve):
    _, profile = lab.profile("gigachat-v1")
    gateway = serve(lab.variables(profile), "--workers", "2")
    workers = eventually(lambda: len(gateway.workers) == 2 and gateway.workers)
    gateway.child.kill()

    def gone(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert eventually(lambda: all(map(gone, workers)), 30)

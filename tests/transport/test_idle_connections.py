"""An idle connection is kept through an agent's pause, and costs the client nothing if the provider has closed it."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.transport import pool
from tests.harness.gateway import eventually
from tests.harness.raw_server import CHAT_REPLY, RawServer

pytestmark = pytest.mark.clause("R8")


def site(lab, answer):
    server = lab.enter_context(RawServer(answer))
    return server, lab.site("openai-chat", profile={"base_url": f"http://{server.address}/v1", "max_retries": 0})[1]


def test_a_connection_is_reused_after_a_minute_and_closed_after_a_longer_pause(lab, monkeypatch):
    server, gateway = site(lab, lambda earlier: CHAT_REPLY)
    gateway.ask()
    (connections,) = gateway.pipeline.routes.all[0].handler._api._pools.values()

    def pause(seconds):
        (connection,), timer_fired = connections.idle, threading.Event()
        monkeypatch.setattr(pool, "monotonic", lambda: time.monotonic() + seconds)
        connection.loop.call_soon_threadsafe(lambda: (connection._on_timer(), timer_fired.set()))
        eventually(timer_fired.is_set)
        monkeypatch.undo()

    pause(70)
    assert (gateway.ask().text, server.connections) == ("Hello", 1)
    pause(100)
    assert (gateway.ask().text, server.connections) == ("Hello", 2)


@pytest.mark.parametrize("size", [2, 200_000])
def test_the_extra_try_gets_a_new_connection_even_if_several_are_dead(lab, size):
    three_connections = threading.Barrier(3)

    def answer(earlier):
        if len(server.requests) <= 3:
            three_connections.wait(20)
        return None if earlier else CHAT_REPLY

    server, gateway = site(lab, answer)
    with ThreadPoolExecutor(3) as clients:
        list(clients.map(gateway.ask, "abc"))
    assert gateway.ask("x" * size).text == "Hello"
    assert (len(server.requests), server.connections) == (5, 4)


def test_a_new_connection_that_closes_gets_no_extra_try(lab):
    server, gateway = site(lab, lambda earlier: None)
    answer = gateway.ask()
    assert (answer.http.status_code, len(server.requests)) == (502, 1)
    assert server.address in answer.error["message"]


def test_there_is_only_one_extra_try(lab):
    server, gateway = site(lab, lambda earlier: CHAT_REPLY if len(server.requests) == 1 else None)
    gateway.ask()
    assert (gateway.ask().http.status_code, len(server.requests)) == (502, 3)

"""What a reload keeps, hands over and closes."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.config.profiles import configured_profiles
from gateway.core.cancel_scope import CancelScope
from gateway.core.environment import Environment
from gateway.core.errors import GatewayError, internal_error
from tests.harness.gateway import eventually
from tests.simulators import Fault, Reply


def reload(lab, gateway, *profiles):
    environment = Environment(lab.variables(*profiles))

    async def replace():
        gateway.pipeline.routes.replace(configured_profiles(environment), environment)

    gateway.run(replace())


def stall(sim, gateway, count):
    sim.script(*[Reply("So far", fault=Fault.stall())] * count)
    sockets = [gateway.dial(stream=True) for _ in range(count)]
    eventually(lambda: sim.in_flight == count)
    return sockets


def test_a_profile_that_did_not_change_keeps_its_handler_under_the_new_revision(lab):
    _, kept = lab.profile("gigachat-v1")
    _, added = lab.profile("gigachat-v2", alias="added")
    gateway = lab.gateway(lab.variables(kept))
    routes = gateway.pipeline.routes
    handler, before = routes.all[0].handler, routes.all[0].select("gw-model", None).revision
    reload(lab, gateway, added, kept)
    assert gateway.pipeline.routes is routes
    assert routes.all[1].handler is handler
    assert routes.all[1].select("gw-model", None).revision == routes.revision != before


@pytest.mark.clause("G10", "R3")
@pytest.mark.parametrize(
    ("route", "before", "after", "old_requests", "must_end"),
    [
        ("gigachat-v1", {"concurrency": 1}, {"concurrency": 1, "timeout": 99}, 1, 1),
        ("gigachat-v1", {"concurrency": 1}, {"concurrency": 1, "profile_id": "renamed"}, 1, 1),
        ("gigachat-v1", {"concurrency": 5}, {"concurrency": 1}, 3, 3),
        ("gigachat-v1", {"concurrency": 2}, {"concurrency": 3}, 2, 0),
        ("openai-chat", {}, {"concurrency": 2}, 3, 2),
    ],
)
def test_old_and_new_requests_share_the_accounts_concurrency(route, before, after, old_requests, must_end, lab):
    sim, profile = lab.profile(route, **({"concurrency": 100} if route == "gigachat-v1" else {}))
    gateway = lab.gateway(lab.variables(profile | before), model="gw-model")
    sockets = [lab.enter_context(each) for each in stall(sim, gateway, old_requests)]
    reload(lab, gateway, profile | after)
    queue = gateway.pipeline.routes.all[0].handler.queue
    with ThreadPoolExecutor() as pool:
        new = pool.submit(gateway.ask)
        for ended in range(must_end):
            eventually(lambda ended=ended: (queue.running, queue.waiting) == (old_requests - ended, 1))
            assert len(sim.requests) == old_requests
            sockets.pop().close()
        assert new.result().status == "completed"


@pytest.mark.clause("R3")
def test_a_removed_route_is_closed_once_its_last_request_has_ended(lab):
    sim, removed = lab.profile("gigachat-v1")
    _, other = lab.profile("gigachat-v2", alias="other")
    gateway = lab.gateway(lab.variables(removed), model="gw-model")
    routes = gateway.pipeline.routes
    handler, running_at_close = routes.all[0].handler, []

    async def close(inner=handler.close):
        running_at_close.append(len(routes.in_flight()))
        await inner()

    handler.close = close
    sim.script(Reply(["word "] * 30, pace=0.02))
    with ThreadPoolExecutor() as pool:
        old = pool.submit(gateway.stream)
        eventually(lambda: sim.requests)
        reload(lab, gateway, other)
        assert gateway.ask().error["code"] == "unknown_model_alias"
        assert old.result().text == "word " * 30
    assert eventually(lambda: running_at_close) == [0]


def test_a_cancel_scope_ends_nested_waits_once_and_ignores_other_cancellations():
    async def wait(scope):
        try:
            with scope, scope:
                await asyncio.Event().wait()
        except GatewayError:
            await asyncio.sleep(0)
            return asyncio.current_task().cancelling()

    async def scenario():
        scopes = [CancelScope(), CancelScope(), CancelScope()]
        interrupted, cancelled, both = tasks = [asyncio.create_task(wait(scope)) for scope in scopes]
        await asyncio.sleep(0)
        scopes[0].cancel(internal_error()), scopes[0].cancel(internal_error()), cancelled.cancel()
        scopes[2].cancel(internal_error()), both.cancel()
        await asyncio.wait(tasks)
        return interrupted.result(), cancelled.cancelled(), both.cancelled(), await wait(scopes[0])

    assert asyncio.run(scenario()) == (0, True, True, 0)

"""How busy one process is. The processes share these counts, so that the status page shows the whole gateway."""

from gateway.routing.route import Route
from gateway.routing.table import RouteTable
from gateway.transport.concurrency import ConcurrencyLimiter


def account_queue_name(route: Route) -> str:
    """The name under which the processes of a gateway count a route's requests."""
    return f"account {route.profile.id}"


def queues_by_name(route: Route) -> dict[str, ConcurrencyLimiter]:
    queues = {f"model {alias}": queue for alias, queue in route.handler.model_queues.items()}
    if route.handler.queue:
        queues[account_queue_name(route)] = route.handler.queue
    return queues


def measure_load(routes: RouteTable) -> dict[str, int]:
    load = {}
    for route in routes.all:
        load[f"in flight {account_queue_name(route)}"] = len(route.in_flight)
        for name, queue in queues_by_name(route).items():
            load[f"running {name}"], load[f"waiting {name}"] = queue.running, queue.waiting
    for pool in routes.pools.values():
        load |= {f"resting {member.alias}": 1 for member in pool.members if member.rest_seconds_left()}
    return {name: count for name, count in load.items() if count}

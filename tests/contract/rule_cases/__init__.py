"""One test case for each rule. Every module here has a `CASES` dictionary, keyed by rule id."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Case:
    """A request that triggers the rule, and a check of the request that the simulator received.

    `body` may be a function of the simulator and the gateway, for a case that needs an earlier turn.
    `site` is passed to `Lab.site`; with `built_in`, the variables of the built-in route are given instead.
    `reply` is the simulator's answer, for a case in which its default answer would not do.
    """

    body: dict | Callable
    upstream: Callable
    route: str = "gigachat-v1"
    site: dict = field(default_factory=dict)
    built_in: dict | None = None
    path: str = "/responses"
    reply: object = None


def all_cases():
    modules = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    return {rule: case for module in modules for rule, case in module.CASES.items()}


def lacks(*texts):
    return lambda request: not any(text.encode() in request.raw for text in texts)


def says(*texts):
    return lambda request: all(text in request.seen.text for text in texts)

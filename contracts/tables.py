"""The gateway's tables, gathered from the code that holds them."""

import importlib
import pkgutil

import gateway
from gateway.core.rules import RULES, Rule


def all_rules() -> dict[str, Rule]:
    # A rule registers itself when its module is imported.
    for module in pkgutil.walk_packages(gateway.__path__, "gateway."):
        if module.name.endswith(".rules"):
            importlib.import_module(module.name)
    return dict(sorted(RULES.items()))

"""Codex. It asks the gateway for the models and their limits, so its config only says where that is."""

import tomllib
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from gateway.coding_agents.base import (
    KEY_VARIABLE,
    PROVIDER,
    TITLE,
    CodingAgent,
    GatewayTarget,
    Table,
    check_replaceable,
    nested_table,
)

_OPTIONAL_KEYS = ("env_key", "supports_websockets")  # Ours too, so they go when they are not wanted.
_KEYS_WITHOUT_SECRETS = {
    *("name", "base_url", "model_catalog_url", "wire_api", "capabilities", *_OPTIONAL_KEYS),
    *("request_max_retries", "stream_max_retries", "stream_idle_timeout_ms"),
}


class Codex(CodingAgent):
    program = "codex"
    package = "@openai/codex"
    wires = ("responses", "websocket")

    def config_file(self, variables: Mapping[str, str]) -> Path:
        return Path(variables.get("CODEX_HOME") or Path.home() / ".codex") / "config.toml"

    def configured(self, text: str, target: GatewayTarget) -> str:
        settings, expected = _settings(target), tomllib.loads(text)
        existing = nested_table(expected, "model_providers", PROVIDER)
        check_replaceable(
            existing.get("name"), existing.get("base_url"), existing.keys() - _KEYS_WITHOUT_SECRETS, target
        )
        _merge(expected, settings, dict)
        # TOML has many spellings of a table. Among dotted keys, a new [header] would swallow the lines below it.
        for spelling in (dict, _inline):
            with suppress(TOMLKitError, ValueError):
                document = tomlkit.parse(text)
                _merge(document, settings, spelling)
                if tomllib.loads(merged := document.as_string()) == expected:
                    return merged
        raise ValueError("its model_providers are written in a form that cannot be added to")

    def for_one_run(
        self, target: GatewayTarget, arguments: Sequence[str], variables: Mapping[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        return [*_overrides(_settings(target)), *arguments], {}


def _settings(target: GatewayTarget) -> Table:
    provider: Table = {"name": TITLE, "base_url": target.url, "model_catalog_url": f"{target.url}/models"}
    if target.keyed:
        provider["env_key"] = KEY_VARIABLE
    if target.wire == "websocket":
        provider["supports_websockets"] = True
    return {"model": target.model, "model_provider": PROVIDER, "model_providers": {PROVIDER: provider}}


def _merge(table: MutableMapping[str, Any], settings: Table, spelling: Callable[[Table], Any]) -> None:
    for key, value in settings.items():
        if isinstance(value, dict) and isinstance(table.get(key), dict):
            _merge(table[key], value, spelling)
            for stale in _OPTIONAL_KEYS if key == PROVIDER else ():
                if stale in table[key] and stale not in value:
                    del table[key][stale]
        elif table.get(key) != value:
            table[key] = spelling(value) if isinstance(value, dict) else value


def _inline(settings: Table) -> Any:
    table = tomlkit.inline_table()
    table.update(settings)
    return table


def _overrides(settings: Table, path: str = "") -> Iterator[str]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _overrides(value, f"{path}{key}.")
        else:
            yield f"--config={path}{key}={tomlkit.item(value).as_string()}"

"""Codex. It asks the gateway for the models and their limits, so its config needs only the URL."""

import tomllib
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from gateway.coding_agents.base import (
    KEY_VARIABLE,
    PROVIDER_ID,
    PROVIDER_NAME,
    CodingAgent,
    GatewayTarget,
    Table,
    check_provider_entry_replaceable,
    nested_table,
)

_OPTIONAL_KEYS = ("env_key", "supports_websockets")  # We write these, so we remove them when not needed.
_KEYS_WITHOUT_SECRETS = {
    *("name", "base_url", "model_catalog_url", "wire_api", "capabilities", *_OPTIONAL_KEYS),
    *("request_max_retries", "stream_max_retries", "stream_idle_timeout_ms"),
}


class Codex(CodingAgent):
    program = "codex"
    package = "@openai/codex"
    wire_apis = ("responses", "websocket")

    def config_file(self, variables: Mapping[str, str]) -> Path:
        return Path(variables.get("CODEX_HOME") or Path.home() / ".codex") / "config.toml"

    def merge_config(self, text: str, target: GatewayTarget) -> str:
        settings, expected = _build_settings(target), tomllib.loads(text)
        existing = nested_table(expected, "model_providers", PROVIDER_ID)
        check_provider_entry_replaceable(
            existing.get("name"), existing.get("base_url"), existing.keys() - _KEYS_WITHOUT_SECRETS, target
        )
        _merge_into_toml(expected, settings, dict)
        # Among dotted keys, a new [header] would take in the lines below it. An inline table is used then.
        for make_table in (dict, _to_inline_table):
            with suppress(TOMLKitError, ValueError):
                document = tomlkit.parse(text)
                _merge_into_toml(document, settings, make_table)
                if tomllib.loads(merged := document.as_string()) == expected:
                    return merged
        raise ValueError("its model_providers table is written in a form that this command cannot edit")

    def launch_arguments_and_variables(
        self, target: GatewayTarget, arguments: Sequence[str], variables: Mapping[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        return [*_to_config_flags(_build_settings(target)), *arguments], {}


def _build_settings(target: GatewayTarget) -> Table:
    provider: Table = {"name": PROVIDER_NAME, "base_url": target.url, "model_catalog_url": f"{target.url}/models"}
    if target.needs_key:
        provider["env_key"] = KEY_VARIABLE
    if target.wire_api == "websocket":
        provider["supports_websockets"] = True
    return {"model": target.model, "model_provider": PROVIDER_ID, "model_providers": {PROVIDER_ID: provider}}


def _merge_into_toml(table: MutableMapping[str, Any], settings: Table, make_table: Callable[[Table], Any]) -> None:
    for key, value in settings.items():
        if isinstance(value, dict) and isinstance(table.get(key), dict):
            _merge_into_toml(table[key], value, make_table)
            for stale in _OPTIONAL_KEYS if key == PROVIDER_ID else ():
                if stale in table[key] and stale not in value:
                    del table[key][stale]
        elif table.get(key) != value:
            table[key] = make_table(value) if isinstance(value, dict) else value


def _to_inline_table(settings: Table) -> Any:
    table = tomlkit.inline_table()
    table.update(settings)
    return table


def _to_config_flags(settings: Table, path: str = "") -> Iterator[str]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _to_config_flags(value, f"{path}{key}.")
        else:
            yield f"--config={path}{key}={tomlkit.item(value).as_string()}"

"""Codex. It asks the gateway for the models and their limits, so its config only says where that is."""

import tomllib
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from gateway.cli.clients.base import KEY_VARIABLE, PROVIDER, TITLE, Client, Table, Target


class Codex(Client):
    program = "codex"
    package = "@openai/codex"
    wires = ("responses", "websocket")

    def config_file(self, variables: Mapping[str, str]) -> Path:
        return Path(variables.get("CODEX_HOME") or Path.home() / ".codex") / "config.toml"

    def configured(self, text: str, target: Target) -> str:
        settings, expected = _settings(target), tomllib.loads(text)
        _merge(expected, settings)
        try:
            document = tomlkit.parse(text)
            _merge(document, settings)
            merged = document.as_string()
            # TOML has many spellings of a table, and a key added to the wrong one would change the user's settings.
            if tomllib.loads(merged) == expected:
                return merged
        except (TOMLKitError, ValueError):
            pass
        raise ValueError("its model_providers are written in a form that cannot be added to")

    def for_one_run(
        self, target: Target, arguments: Sequence[str], variables: Mapping[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        return [*_overrides(_settings(target)), *arguments], {}


def _settings(target: Target) -> Table:
    provider: Table = {"name": TITLE, "base_url": target.url, "model_catalog_url": f"{target.url}/models"}
    if target.keyed:
        provider["env_key"] = KEY_VARIABLE
    if target.wire == "websocket":
        provider["supports_websockets"] = True
    return {"model": target.model, "model_provider": PROVIDER, "model_providers": {PROVIDER: provider}}


def _merge(table: MutableMapping[str, Any], settings: Table) -> None:
    for key, value in settings.items():
        if isinstance(value, dict) and isinstance(table.get(key), dict):
            _merge(table[key], value)
        elif table.get(key) != value:
            table[key] = value


def _overrides(settings: Table, path: str = "") -> Iterator[str]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _overrides(value, f"{path}{key}.")
        else:
            yield f"--config={path}{key}={tomlkit.item(value).as_string()}"

"""`CodingAgent`: how to configure one coding agent for the gateway."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from msgspec import Struct

from gateway.coding_agents.models import ServedModel
from gateway.core.json_values import field_at

Table = dict[str, Any]
WireApi = Literal["chat", "responses", "websocket", "messages", "gemini"]

PROVIDER_ID = "gateway"  # Shared by `launch` and `setup`, so that either can resume the other's threads.
PROVIDER_NAME = "Responses Gateway"
KEY_VARIABLE = "GATEWAY_API_KEY"


class GatewayTarget(Struct, frozen=True, kw_only=True):
    """The facts about the gateway that go into an agent's config."""

    url: str
    needs_key: bool
    wire_api: WireApi
    model: str
    models: Sequence[ServedModel]
    key: str | None = None  # Only for `launch`. It must never go into a file or an argument.


def check_provider_entry_replaceable(name: object, url: object, extra_keys: set[str], target: GatewayTarget) -> None:
    """Raise ValueError if the user's existing `gateway` provider must not be pointed at a new server.

    `extra_keys` are its keys that we do not write and that could hold a credential for the old server.
    """
    if urlsplit(str(url))[:2] == urlsplit(target.url)[:2]:
        return
    if url and name != PROVIDER_NAME:
        raise ValueError(f"it has your own provider named `{PROVIDER_ID}`, which you need to rename or remove")
    if extra_keys:
        raise ValueError(
            f"its provider `{PROVIDER_ID}` has {', '.join(sorted(extra_keys))} for another URL, "
            f"which you need to remove so that no credential goes to {target.url}"
        )


def nested_table(table: object, *path: str) -> Table:
    """The table at this path in a user's config. It is empty if there is none."""
    found = field_at(table, *path)
    return found if isinstance(found, dict) else {}


class CodingAgent(ABC):
    program: str
    package: str  # The npm package.
    min_window = 16_000  # In tokens. With less, the agent's own prompt and tools leave no room for a task.
    wire_apis: tuple[WireApi, ...]  # The first is the default.

    @abstractmethod
    def config_file(self, variables: Mapping[str, str]) -> Path:
        """The path of the user's config file, which may not exist yet."""

    @abstractmethod
    def merge_config(self, text: str, target: GatewayTarget) -> str:
        """Add our settings to a config file's text, and keep the rest. Raise ValueError if that is not possible."""

    @abstractmethod
    def launch_arguments_and_variables(
        self, target: GatewayTarget, arguments: Sequence[str], variables: Mapping[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        """The arguments and the extra environment variables that apply our settings without writing a file."""

    def temporary_config_files(
        self, target: GatewayTarget, variables: Mapping[str, str]
    ) -> AbstractContextManager[dict[str, str]]:
        """Files for settings that arguments and variables cannot give. Yields the variables that point to them."""
        return nullcontext({})

    def shell_export_lines(self, target: GatewayTarget) -> list[str]:
        """What the user must export, for settings that the config file cannot hold."""
        return []

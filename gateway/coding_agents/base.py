"""`CodingAgent`: what must be known of a coding agent to point it at a gateway."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from msgspec import Struct

from gateway.coding_agents.models import ServedModel

Table = dict[str, Any]
WireApi = Literal["chat", "responses", "websocket"]

PROVIDER = "gateway"  # The same for `launch` and `setup`, so that a thread begun with one resumes with the other.
TITLE = "Responses Gateway"
KEY_VARIABLE = "GATEWAY_API_KEY"


class GatewayTarget(Struct, frozen=True, kw_only=True):
    """The gateway, as a client is to see it."""

    url: str
    keyed: bool
    wire: WireApi
    model: str
    offers: Sequence[ServedModel]


def check_replaceable(name: object, url: object, extra_keys: set[str], target: GatewayTarget) -> None:
    """Raise ValueError if the user's existing `gateway` provider must not be pointed at a new server.

    `extra_keys` are its keys that we do not write and that could hold a credential for the old server.
    """
    if urlsplit(str(url))[:2] == urlsplit(target.url)[:2]:
        return
    if url and name != TITLE:
        raise ValueError(f"it has your own provider named `{PROVIDER}`, which you need to rename or remove")
    if extra_keys:
        raise ValueError(
            f"its provider `{PROVIDER}` has {', '.join(sorted(extra_keys))} for another URL, "
            f"which you need to remove so that no credential goes to {target.url}"
        )


def nested_table(table: object, *path: str) -> Table:
    """The table at this path in a user's config. It is empty if there is none."""
    for key in path:
        table = table.get(key) if isinstance(table, dict) else None
    return table if isinstance(table, dict) else {}


class CodingAgent(ABC):
    program: str
    package: str  # On npm.
    wires: tuple[WireApi, ...]  # The first is the default.

    @abstractmethod
    def config_file(self, variables: Mapping[str, str]) -> Path:
        """Where the user's own settings are, or would be."""

    @abstractmethod
    def configured(self, text: str, target: GatewayTarget) -> str:
        """A config file's text with our settings in it, and all else as it was. Raises ValueError on a bad file."""

    @abstractmethod
    def for_one_run(
        self, target: GatewayTarget, arguments: Sequence[str], variables: Mapping[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        """The arguments, and the further variables, that give our settings with no file written."""

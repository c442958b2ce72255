"""`CodingAgent`: what must be known of a coding agent to point it at a gateway."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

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

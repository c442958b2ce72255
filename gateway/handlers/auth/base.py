"""`UpstreamAuth`: how a handler proves its identity to a provider."""

from collections.abc import Mapping
from typing import Protocol

from gateway.core.environment import Environment
from gateway.core.errors import ErrorCode, GatewayError
from gateway.core.profile import Profile
from gateway.core.secrets import register_secret


class UpstreamAuth(Protocol):
    def missing_credential_message(self) -> str | None:
        """If there is no credential, a message that says what the operator must set."""

    async def headers(self) -> Mapping[str, str]:
        """Called for every attempt, because a token can expire between two. Never called during admission."""

    def invalidate_credential(self, sent: Mapping[str, str]) -> bool:
        """The provider answered 401 to these headers. Returns whether a new credential is available for a retry."""

    def describe_credential_source(self) -> str:
        """A sentence that names the profile and the source of its credential, for an error message."""

    def close(self) -> None: ...


def read_header_secret(environment: Environment, name: str | None) -> str | None:
    """The variable's value. Raises if it cannot be sent in an HTTP header."""
    secret = environment.text(name)
    if secret and not (secret.isascii() and secret.isprintable()):
        message = f"{name} contains a line break or a character outside ASCII. Paste the key again, on one line."
        raise GatewayError(ErrorCode.CREDENTIAL_UNAVAILABLE, message)
    register_secret(secret)
    return secret


def read_extra_headers(profile: Profile, environment: Environment) -> dict[str, str]:
    """The profile's `extra_headers`, with their secrets."""
    return {
        header.name: header.text + (read_header_secret(environment, header.variable) or "")
        for header in profile.extra_headers
    }

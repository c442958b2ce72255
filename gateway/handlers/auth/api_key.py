"""`ApiKeyAuth`: a fixed key from an environment variable, sent in one header."""

from collections.abc import Mapping

from gateway.core.environment import Environment
from gateway.core.errors import ErrorCode, GatewayError
from gateway.core.profile import Profile
from gateway.handlers.auth.base import read_header_secret


class ApiKeyAuth:
    def __init__(self, profile: Profile, environment: Environment, header: str, prefix: str) -> None:
        self._profile_id = profile.id
        self._variable = profile.credential_env
        self._header_variables = [header.variable for header in profile.extra_headers if header.variable]
        self._environment = environment
        self._header = header
        self._prefix = prefix

    def missing_credential_message(self) -> str | None:
        if self._variable is None or self._environment.text(self._variable):
            return None
        return f"The profile {self._profile_id} has no credential. Set {self._variable}, and restart the gateway."

    async def headers(self) -> Mapping[str, str]:
        if key := read_header_secret(self._environment, self._variable):
            return {self._header: self._prefix + key}
        if missing := self.missing_credential_message():
            raise GatewayError(ErrorCode.CREDENTIAL_UNAVAILABLE, missing)
        return {}

    def invalidate_credential(self, sent: Mapping[str, str]) -> bool:
        return False

    def describe_credential_source(self) -> str:
        if self._variable is None and self._header_variables:
            return f"The profile {self._profile_id} reads its key from {', '.join(self._header_variables)}."
        if self._variable is None:
            return f"The profile {self._profile_id} sends no key. Name the key's variable in credential_env."
        return f"The profile {self._profile_id} reads its key from {self._variable}."

    def close(self) -> None:
        """It holds nothing that must be released."""

"""`normalized_bridge`: any provider that needs no more than a key in a header, its encoder and its reader."""

from collections.abc import Mapping

import httpx

from gateway.core.errors import ErrorCode, GatewayError
from gateway.core.selection import HandlerKind
from gateway.handlers.base import Handler, header_secret


class NormalizedBridge(Handler):
    kind = HandlerKind.NORMALIZED_BRIDGE

    def missing_credential(self) -> str | None:
        name = self.profile.credential_env
        if name is None or self._environment.text(name):
            return None
        return f"The profile {self.profile.id} has no credential. Set {name}, and restart the gateway."

    async def request(
        self, method: str, url: str, headers: Mapping[str, str], content: bytes | None, timeout: float | None = None
    ) -> httpx.Response:
        if missing := self.missing_credential():
            raise GatewayError(ErrorCode.CREDENTIAL_UNAVAILABLE, missing)
        credential = header_secret(self._environment, self.profile.credential_env)
        return await self._attempt(method, url, {**self.provider.headers(credential), **headers}, content, timeout)

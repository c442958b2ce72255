"""`native_gigachat`: what only GigaChat has on the way to a reply, which is its tokens and its files."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any
from urllib.parse import quote

import httpx

from gateway.core.environment import Environment
from gateway.core.errors import GatewayError, Recovery
from gateway.core.plan import UpstreamRequest
from gateway.core.profile import Profile
from gateway.core.selection import HandlerKind
from gateway.handlers.auth.gigachat import GigaChatAuth
from gateway.handlers.base import Handler
from gateway.handlers.native_gigachat.downloads import DownloadingStream
from gateway.handlers.native_gigachat.uploads import UploadCache
from gateway.providers.gigachat.errors import TRUST_HINT
from gateway.transport.retry import with_retries


class NativeGigaChat(Handler):
    kind = HandlerKind.NATIVE_GIGACHAT
    trust_hint = TRUST_HINT

    def __init__(self, profile: Profile, environment: Environment) -> None:
        super().__init__(profile, environment)
        self._tokens = GigaChatAuth(profile, environment, api=self._api, oauth=self._connect(profile.gigachat.auth_url))
        self._uploads = UploadCache(f"{profile.base_url}/files", self.request)
        self._new_exchange = partial(DownloadingStream, download=self._download)

    def missing_credential(self) -> str | None:
        return self._tokens.missing()

    async def request(
        self, method: str, url: str, headers: Mapping[str, str], content: bytes | None, timeout: float | None = None
    ) -> httpx.Response:
        token = await self._tokens.get()
        try:
            return await self._attempt(method, url, {**self.provider.headers(token), **headers}, content, timeout)
        except GatewayError as error:
            if error.recovery is not Recovery.NEW_TOKEN or not self._tokens.discard(token):
                raise
        token = await self._tokens.get()
        return await self._attempt(method, url, {**self.provider.headers(token), **headers}, content, timeout)

    async def close(self) -> None:
        self._tokens.close()
        await super().close()

    async def _download(self, file_id: str) -> httpx.Response:
        url = f"{self.profile.base_url}/files/{quote(file_id, safe='')}/content"
        return await with_retries(partial(self.request, "GET", url, {}, None), self.profile.retries)

    async def _send(
        self, outbound: UpstreamRequest, timeout: float | None, file_id: Callable[[Any], str] | None = None
    ) -> httpx.Response:
        if not outbound.uploads:
            return await super()._send(outbound, timeout)
        files = await self._uploads.ensure(outbound.uploads)
        try:
            return await super()._send(outbound, timeout, files.ids.__getitem__)
        except GatewayError as error:
            if not (error.recovery is Recovery.REUPLOAD_FILES and files.remembered):
                raise
        self._uploads.forget(files)
        files = await self._uploads.ensure(outbound.uploads)
        return await super()._send(outbound, timeout, files.ids.__getitem__)

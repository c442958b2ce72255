"""`native_gigachat`: the handler that adds what only GigaChat needs, which is OAuth tokens and file uploads."""

from collections.abc import Callable, Coroutine, Mapping
from functools import partial
from typing import Any

from gateway.core.attempts import Attempts
from gateway.core.context import RequestContext
from gateway.core.environment import Environment
from gateway.core.errors import GatewayError, Recovery
from gateway.core.plan import Plan, UpstreamRequest
from gateway.core.profile import Profile
from gateway.core.selection import HandlerKind
from gateway.handlers.auth.gigachat import TOKEN_SERVICE, GigaChatAuth
from gateway.handlers.base import Handler
from gateway.handlers.native_gigachat.cleanup import OwnUploadsCleaner
from gateway.handlers.native_gigachat.downloads import DownloadingStream
from gateway.handlers.native_gigachat.uploads import UploadCache
from gateway.handlers.stream import UpstreamStream
from gateway.providers.gigachat.errors import TRUST_HINT
from gateway.transport.base import UpstreamResponse, WrapTransport
from gateway.transport.retry import with_retries


class NativeGigaChat(Handler):
    kind = HandlerKind.NATIVE_GIGACHAT
    trust_hint = TRUST_HINT
    auth: GigaChatAuth

    def __init__(self, profile: Profile, environment: Environment, wrap_transport: WrapTransport | None) -> None:
        super().__init__(profile, environment, wrap_transport)
        self._uploads = UploadCache(f"{profile.base_url}/files", self.request)
        self.cleaner = OwnUploadsCleaner(self, self._uploads)
        self._create_stream = partial(
            DownloadingStream, get_file=self._get_file, delete_later=self.cleaner.delete_later
        )

    def start(self) -> None:
        self.cleaner.start()

    def open(self, plan: Plan, context: RequestContext) -> Coroutine[None, None, UpstreamStream]:
        if uploads := plan.upstream_request.uploads:
            context.on_end.append(lambda _: self._uploads.release(uploads))
        return super().open(plan, context)

    async def request(
        self, method: str, url: str, headers: Mapping[str, str], content: bytes | None, timeout: float | None = None
    ) -> UpstreamResponse:
        response = await super().request(method, url, headers, content, timeout)
        self.auth.mark_token_accepted()
        return response

    async def close(self) -> None:
        await self.cleaner.stop_and_delete_uploads()
        await super().close()

    def _create_auth(self, environment: Environment) -> GigaChatAuth:
        oauth = self._create_transport(self.profile.gigachat.auth_url, TOKEN_SERVICE)
        return GigaChatAuth(self.profile, environment, api=self._api, oauth=oauth)

    async def _get_file(self, path: str) -> UpstreamResponse:
        url = f"{self.profile.base_url}/files/{path}"
        return await with_retries(partial(self.request, "GET", url, {}, None), self.profile.retries, Attempts())

    def _post_once(
        self, request: UpstreamRequest, timeout: float | None, file_id_of: Callable[[Any], str] | None = None
    ) -> Coroutine[None, None, UpstreamResponse]:
        return self._upload_and_post(request, timeout) if request.uploads else super()._post_once(request, timeout)

    async def _upload_and_post(self, request: UpstreamRequest, timeout: float | None) -> UpstreamResponse:
        files = await self._uploads.upload_missing_and_hold(request.uploads)
        try:
            return await super()._post_once(request, timeout, files.ids.__getitem__)
        except GatewayError as error:
            if error.recovery is Recovery.DROP_ATTACHMENTS and files.remembered:
                self._uploads.forget(files)  # GigaChat may have deleted an earlier upload.
                error.recovery = Recovery.REUPLOAD_FILES
            raise

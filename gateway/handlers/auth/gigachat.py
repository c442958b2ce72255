"""`GigaChatAuth`: gets an access token with one call for all waiting requests, and renews it before it expires."""

import asyncio
import base64
import time
from collections.abc import Mapping
from uuid import uuid4

import msgspec

from gateway.core.environment import Environment
from gateway.core.errors import ErrorCode, GatewayError, protocol_error
from gateway.core.profile import Profile
from gateway.core.secrets import register_secret
from gateway.handlers.auth.base import read_header_secret
from gateway.handlers.error_response import read_error_response
from gateway.providers.errors import match_error
from gateway.providers.gigachat.errors import DISPLAY_NAME, OAUTH_ERROR_PATTERNS
from gateway.providers.reader import parse_reply
from gateway.transport.base import Transport, read_body

_TIMEOUT = 30.0
_PAUSE_AFTER_FAILURE = 2.0  # GigaChat allows ten token requests a second, and queued requests would exceed that.
_EXPIRY_MARGIN = 10.0  # A token this close to its expiry may expire before it reaches GigaChat.
_FALLBACK_LIFETIME = 60.0  # If a new token seems to have expired already, this machine's clock is probably wrong.


class _TokenReply(msgspec.Struct):
    """Hosts differ in the field names, and in whether the expiry is in seconds or milliseconds."""

    access_token: str | None = None
    expires_at: float = 0
    tok: str | None = None
    exp: float = 0


class GigaChatAuth:
    def __init__(self, profile: Profile, environment: Environment, *, api: Transport, oauth: Transport) -> None:
        self._profile = profile
        self._account = profile.gigachat
        self._environment = environment
        self._api = api
        self._oauth = oauth
        self._token: str | None = None
        self._renew_at = self._expires_at = 0.0
        self._configured_token_rejected = False
        self._renewal: asyncio.Task[GatewayError | None] | None = None
        self._failure: tuple[GatewayError, float] | None = None  # The last error, and when to try again.

    def missing(self) -> str | None:
        if self._can_renew() or self._environment.text(self._account.access_token_env) or self._profile.tls.cert_file:
            return None
        name = self._profile.credential_env or "the profile's credential_env"
        return f"There is no GigaChat credential. Set {name} to your authorization key, and restart the gateway."

    async def headers(self) -> Mapping[str, str]:
        token = self._token if self._token and time.time() < self._renew_at else await self._obtain_token()
        return {"authorization": f"Bearer {token}"} if token else {}

    def invalidate(self, sent: Mapping[str, str]) -> bool:
        if not self._can_renew():
            return False
        self._configured_token_rejected = True
        if sent.get("authorization") == f"Bearer {self._token}":  # A parallel request may have renewed it already.
            self._token = None
        return True

    def describe(self) -> str:
        names = filter(self._environment.text, self._profile.credential_variables())
        return f"The profile {self._profile.id} reads its credential from {', '.join(names) or 'a client certificate'}."

    def close(self) -> None:
        if self._renewal:
            self._renewal.cancel()

    async def _obtain_token(self) -> str | None:
        """Returns None if a client certificate is the only credential."""
        if not self._configured_token_rejected and (
            configured := read_header_secret(self._environment, self._account.access_token_env)
        ):
            return configured
        if not self._can_renew():
            if missing := self.missing():
                raise GatewayError(ErrorCode.CREDENTIAL_UNAVAILABLE, missing)
            return None
        if not (self._renewal or (self._failure and time.monotonic() < self._failure[1])):
            self._renewal = asyncio.create_task(self._renew())
        # The renewal starts early, so the old token is still valid. It may last through an outage.
        if self._token and time.time() < self._expires_at - _EXPIRY_MARGIN:
            return self._token
        # Shielded, because one client that disconnects must not cancel the renewal for the others.
        if failure := await asyncio.shield(self._renewal) if self._renewal else self._failure and self._failure[0]:
            raise failure.with_traceback(None)
        return self._token

    def _can_renew(self) -> bool:
        text, account = self._environment.text, self._account
        return bool(text(self._profile.credential_env) or (text(account.user_env) and text(account.password_env)))

    async def _renew(self) -> GatewayError | None:
        try:
            self._save_token(await self._request_token())
        except GatewayError as error:
            # For a temporary error, the retry policy already waits between attempts.
            retry_will_wait = error.recovery and not self._token
            self._failure = None if retry_will_wait else (error, time.monotonic() + _PAUSE_AFTER_FAILURE)
            return error
        finally:
            self._renewal = None
        return None

    async def _request_token(self) -> _TokenReply:
        account, text = self._account, self._environment.text
        if key := read_header_secret(self._environment, self._profile.credential_env):
            transport, url, form = self._oauth, account.auth_url, f"scope={account.scope}".encode()
        else:
            key = base64.b64encode(f"{text(account.user_env)}:{text(account.password_env)}".encode()).decode()
            transport, url, form = self._api, f"{self._profile.base_url}/token", None
            register_secret(key)
        headers = {
            "authorization": f"Basic {key}",
            "rquid": str(uuid4()),
            "accept": "application/json",
            "content-type": "application/x-www-form-urlencoded",
        }
        response = await transport.send("POST", url, headers, form, timeout=min(_TIMEOUT, self._profile.timeout))
        if response.status_code != 200:
            name = f"{DISPLAY_NAME}'s token service"
            raise match_error(name, await read_error_response(response), OAUTH_ERROR_PATTERNS)
        return parse_reply(await read_body(response), _TokenReply)

    def _save_token(self, reply: _TokenReply) -> None:
        token, expiry = reply.access_token or reply.tok, reply.expires_at or reply.exp
        if not (token and token.isascii() and token.isprintable()):
            raise protocol_error("the token service returned no token")
        register_secret(token)
        now = time.time()
        lifetime = (expiry if expiry < 1e11 else expiry / 1000) - now
        lifetime = lifetime if lifetime > 0 else _FALLBACK_LIFETIME
        renew_before = self._account.renew_before
        self._token, self._failure = token, None
        self._expires_at = now + lifetime
        self._renew_at = self._expires_at - (renew_before if lifetime > renew_before else lifetime / 2)

"""`GigaChatAuth`: gets an access token with one call for all waiting requests, and renews it before it expires."""

import asyncio
import base64
import math
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from uuid import uuid4

import msgspec

from gateway.core.attempts import Attempts
from gateway.core.environment import Environment
from gateway.core.errors import ErrorCode, GatewayError
from gateway.core.profile import Profile
from gateway.core.secrets import register_secret, register_token
from gateway.handlers.auth.base import read_header_secret
from gateway.handlers.error_response import read_error_response
from gateway.providers.errors import build_error_from_patterns
from gateway.providers.gigachat.errors import DISPLAY_NAME, OAUTH_ERROR_PATTERNS
from gateway.transport.base import Transport, read_body
from gateway.transport.retry import with_retries

TOKEN_SERVICE = f"{DISPLAY_NAME}'s token service"

_TIMEOUT = 30.0  # For one whole call.
_MAX_REPLY = 64 * 1024
_PAUSE_AFTER_REJECTION = 30.0  # If the API rejects a new token too, one more is unlikely to help.
_PAUSE_AFTER_FAILURE = 2.0  # GigaChat allows ten token requests a second, and queued requests would exceed that.
_EXPIRY_MARGIN = 10.0  # A token this close to its expiry may expire before it reaches GigaChat.
_FALLBACK_LIFETIME = 60.0  # If a new token seems to have expired already, this machine's clock is probably wrong.


class _TokenReply(msgspec.Struct):
    """Hosts differ in the field names, and in whether the expiry is in seconds or milliseconds."""

    access_token: str | None = None
    expires_at: Any = None
    tok: str | None = None
    exp: Any = None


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
        self._last_rejection = -math.inf  # When a token was given up after a 401, if none was accepted since.
        self._renewal: asyncio.Task[None] | None = None
        self._failure: tuple[GatewayError, float] | None = None  # The last error, and when to try again.

    def missing_credential_message(self) -> str | None:
        if (
            self._has_credential_for_new_token()
            or self._environment.text(self._account.access_token_env)
            or self._profile.tls.cert_file
        ):
            return None
        name = self._profile.credential_env or "the profile's credential_env"
        return f"There is no GigaChat credential. Set {name} to your authorization key, and restart the gateway."

    async def headers(self) -> Mapping[str, str]:
        token = self._token if self._token and time.time() < self._renew_at else await self._get_or_renew_token()
        return {"authorization": f"Bearer {token}"} if token else {}

    def invalidate_credential(self, sent: Mapping[str, str]) -> bool:
        if not self._has_credential_for_new_token():
            return False
        self._configured_token_rejected = True
        if sent.get("authorization") == f"Bearer {self._token}":  # A parallel request may have renewed it already.
            if time.monotonic() < self._last_rejection + _PAUSE_AFTER_REJECTION:
                return False
            self._token, self._last_rejection = None, time.monotonic()
        return True

    def mark_token_accepted(self) -> None:
        """The API accepted the token."""
        self._last_rejection = -math.inf

    def describe_credential_source(self) -> str:
        names = filter(self._environment.text, self._profile.credential_variables())
        source = ", ".join(names) or "a client certificate"
        advice = ""
        if self._has_credential_for_new_token():
            advice = f" The token is new, so check that the scope {self._account.scope} fits the base URL."
        elif self._environment.text(self._account.access_token_env):
            advice = " If the token has expired, set a new one."
        return f"The profile {self._profile.id} reads its credential from {source}.{advice}"

    def close(self) -> None:
        if self._renewal:
            self._renewal.cancel()

    async def _get_or_renew_token(self) -> str | None:
        """Returns None if a client certificate is the only credential."""
        if not self._configured_token_rejected and (
            configured := read_header_secret(self._environment, self._account.access_token_env)
        ):
            return configured
        if not self._has_credential_for_new_token():
            if missing := self.missing_credential_message():
                raise GatewayError(ErrorCode.CREDENTIAL_UNAVAILABLE, missing)
            return None
        if not (self._renewal or (self._failure and time.monotonic() < self._failure[1])):
            self._renewal = asyncio.create_task(self._renew_token())
        # The renewal starts early, so the old token is still valid. It may last through an outage.
        if self._token and time.time() < self._expires_at - _EXPIRY_MARGIN:
            return self._token
        # Shielded, because one client that disconnects must not cancel the renewal for the others.
        if self._renewal:
            await asyncio.shield(self._renewal)
        if self._failure:
            # A new error with no recovery: `_renew_token` has retried for all, so the whole queue fails at once.
            error, pause_ends = self._failure
            error = error.with_message(error.message)
            if error.recovery:
                error.recovery, error.retry_after = None, pause_ends - time.monotonic()
            raise error
        return self._token

    def _has_credential_for_new_token(self) -> bool:
        text, account = self._environment.text, self._account
        return bool(text(self._profile.credential_env) or (text(account.user_env) and text(account.password_env)))

    async def _renew_token(self) -> None:
        try:
            self._save_token(await with_retries(self._request_token, self._profile.retries, Attempts()))
        except GatewayError as error:
            self._failure = error, time.monotonic() + max(_PAUSE_AFTER_FAILURE, error.retry_after or 0)
        finally:
            self._renewal = None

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
        seconds = min(_TIMEOUT, self._profile.timeout)
        try:
            async with asyncio.timeout(seconds):
                response = await transport.send("POST", url, headers, form, timeout=seconds + 1)
                if response.status_code != 200:
                    raise build_error_from_patterns(
                        TOKEN_SERVICE, await read_error_response(response), OAUTH_ERROR_PATTERNS
                    )
                return msgspec.json.decode(await read_body(response, _MAX_REPLY), type=_TokenReply)
        except TimeoutError:
            message = f"{TOKEN_SERVICE} did not answer within {seconds:g} s. Check the network and any proxy."
            raise GatewayError(ErrorCode.PROVIDER_TIMEOUT, message) from None
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise _no_token_error() from None
        except GatewayError as error:
            if error.code is ErrorCode.PROVIDER_PROTOCOL_ERROR:
                raise _no_token_error() from None
            raise

    def _save_token(self, reply: _TokenReply) -> None:
        token, expiry = (
            reply.access_token or reply.tok,
            _parse_number_or_zero(reply.expires_at) or _parse_number_or_zero(reply.exp),
        )
        if not (token and token.isascii() and token.isprintable()):
            raise _no_token_error()
        register_token(token)
        now = time.time()
        lifetime = (expiry if expiry < 1e11 else expiry / 1000) - now
        lifetime = lifetime if lifetime > 0 else _FALLBACK_LIFETIME
        renew_before = self._account.renew_before
        self._token, self._failure = token, None
        self._expires_at = now + lifetime
        self._renew_at = self._expires_at - (renew_before if lifetime > renew_before else lifetime / 2)


def _no_token_error() -> GatewayError:
    message = (
        f"{TOKEN_SERVICE} answered without a token. Check GIGACHAT_AUTH_URL (in a profile: auth_url), "
        "and whether a proxy or a firewall answers in its place."
    )
    return GatewayError(ErrorCode.PROVIDER_PROTOCOL_ERROR, message)


def _parse_number_or_zero(value: Any) -> float:
    """0 if the value is not a number."""
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(number := float(value)):
            return number
    return 0

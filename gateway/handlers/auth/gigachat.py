"""GigaChat's access token: one call for it however many requests wait, and a new one before it ends."""

import asyncio
import base64
import time
from uuid import uuid4

import msgspec

from gateway.core.environment import Environment
from gateway.core.errors import ErrorCode, GatewayError, protocol_error
from gateway.core.profile import Profile
from gateway.handlers.base import header_secret, read_error_response
from gateway.providers.errors import match_error
from gateway.providers.gigachat.errors import DISPLAY_NAME, OAUTH_ERROR_PATTERNS
from gateway.providers.reader import parse_reply
from gateway.transport.http import HttpTransport, read_body

_TIMEOUT = 30.0
_PAUSE = 2.0  # After a failure. GigaChat allows ten token requests a second, and a queue of them would pass that.
_MARGIN = 10.0  # A token this near its end may not last the way there.
_LEAST_LIFE = 60.0  # A token that seems dead on arrival says more about this machine's clock.


class _Grant(msgspec.Struct):
    """Hosts differ in the names, and in whether the end is in seconds or milliseconds."""

    access_token: str | None = None
    expires_at: float = 0
    tok: str | None = None
    exp: float = 0


class GigaChatAuth:
    def __init__(self, profile: Profile, environment: Environment, *, api: HttpTransport, oauth: HttpTransport) -> None:
        self._profile = profile
        self._account = profile.gigachat
        self._environment = environment
        self._api = api
        self._oauth = oauth
        self._token: str | None = None
        self._renew_at = self._ends_at = 0.0
        self._given_is_spent = False
        self._renewal: asyncio.Task[GatewayError | None] | None = None
        self._failure: tuple[GatewayError, float] | None = None

    def missing(self) -> str | None:
        if self._renewable() or self._environment.text(self._account.access_token_env) or self._profile.tls.cert_file:
            return None
        name = self._profile.credential_env or "the profile's credential_env"
        return f"There is no GigaChat credential. Set {name} to your authorization key, and restart the gateway."

    async def get(self) -> str | None:
        """None where a client certificate is the whole credential."""
        if self._token and time.time() < self._renew_at:
            return self._token
        if not self._given_is_spent and (given := header_secret(self._environment, self._account.access_token_env)):
            return given
        if not self._renewable():
            if missing := self.missing():
                raise GatewayError(ErrorCode.CREDENTIAL_UNAVAILABLE, missing)
            return None
        if not (self._renewal or (self._failure and time.monotonic() < self._failure[1])):
            self._renewal = asyncio.create_task(self._renew())
        # A renewal is early, so the old token serves meanwhile, and may well outlast an outage.
        if self._token and time.time() < self._ends_at - _MARGIN:
            return self._token
        # Shielded, since one client that leaves must not fail the others that wait.
        if failure := await asyncio.shield(self._renewal) if self._renewal else self._failure and self._failure[0]:
            raise failure.with_traceback(None)
        return self._token

    def discard(self, token: str | None) -> bool:
        """GigaChat refused `token`. Says whether another can be had."""
        if not self._renewable():
            return False
        self._given_is_spent = True
        if token == self._token:
            self._token = None
        return True

    def close(self) -> None:
        if self._renewal:
            self._renewal.cancel()

    def _renewable(self) -> bool:
        text, account = self._environment.text, self._account
        return bool(text(self._profile.credential_env) or (text(account.user_env) and text(account.password_env)))

    async def _renew(self) -> GatewayError | None:
        try:
            self._keep(await self._ask())
        except GatewayError as error:
            # What waiting may cure is paced by the retry policy.
            self._failure = None if error.recovery and not self._token else (error, time.monotonic() + _PAUSE)
            return error
        finally:
            self._renewal = None
        return None

    async def _ask(self) -> _Grant:
        account, text = self._account, self._environment.text
        if key := header_secret(self._environment, self._profile.credential_env):
            upstream, url, form = self._oauth, account.auth_url, f"scope={account.scope}".encode()
        else:
            key = base64.b64encode(f"{text(account.user_env)}:{text(account.password_env)}".encode()).decode()
            upstream, url, form = self._api, f"{self._profile.base_url}/token", None
        headers = {
            "authorization": f"Basic {key}",
            "rquid": str(uuid4()),
            "accept": "application/json",
            "content-type": "application/x-www-form-urlencoded",
        }
        response = await upstream.send("POST", url, headers, form, timeout=min(_TIMEOUT, self._profile.timeout))
        if response.status_code != 200:
            raise match_error(
                f"{DISPLAY_NAME}'s token service", await read_error_response(response), OAUTH_ERROR_PATTERNS
            )
        return parse_reply(await read_body(response), _Grant)

    def _keep(self, grant: _Grant) -> None:
        token, end = grant.access_token or grant.tok, grant.expires_at or grant.exp
        if not (token and token.isascii() and token.isprintable()):
            raise protocol_error("the token service gave no token")
        now = time.time()
        life = (end if end < 1e11 else end / 1000) - now
        life = life if life > 0 else _LEAST_LIFE
        self._token, self._failure = token, None
        self._ends_at = now + life
        self._renew_at = self._ends_at - (self._account.renew_before if life > self._account.renew_before else life / 2)

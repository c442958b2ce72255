"""Access tokens: how they are issued, and when they are honoured."""

import base64
import time
import uuid
from collections import deque

from ..exchange import require
from ..wire import decode_base64, new_id

CONCURRENCY = {"GIGACHAT_API_PERS": 1, "GIGACHAT_API_B2B": 10, "GIGACHAT_API_CORP": 10}

KEY = base64.b64encode(b"simulated-client:simulated-secret").decode()
USER, PASSWORD = "simulated-user", "simulated-password"


class Tokens:
    def __init__(self, scope, lifetime):
        self.scope, self.lifetime = scope, lifetime
        self._expiry = {}
        self._recent = deque(maxlen=10)

    def issue(self):
        token = new_id("eyJ", 48)
        self._expiry[token] = time.time() + self.lifetime
        return token

    def expire(self):
        self._expiry = dict.fromkeys(self._expiry, 0)

    def check(self, headers):
        scheme, _, token = headers.get("Authorization", "").partition(" ")
        require(scheme == "Bearer" and token in self._expiry, "Unauthorized", 401)
        require(time.time() < self._expiry[token], "Token has expired", 401)

    def for_key(self, headers, form):
        self._throttle()
        require(_is_uuid4(headers.get("RqUID", "")), "RqUID must be a uuid4", code=2)
        credentials = _basic(headers)
        require(credentials, "Can't decode 'Authorization' header", 401, code=4)
        require(credentials == base64.b64decode(KEY), "credentials doesn't match db data", 401, code=6)
        scope = form.get("scope")
        require(scope, "scope is empty", code=5)
        require(scope in CONCURRENCY, "scope data format invalid", code=1)
        require(scope == self.scope, "scope from db not fully includes consumed scope", code=7)
        token = self.issue()
        return {"access_token": token, "expires_at": int(self._expiry[token] * 1000)}

    def for_password(self, headers):
        self._throttle()
        require(_basic(headers) == f"{USER}:{PASSWORD}".encode(), "Unauthorized", 401)
        token = self.issue()
        return {"tok": token, "exp": int(self._expiry[token])}

    def _throttle(self):
        now = time.monotonic()
        require(len(self._recent) < 10 or now - self._recent[0] >= 1, "Too many requests", 429)
        self._recent.append(now)


def _basic(headers):
    scheme, _, value = headers.get("Authorization", "").partition(" ")
    return decode_base64(value) if scheme == "Basic" else None


def _is_uuid4(text):
    try:
        parsed = uuid.UUID(text)
    except ValueError:
        return False
    return parsed.version == 4 and str(parsed) == text.lower()

"""The proxy that `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` choose for a URL, and the errors that it causes."""

import socket
import ssl
import time
import urllib.request
from base64 import b64encode
from contextlib import suppress
from ipaddress import ip_network

import httpx

from gateway.core.errors import ConfigError, ErrorCode, GatewayError, Recovery
from gateway.transport.guard import is_loopback, parse_ip_address

_PAUSE_AFTER_FAILED_LOGIN = 60.0  # Clients repeat a failed request, and many failed logins can lock an account.
_ENCODE_PASSWORD = "Percent-encode special characters in the password: # as %23, / as %2F, ? as %3F."


class Proxy:
    def __init__(self, settings: httpx.Proxy, variable: str) -> None:
        self.settings = settings
        login = b64encode(b":".join(settings.raw_auth)).decode() if settings.raw_auth else None
        self.login_header = f"Proxy-Authorization: Basic {login}\r\n" if login else ""
        self._variable = variable
        self._name = f"The proxy at {settings.url.netloc.decode()}"
        self._next_login = 0.0
        self._scheme_advice = ""
        if settings.url.scheme == "https":
            self._scheme_advice = f" Most proxies do not use TLS themselves: start {variable} with http://."
        self.advice = (
            f"The connection goes through the proxy at {settings.url.netloc.decode()}. "
            f"Check the URL, the network and {variable}.{self._scheme_advice}"
        )

    def raise_if_login_recently_rejected(self) -> None:
        """Raises if the proxy has just rejected the password."""
        if time.monotonic() < self._next_login:
            raise self._login_error()

    def refusal_error(self, status: int) -> GatewayError:
        if status == 407:
            if self.settings.auth:
                self._next_login = time.monotonic() + _PAUSE_AFTER_FAILED_LOGIN
            return self._login_error()
        if status >= 500 or status in (408, 429):
            message = f"{self._name} could not connect to the provider (HTTP {status}). Check the provider's URL."
            return GatewayError(ErrorCode.PROVIDER_FAILURE, message, recovery=Recovery.WAIT)
        return _non_retryable_error(
            f"{self._name} does not allow a connection to the provider (HTTP {status}). "
            "Ask its administrator to allow the host, or add the host to NO_PROXY."
        )

    def connection_error(self, error: OSError) -> GatewayError:
        if isinstance(error, ssl.SSLError):
            return _non_retryable_error(f"{self._name} failed the TLS handshake.{self._scheme_advice}")
        why = "its name does not resolve" if isinstance(error, socket.gaierror) else "no connection"
        message = f"{self._name} cannot be reached: {why}. Check {self._variable} and the network.{self._scheme_advice}"
        return GatewayError(ErrorCode.PROVIDER_FAILURE, message, recovery=Recovery.WAIT)

    def _login_error(self) -> GatewayError:
        problem = "rejected the user name or password" if self.settings.auth else "requires a user name and password"
        return _non_retryable_error(
            f"{self._name} {problem} (HTTP 407). Set {self._variable} to http://user:password@host:port, "
            f"and restart the gateway. {_ENCODE_PASSWORD}"
        )


def proxy_for(url: httpx.URL) -> Proxy | None:
    proxies, variable = urllib.request.getproxies(), f"{url.scheme.upper()}_PROXY"
    value = proxies.get(url.scheme, "").strip()
    if not value or is_loopback(url.host) or _matches_no_proxy(url, proxies.get("no", "")):
        return None
    scheme, _, rest = (value if "://" in value else f"http://{value}").partition("://")
    if scheme.lower() not in ("http", "https"):
        raise ConfigError(f"{variable} must be an http or https URL. SOCKS is not supported.")
    # These characters would end the URL's authority, and the user name would be taken for the host.
    if not set("#/?").isdisjoint(rest.rpartition("@")[0]):
        raise ConfigError(f"{variable} is not a valid proxy URL. {_ENCODE_PASSWORD}")
    with suppress(ValueError, httpx.InvalidURL):
        if (settings := httpx.Proxy(f"{scheme}://{rest}")).url.host:
            return Proxy(settings, variable)
    raise ConfigError(f"{variable} is not a valid proxy URL. Write it as http://user:password@host:port.")


def _matches_no_proxy(url: httpx.URL, no_proxy: str) -> bool:
    """Python knows names and domain suffixes. This adds what curl and Go also take: ranges, ports and `*.`."""
    entries = no_proxy.replace(",", " ").split()
    if address := parse_ip_address(url.host):
        for entry in entries:
            with suppress(ValueError):
                if address in ip_network(entry.strip("[]"), strict=False):
                    return True
    host_and_port = f"{url.host}:{url.port or (443 if url.scheme == 'https' else 80)}"
    return (
        "*" in entries
        or any(f".{host_and_port}".endswith(f".{entry.lower().lstrip('*.')}") for entry in entries)
        or any(f".{url.host}".endswith(f".{entry.lower().lstrip('*.')}") for entry in entries)
        or bool(urllib.request.proxy_bypass(url.host))
    )


def _non_retryable_error(message: str) -> GatewayError:
    return GatewayError(ErrorCode.PROVIDER_FAILURE, message, status=424)

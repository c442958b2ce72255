"""One profile's TLS settings. A custom CA is trusted for that profile's connections alone."""

import functools
import ssl
from collections.abc import Callable
from pathlib import Path

import httpx

from gateway.core.errors import ConfigError
from gateway.core.profile import Tls

# GigaChat's certificates chain to this root, which neither Python nor most systems ship.
GIGACHAT_ROOT = Path(__file__).with_name("russian_trusted_root_ca.pem")
GIGACHAT_HOSTS = frozenset({"api.giga.chat", "gigachat.devices.sberbank.ru", "ngw.devices.sberbank.ru"})


class _TlsContextByHost(ssl.SSLContext):
    """Adds the bundled root for a connection to a GigaChat host. Any other host, or a proxy, gets the usual roots."""

    create_context: Callable[[], ssl.SSLContext]
    for_others: ssl.SSLContext

    @functools.cached_property
    def for_gigachat(self) -> ssl.SSLContext:
        """Created on first use, because loading the usual roots a second time would slow every start."""
        context = self.create_context()
        context.load_verify_locations(GIGACHAT_ROOT)
        return context

    def wrap_bio(
        self,
        incoming: ssl.MemoryBIO,
        outgoing: ssl.MemoryBIO,
        server_side: bool = False,
        server_hostname: str | bytes | None = None,
        session: ssl.SSLSession | None = None,
    ) -> ssl.SSLObject:
        context = self.for_gigachat if server_hostname in GIGACHAT_HOSTS else self.for_others
        return context.wrap_bio(incoming, outgoing, server_side, server_hostname, session)


def create_tls_context(tls: Tls, key_password: str | None) -> ssl.SSLContext:
    usual = _new_context(tls, key_password) if not tls.verify or tls.ca_file or tls.cert_file else default_context()
    if not uses_bundled_root(tls):
        return usual
    context = _TlsContextByHost(ssl.PROTOCOL_TLS_CLIENT)
    context.for_others = usual
    context.create_context = functools.partial(_new_context, tls, key_password)
    return context


def uses_bundled_root(tls: Tls) -> bool:
    return tls.bundled_root and tls.verify and not tls.ca_file


@functools.cache
def default_context() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def _new_context(tls: Tls, key_password: str | None) -> ssl.SSLContext:
    try:
        has_custom_ca = tls.verify and tls.ca_file
        context = (
            ssl.create_default_context(cafile=tls.ca_file) if has_custom_ca else httpx.create_ssl_context(tls.verify)
        )
    except OSError as error:
        problem = _describe_error(error, "holds no PEM certificate")
        raise ConfigError(f"The CA file {tls.ca_file} {problem}. Give the path of a readable PEM file.") from None
    if tls.cert_file:
        try:
            # With no password at all, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(tls.cert_file, tls.key_file, key_password or "")
        except OSError as error:
            problem = _describe_error(error, "is not PEM, or the key or its password is wrong")
            raise ConfigError(
                f"The client certificate {tls.cert_file} or its key {problem}. "
                "Give the paths of a readable PEM certificate and of its key, and the password if the key has one."
            ) from None
    return context


def _describe_error(error: OSError, if_ssl_error: str) -> str:
    return if_ssl_error if isinstance(error, ssl.SSLError) else f"cannot be read: {error.strerror}"

"""One profile's TLS settings. A custom CA is trusted for that profile's connections alone."""

import functools
import ssl

import httpx

from gateway.core.errors import ConfigError
from gateway.core.profile import Tls


def tls_context(tls: Tls, key_password: str | None) -> ssl.SSLContext:
    if tls.verify and not (tls.ca_file or tls.cert_file):
        return default_context()
    try:
        has_custom_ca = tls.verify and tls.ca_file
        context = (
            ssl.create_default_context(cafile=tls.ca_file) if has_custom_ca else httpx.create_ssl_context(tls.verify)
        )
    except OSError as error:
        raise ConfigError(f"The CA file {tls.ca_file} {_describe_error(error, 'holds no PEM certificate')}.") from None
    if tls.cert_file:
        try:
            # With no password at all, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(tls.cert_file, tls.key_file, key_password or "")
        except OSError as error:
            problem = _describe_error(error, "is not PEM, or the key or its password is wrong")
            raise ConfigError(f"The client certificate {tls.cert_file} or its key {problem}.") from None
    return context


@functools.cache
def default_context() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def _describe_error(error: OSError, if_ssl_error: str) -> str:
    return if_ssl_error if isinstance(error, ssl.SSLError) else f"cannot be read: {error.strerror}"

"""The listening socket, and its certificate."""

import os
import socket
import ssl

from gateway.access.commands import has_keys
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.core.settings import Certificate, Settings
from gateway.transport.guard import is_loopback

BACKLOG = 2048


def listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=BACKLOG)
    except (OSError, OverflowError) as error:
        errno = getattr(error, "errno", None) or 0
        reason = os.strerror(errno) if errno > 0 else "No such address"
        raise ConfigError(
            f"Cannot listen on {settings.host}:{settings.port}. {reason}. Check --host and --port."
        ) from None


def tls_context(certificate: Certificate, in_use: ssl.SSLContext | None = None) -> ssl.SSLContext:
    """Load the certificate into a new context. If that works, load it into the context `in_use` too."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        for target in filter(None, (context, in_use)):
            # If the password were None, OpenSSL would ask for one on the terminal.
            target.load_cert_chain(certificate.file, certificate.key_file, certificate.password or "")
    except ssl.SSLError:
        raise ConfigError(
            f"The certificate {certificate.file} or its key is not in PEM format, or they do not match. "
            "Check GATEWAY_TLS_CERT_FILE, GATEWAY_TLS_KEY_FILE and GATEWAY_TLS_KEY_PASSWORD."
        ) from None
    except OSError as error:
        raise ConfigError(
            f"The certificate {certificate.file} or its key cannot be read: {error.strerror}. "
            "Check the paths in GATEWAY_TLS_CERT_FILE and GATEWAY_TLS_KEY_FILE, and the permissions of the files."
        ) from None
    return context


def require_key_if_public(settings: Settings, environment: Environment | None = None) -> None:
    if not (
        is_loopback(settings.host)
        or settings.api_key
        or settings.allow_no_key
        or (environment and has_keys(environment))
    ):
        raise ConfigError(
            f"Serving on {settings.host} with no key would let anyone who can reach it spend your tokens. "
            "Set GATEWAY_API_KEY, run `gateway keys create` or, if that is what you want, "
            "set GATEWAY_ALLOW_NO_KEY=true."
        )

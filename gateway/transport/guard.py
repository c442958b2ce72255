"""The destination guard: which addresses a connection may be opened to. `Connector` applies it."""

import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from gateway.core.errors import ErrorCode, GatewayError
from gateway.core.profile import NetworkPolicy

Address = IPv4Address | IPv6Address

# Cloud metadata services that sit outside the link-local ranges.
_METADATA = frozenset(
    map(ip_address, ("100.100.100.200", "168.63.129.16", "192.0.0.192", "fd00:ec2::254", "fd20:ce::254"))
)
_NAT64 = ip_network("64:ff9b::/96")


def is_address_permitted(network: NetworkPolicy, address: Address) -> bool:
    address = _unwrap_embedded_ipv4(address)
    if address.is_link_local or address.is_multicast or address in _METADATA:
        return False
    match network:
        case NetworkPolicy.TRUSTED:
            return True
        case NetworkPolicy.PRIVATE:
            return not (address.is_loopback or address.is_unspecified)
        case NetworkPolicy.LOOPBACK:
            return address.is_loopback
        case NetworkPolicy.PUBLIC:
            return address.is_global


def parse_ip_address(host: str) -> Address | None:
    """The host as an IP address, if it is one. Such a host skips the resolver, so it needs its own check."""
    try:
        return ip_address(host)
    except ValueError:
        try:
            return IPv4Address(socket.inet_aton(host))  # The C library also takes 127.1 and 0x7f000001.
        except (OSError, ValueError):
            return None


def is_loopback(host: str) -> bool:
    address = parse_ip_address(host)
    return host.lower() == "localhost" or (address is not None and _unwrap_embedded_ipv4(address).is_loopback)


def is_url_without_secrets(url: str) -> bool:
    """An http or https URL with a host, and with no user, query or fragment, any of which might hold a secret."""
    try:
        parts = urlsplit(url)
        plain = parts.hostname and parts.port != 0 and not ("@" in parts.netloc or parts.query or parts.fragment)
        (parts.hostname or "").encode("idna")
    except ValueError:
        return False
    return bool(plain) and parts.scheme in ("http", "https") and url.isprintable() and " " not in url


def check_address(network: NetworkPolicy, address: Address) -> None:
    if not is_address_permitted(network, address):
        raise GatewayError(
            ErrorCode.DESTINATION_MISMATCH,
            f"The provider's host leads to an address outside the profile's network policy ({network}), so nothing "
            "was sent. Correct its URL, or set allow_loopback or network_policy_ref: private-network.",
        )


def check_resolved_addresses(network: NetworkPolicy, addresses: list[str]) -> None:
    """A name is refused if any of its addresses is."""
    for address in addresses:
        check_address(network, ip_address(address))


def _unwrap_embedded_ipv4(address: Address) -> Address:
    """The IPv4 address that is embedded in an IPv6 address, or else the address itself."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address

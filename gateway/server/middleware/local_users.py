"""Which user of this machine made a loopback connection. Linux tells it through sock_diag(7)."""

import os
import socket
import struct
import sys

from gateway.core.lru import LRUCache

Address = tuple[str, int]

_ROOT = 0
_REMEMBERED_CONNECTIONS = 16_384

_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_NLM_F_REQUEST = 1
_ALL_BITS = 0xFFFFFFFF  # As a set of states it means any state, and as a cookie it means no cookie.
_LOOPBACK_INTERFACE = 1
_TCP_LISTEN = 10

_HEADER = struct.Struct("=IHH8x")  # nlmsghdr: length, type, flags.
_QUERY = struct.Struct("=BB2xI36sIII")  # inet_diag_req_v2: family, protocol, states, both ends, interface, cookie.
_ENDS = struct.Struct("!HH16s16s")  # The socket's own port, its peer's port, and their addresses.
_ANSWER = struct.Struct("=xB62xII")  # inet_diag_msg: state, uid, inode.


class LocalUsers:
    """Tells whether a connection was made by the gateway's own user or by root. It asks once for each connection."""

    def __init__(self) -> None:
        self._trusted = {_ROOT}
        if sys.platform == "linux":
            self._trusted.add(os.geteuid())
        self._known: LRUCache[Address, tuple[Address, bool]] = LRUCache(_REMEMBERED_CONNECTIONS)

    def is_trusted(self, client: Address, server: Address) -> bool:
        """Raises `OSError` if the kernel cannot be asked."""
        known = self._known.get(client)
        # uvicorn gives all requests of a connection the same tuple. One that is only equal belongs to a later
        # connection from the same port, which another user may have made.
        if known is None or known[0] is not client:
            known = client, find_socket_owner_uid(client, server) in self._trusted
            self._known.put(client, known)
        return known[1]


def find_socket_owner_uid(client: Address, server: Address) -> int | None:
    """The uid of the client's socket, or None if no process here holds it. The kernel finds it in a hash table."""
    if sys.platform != "linux":
        raise OSError("Only Linux tells the owner of a socket.")
    family = socket.AF_INET6 if ":" in client[0] else socket.AF_INET
    ends = _ENDS.pack(client[1], server[1], socket.inet_pton(family, client[0]), socket.inet_pton(family, server[0]))
    query = _QUERY.pack(family, socket.IPPROTO_TCP, _ALL_BITS, ends, _LOOPBACK_INTERFACE, _ALL_BITS, _ALL_BITS)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(_HEADER.pack(_HEADER.size + len(query), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST) + query)
        reply = kernel.recv(4096, socket.MSG_DONTWAIT)  # The kernel has answered by the time that `send` returns.
    if _HEADER.unpack_from(reply)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    state, uid, inode = _ANSWER.unpack_from(reply, _HEADER.size)
    # A socket that its process has closed has no inode, and may be reported as root's.
    # If the connection is gone altogether, the kernel answers with a socket that listens on that port, if any.
    return int(uid) if inode and state != _TCP_LISTEN else None

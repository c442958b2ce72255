"""A TCP relay between a client and the gateway, which records each HTTP request and can cut every connection."""

import socket
import socketserver
import threading
from contextlib import suppress


class Relay(socketserver.ThreadingTCPServer):
    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self._target = self.server_address[1], ("127.0.0.1", target_port)
        self.request_lines, self._sockets = [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.cut()
        self.server_close()

    def cut(self):
        _shut_down(*self._sockets)

    def finish_request(self, client, _):
        with socket.create_connection(self._target) as gateway:
            self._sockets += (client, gateway)
            back = threading.Thread(target=_copy, args=(gateway, client))
            back.start()
            _copy(client, gateway, self._record)
            back.join()

    def _record(self, data):
        if data.startswith((b"GET /", b"POST /")):
            self.request_lines.append(data.partition(b" HTTP/")[0].partition(b"?")[0].decode())


def _copy(source, sink, watch=len):
    with suppress(OSError):
        while data := source.recv(65536):
            watch(data)
            sink.sendall(data)
    _shut_down(source, sink)


def _shut_down(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)

"""A loopback server whose replies are bytes that a test chooses."""

import http.client
import json
import socketserver
import threading
from contextlib import suppress

_CHUNK = {"choices": [{"delta": {"content": "Hello"}, "finish_reason": "stop"}]}


def http_reply(body=b"", status=200, **headers):
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status} Status\r\n{lines}content-length: {len(body)}\r\n\r\n".encode() + body


CHAT_REPLY = http_reply(b"data: %s\n\ndata: [DONE]\n\n" % json.dumps(_CHUNK).encode(), content_type="text/event-stream")


class RawServer(socketserver.ThreadingTCPServer):
    """`answer` gets the number of earlier requests on the connection. It returns bytes, several pieces of bytes, or
    None to close the connection. `requests` has each request's first line."""

    daemon_threads = True

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.requests, self.connections = answer, [], 0
        self.address = f"127.0.0.1:{self.server_address[1]}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.connections += 1
        earlier = 0
        with suppress(OSError):
            while self.rfile.peek(1)[:1].isalpha():  # A TLS handshake closes the connection.
                line = self.rfile.readline()
                self.rfile.read(int(http.client.parse_headers(self.rfile).get("content-length", 0)))
                self.server.requests.append(line.decode().strip())
                if (reply := self.server.answer(earlier)) is None:
                    return
                for piece in [reply] if isinstance(reply, bytes) else reply:
                    self.wfile.write(piece)
                earlier += 1

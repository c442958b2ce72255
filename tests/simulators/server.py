"""An aiohttp application on a loopback socket, in a thread of its own."""

import asyncio
import socket
import threading
from concurrent.futures import Future

from aiohttp import web


class Server:
    def __init__(self, app, port, tls):
        listener = socket.create_server(("127.0.0.1", port))
        self.port = listener.getsockname()[1]
        started = Future()
        self._thread = threading.Thread(
            target=asyncio.run, args=[self._serve(app, listener, tls, started)], daemon=True
        )
        self._thread.start()
        self._loop, self._stopping = started.result(timeout=30)

    def stop(self):
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stopping.set)
            self._thread.join()

    async def _serve(self, app, listener, tls, started):
        loop, stopping = asyncio.get_running_loop(), asyncio.Event()
        # Cancellation is how a handler learns of a hang-up while it has nothing to write.
        runner = web.AppRunner(app, handler_cancellation=True, access_log=None)
        await runner.setup()
        server = await loop.create_server(runner.server, sock=listener, ssl=tls, backlog=1024)
        started.set_result((loop, stopping))
        await stopping.wait()
        # A graceful shutdown would wait for stalled streams.
        server.close()
        await settle()
        for connection in runner.server.connections:
            if connection.transport:
                connection.transport.abort()
        await settle()


async def settle():
    """Lets what has already reached the sockets reach the handlers, which takes the loop a few turns."""
    for _ in range(6):
        await asyncio.sleep(0)

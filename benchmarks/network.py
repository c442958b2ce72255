"""A relay that delays every byte, so that a provider on loopback seems to be far away."""

import asyncio

ROUND_TRIP = 0.05


async def relay(port: int, client_reader: asyncio.StreamReader, client_writer: asyncio.StreamWriter) -> None:
    await asyncio.sleep(ROUND_TRIP)  # TCP's own handshake, which the kernel has answered at once.
    server_reader, server_writer = await asyncio.open_connection("127.0.0.1", port)
    await asyncio.gather(_forward(client_reader, server_writer), _forward(server_reader, client_writer))


async def _forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    loop = asyncio.get_running_loop()

    def deliver(data: bytes) -> None:
        if not writer.is_closing():
            writer.write(data)

    try:
        while data := await reader.read(2**20):
            loop.call_later(ROUND_TRIP / 2, deliver, data)
    except ConnectionError:
        pass
    loop.call_later(ROUND_TRIP / 2, writer.close)

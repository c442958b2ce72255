"""A web site on loopback, with pages that behave and pages that do not, and a resolver that is told what to say."""

import asyncio
import gzip

from aiohttp import web

from tests.harness.samples import picture, png
from tests.simulators.server import Server


class Web:
    def __enter__(self):
        self.paths, self.headers = [], []
        app = web.Application()
        app.router.add_get("/{name}", self._serve)
        self._server = Server(app, 0, None)
        self.url = f"http://127.0.0.1:{self._server.port}"
        return self

    def __exit__(self, *_):
        self._server.stop()

    async def _serve(self, request):
        self.paths.append(request.path)
        self.headers.append(request.headers)
        match request.match_info["name"]:
            case "a.png":
                return web.Response(body=png(), content_type="image/png")
            case "untyped.webp":
                return web.Response(body=picture("WEBP"), content_type="application/octet-stream")
            case "compressed":
                body = gzip.compress(bytes(int(request.query.get("zeros", 0))) or png(), 1)
                return web.Response(
                    body=body, content_type="image/png", headers={"content-encoding": request.query["as"]}
                )
            case "page":
                return web.Response(text="<p>planted</p>", content_type="text/html")
            case "moved":
                raise web.HTTPFound(request.query.get("to", "/moved"))
            case "zeros":
                await asyncio.sleep(float(request.query.get("seconds", 0)))
                return web.Response(body=bytes(int(request.query["bytes"])), content_type="image/png")
            case "endless" | "slow" as name:
                response = web.StreamResponse(headers={"content-type": "image/png"})
                await response.prepare(request)
                for _ in range(1000):
                    await response.write(bytes(2**20 if name == "endless" else 1))
                    await asyncio.sleep(0 if name == "endless" else 0.05)
                return response
        raise web.HTTPNotFound


def fake_resolver(*addresses):
    """Answers every name with the same addresses, and opens no socket."""

    async def resolve(host):
        return list(addresses)

    return resolve

"""The limits on attachments: those inside a request, and those fetched from a URL."""

import asyncio
import json
from urllib.parse import quote

from msgspec.structs import replace

from gateway.core.profile import Feature, NetworkPolicy, Support
from gateway.pipeline.attachments import MAX_FILE, MAX_TOTAL, resolve_attachments
from gateway.pipeline.images import MAX_PIXELS, convert
from gateway.providers import provider_for
from gateway.transport.fetch import MAX_REDIRECTS, Fetcher
from stress.limits.expect import refused
from stress.offline import MAIN_ROUTES, OfflineRequest
from tests.harness import samples as s
from tests.harness.web import Web


def _send(route, *parts, later=()):
    # The limits are the provider's, and the route's own model may not take every kind of file.
    selection = replace(route.selection, capabilities=dict.fromkeys(Feature, Support.SUPPORTED))
    return OfflineRequest(selection, "responses", json.dumps({"input": [s.user(*parts), *later]}).encode())


def _accepted(route):
    return provider_for(route.selection.profile.kind).media_rules(route.selection)


def _drops_old_attachments(route, *parts):
    request = _send(route, *parts, later=[s.said("assistant", "I see."), s.user("Go on.")])
    return "media.crowded_out" in {rule.id for rule in request.plan.rules}


def fetch(*urls):
    """Fetch the URLs as attachments of the newest message. Loopback is used in place of the public internet."""
    request = _send(MAIN_ROUTES[0], *({"type": "input_image", "image_url": url} for url in urls))
    return asyncio.run(
        resolve_attachments(request.request.turn, request.plan.pending_downloads, Fetcher(NetworkPolicy.LOOPBACK), None)
    )


def file_sizes(quick):
    for route in MAIN_ROUTES[1:2] if quick else MAIN_ROUTES:
        types = _accepted(route).types
        for mime in types.keys() & ({"image/png"} if quick else {"image/png", "audio/wav", "application/pdf"}):
            _send(route, s.image(bytes(types[mime]), mime))
            with refused("larger than"):
                _send(route, s.image(bytes(3 * types[mime]), mime))


def many_files(quick):
    for route in MAIN_ROUTES:
        accepted, dot = _accepted(route), s.image()
        assert not _drops_old_attachments(route, *[dot] * accepted.max_images)
        assert _drops_old_attachments(route, *[dot] * 20 * accepted.max_images)
        with refused("do not fit in one request"):
            _send(route, *[dot] * (accepted.max_images + 1))
        if not quick:
            tenth = s.image(bytes(accepted.max_total // 10))
            assert not _drops_old_attachments(route, *[tenth] * 10)
            quarter = s.image(bytes(accepted.max_total // 4), "application/pdf")
            assert _drops_old_attachments(route, *[quarter] * 8)


def pixels(quick):
    side = 100 if quick else int(MAX_PIXELS**0.5)
    convert(s.picture("GIF", (side, side)))
    with refused("million pixels"):
        convert(b"GIF89a\xff\xff\xff\xff" + s.picture("GIF")[10:])


def fetching(quick):
    with Web() as web:
        largest = f"{web.url}/zeros?bytes={MAX_FILE}"
        fetch(*[largest] * (MAX_TOTAL // MAX_FILE))
        for urls in ([f"{web.url}/zeros?bytes={MAX_FILE + 1}"], [f"{web.url}/endless"], [largest] * 20):
            with refused("larger than"):
                fetch(*urls)
        path = "/a.png"
        for _ in range(MAX_REDIRECTS):
            path = f"/moved?to={quote(path, safe='')}"
        fetch(web.url + path)
        with refused("redirects more than"):
            fetch(f"{web.url}/moved")


TRIALS = (file_sizes, many_files, pixels, fetching)

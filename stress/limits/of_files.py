"""The limits on attachments: those that come in a request, and those that it names."""

import asyncio
import json
from urllib.parse import quote

from msgspec.structs import replace

from gateway.core.profile import Feature, NetworkPolicy, Support
from gateway.pipeline.attachments import MAX_FILE, MAX_TOTAL, resolve_attachments
from gateway.pipeline.images import MAX_PIXELS, convert
from gateway.providers import provider_for
from gateway.transport.fetch import MAX_REDIRECTS, Fetcher
from stress.limits.refusing import refused
from stress.passage import MAIN_WAYS, Passage
from tests.harness import samples as s
from tests.harness.web import Web


def _shown(way, *parts):
    # The limits are the provider's, and the route's own model may not take every kind of file.
    selection = replace(way.selection, capabilities=dict.fromkeys(Feature, Support.SUPPORTED))
    return Passage(selection, "responses", json.dumps({"input": [s.user(*parts)]}).encode())


def _accepted(way):
    return provider_for(way.selection.profile.kind).media(way.selection)


def _crowded(passage):
    return "media.crowded_out" in {rule.id for rule in passage.plan.rules}


def fetch(*urls):
    """As a request's newest message would have them fetched, with loopback standing for the public internet."""
    passage = _shown(MAIN_WAYS[0], *({"type": "input_image", "image_url": url} for url in urls))
    return asyncio.run(
        resolve_attachments(passage.request.turn, passage.plan.pending_downloads, Fetcher(NetworkPolicy.LOOPBACK), None)
    )


def file_sizes(quick):
    for way in MAIN_WAYS[1:2] if quick else MAIN_WAYS:
        types = _accepted(way).types
        for mime in types.keys() & ({"image/png"} if quick else {"image/png", "audio/wav", "application/pdf"}):
            _shown(way, s.image(bytes(types[mime]), mime))
            with refused("larger than"):
                _shown(way, s.image(bytes(3 * types[mime]), mime))


def many_files(quick):
    for way in MAIN_WAYS:
        accepted, dot = _accepted(way), s.image()
        assert not _crowded(_shown(way, *[dot] * accepted.max_images))
        assert _crowded(_shown(way, *[dot] * 20 * accepted.max_images))
        if not quick:
            tenth = s.image(bytes(accepted.max_total // 10))
            assert not _crowded(_shown(way, *[tenth] * 10))
            quarter = s.image(bytes(accepted.max_total // 4), "application/pdf")
            assert _crowded(_shown(way, *[quarter] * 8))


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

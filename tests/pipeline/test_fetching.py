"""URLs that the gateway fetches, and pictures that it converts."""

import io
import os

import pytest
from PIL import Image

from gateway.core.profile import NetworkPolicy
from gateway.transport.fetch import Fetcher
from tests.harness.samples import image, picture, png, said, user
from tests.harness.web import Web, fake_resolver

pytestmark = pytest.mark.clause("X3")


@pytest.fixture
def web(lab):
    return lab.enter_context(Web())


@pytest.fixture
def site(lab):
    """Its fetcher treats loopback as public, and resolves every name to a private address."""
    sim, gateway = lab.site("gigachat-v1")
    gateway.pipeline.fetcher = Fetcher(NetworkPolicy.LOOPBACK, fake_resolver("10.0.0.1"), seconds=20)
    return sim, gateway


def at(url):
    return {"type": "input_image", "image_url": url}


def test_by_default_nothing_is_fetched_from_a_private_address(lab, web):
    sim, gateway = lab.site("gigachat-v1")
    for host in ("127.0.0.1", "localhost", "127.1", "[::ffff:127.0.0.1]"):
        assert "not public" in gateway.ask([user(at(web.url.replace("127.0.0.1", host) + "/a.png"))]).error["message"]
    assert web.paths == sim.traffic == []


def test_a_fetch_follows_a_redirect_converts_and_carries_no_credential(site, web):
    sim, gateway = site
    answer = gateway.ask(
        [user(at(f"{web.url}/moved?to=/a.png"), at(f"{web.url}/untyped.webp"))], headers={"cookie": "a"}
    )
    assert answer.rules == {"media.converted"}
    assert [media.mime for media in sim.requests[0].seen.media] == ["image/png", "image/png"]
    assert {name.lower() for headers in web.headers for name in headers} == {
        "host",
        "accept",
        "accept-encoding",
        "user-agent",
    }


@pytest.mark.parametrize(
    ("url", "why"),
    [
        ("http://private.invalid/a.png", "not public"),
        ("{web}/moved?to=http://private.invalid/a.png", "not public"),
        ("{web}/moved?to=file:///planted", "not an http"),
        ("{web}/moved", "redirects more than 3"),
        ("{web}/endless", "larger than the limit of 40 MB"),
        ("{web}/compressed?as=br", "Content-Encoding"),
        ("{web}/compressed?as=gzip&zeros=50000000", "larger than the limit of 40 MB"),
        ("{web}/page", "only these file types"),
        ("{web}/planted", "answered 404"),
        ("http://user:planted@private.invalid/", "without a password"),
        ("http://private.invalid:planted/", "not a valid URL"),
    ],
)
def test_a_bad_url_is_refused_when_new_and_noted_when_old(site, web, url, why):
    sim, gateway = site
    shown = user(at(url.format(web=web.url)))
    answer = gateway.ask([shown])
    assert (answer.http.status_code, answer.error["param"], sim.traffic) == (400, "input[0].content[0].image_url", [])
    assert why in answer.error["message"]
    assert "planted" not in answer.http.text
    assert "media.left_out" in gateway.ask([shown, said("assistant", "I see."), user("Never mind")]).rules


def test_a_slow_download_times_out(site, web):
    _, gateway = site
    gateway.pipeline.fetcher = Fetcher(NetworkPolicy.LOOPBACK, seconds=0.2)
    assert "longer than 0.2 s" in gateway.ask([user(at(f"{web.url}/slow"))]).error["message"]


@pytest.mark.clause("A3")
def test_a_refusal_comes_before_any_fetch_and_only_the_newest_are_fetched(site, web):
    sim, gateway = site
    history = [user(at(f"{web.url}/a.png")) for _ in range(25)]
    history.insert(-1, said("assistant", "I see."))
    assert (gateway.ask(history, tool_choice="required").http.status_code, web.paths) == (400, [])
    assert gateway.ask(history).status == "completed"
    assert (len(web.paths), sim.requests[0].seen.media[-1].data, sim.uploads) == (20, png(), 1)


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (picture("GIF")[:20], "damaged"),
        (b"RIFF....WEBP", "damaged"),
        (b"GIF89a\xff\xff\xff\xff" + picture("GIF")[10:], "25 million pixels"),
    ],
    ids=["cut", "false", "vast"],
)
def test_a_picture_that_cannot_be_converted_is_refused_when_new_and_noted_when_old(site, data, why):
    _, gateway = site
    shown = user(image(data, "image/gif"))
    assert why in gateway.ask([shown]).error["message"]
    assert "media.left_out" in gateway.ask([shown, said("assistant", "I see."), user("Never mind")]).rules


def test_a_conversion_keeps_the_pixels_and_a_photograph_stays_small(site):
    sim, gateway = site
    noise = io.BytesIO()
    Image.frombytes("RGB", (1200, 1200), os.urandom(3 * 1200**2)).save(noise, "WEBP", method=0)
    gateway.ask(
        [user(image(picture("GIF", colour="blue"), "image/gif"), image(noise.getvalue(), "image/webp"))], store=False
    )
    drawing, photograph = (Image.open(io.BytesIO(media.data)) for media in sim.requests[0].seen.media)
    assert (drawing.format, drawing.size, drawing.getpixel((0, 0))) == ("PNG", (4, 3), (0, 0, 255))
    assert (photograph.format, photograph.size) == ("JPEG", (1200, 1200))


def test_a_history_of_many_pictures_is_converted_once(site, monkeypatch):
    conversions = []
    monkeypatch.setattr(
        "gateway.pipeline.images.convert", lambda data: conversions.append(data) or ("image/png", png())
    )
    history = [user(image(picture("GIF", (7, height)), "image/gif")) for height in range(1, 20)]
    history += (said("assistant", "I see."), user("And?"))
    assert [site[1].ask(history).status for _ in range(2)] == ["completed"] * 2
    assert len(conversions) == 19


def test_a_compressed_file_is_decompressed(site, web):
    sim, gateway = site
    gateway.ask([user(at(f"{web.url}/compressed?as=GZIP"))])
    assert [media.data for media in sim.requests[0].seen.media] == [png()]

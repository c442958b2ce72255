"""Pictures, documents and audio, in each form in which a client can give them."""

import base64
import json

import pytest

from gateway.core.profile import NetworkPolicy
from gateway.transport.fetch import Fetcher
from tests.harness.samples import WEATHER, call, data_url, image, output, pdf, picture, png, read_shared, said, user
from tests.harness.web import Web
from tests.simulators import Fault, Reply

clause = pytest.mark.clause


def document(data=None, **fields):
    return {
        "type": "input_file",
        "filename": "a.pdf",
        "file_data": data_url(data or pdf(), "application/pdf"),
        **fields,
    }


@clause("A1", "G9")
def test_the_sdk_asks_about_a_pdf_and_two_images(sim, gateway):
    content = [document(), image(png()), image(picture("JPEG"), "image/jpg"), "Compare them."]
    assert gateway.sdk.responses.create(model="gw-model", input=[user(*content)]).output_text == "Hello"
    got = [(media.mime, media.data) for media in sim.requests[0].seen.media]
    assert got == [("application/pdf", pdf()), ("image/png", png()), ("image/jpeg", picture("JPEG"))]


def test_a_tool_may_return_documents(sim, gateway):
    history = [user("Hi"), call("a"), output("a", [document(pdf("one")), document(pdf("two"))])]
    assert gateway.ask(history, tools=[WEATHER], tool_choice="none").status == "completed"
    assert [media.data for media in sim.requests[0].seen.media] == [pdf("one"), pdf("two")]


def test_opencodes_pdf_reaches_the_model(sim, gateway):
    body = read_shared("requests/opencode/02-chat-claude-name-mcp-media.json")
    reply = gateway.http.post("/chat/completions", json={**body, "model": "gw-model"})
    assert reply.status_code == 200
    assert ("application/pdf" in [media.mime for media in sim.requests[0].seen.media]) == (
        '"type": "file"' in json.dumps(body)
    )


def test_common_base64_variants_are_accepted(sim, gateway):
    wrapped = base64.encodebytes(pdf()).decode().replace("\n", "\r\n").rstrip("=\r\n")
    gateway.ask([user(document(file_data=wrapped, filename="Отчёт.PDF"))])
    assert [(media.mime, media.data) for media in sim.requests[0].seen.media] == [("application/pdf", pdf())]


@pytest.mark.parametrize("kind", ["WEBP", "GIF", "BMP", "TIFF"])
def test_every_kind_of_picture_is_taken_or_converted(sim, gateway, kind):
    answer = gateway.ask([user(image(picture(kind), f"image/{kind.lower()}"))])
    (media,) = sim.requests[0].seen.media
    assert ("media.converted" in answer.rules) == (media.data != picture(kind)) == (media.mime == "image/png")


@clause("A10", "E1")
@pytest.mark.parametrize(
    ("part", "code", "words"),
    [
        (lambda: image(b"MZ", "application/x-msdownload"), "unsupported_semantic", "image/png"),
        (lambda: image(bytes(21 * 2**20)), "unsupported_semantic", " MB"),
        (lambda: {**image(), "image_url": "data:image/png;base64,a"}, "invalid_request", "base64"),
        (lambda: {**image(), "image_url": "data:image/png;base64,"}, "invalid_request", "empty"),
    ],
    ids=["type", "size", "base64", "empty"],
)
def test_an_unusable_file_is_refused_when_new_and_noted_when_old(sim, gateway, part, code, words):
    error = gateway.ask([user("See", part())], store=False).error
    assert (error["code"], error["param"]) == (code, "input[0].content[1].image_url")
    assert words in error["message"]
    assert (
        "media.left_out"
        in gateway.ask([user("See", part()), said("assistant", "I see."), user("Never mind")], store=False).rules
    )


@clause("X3")
def test_a_url_goes_to_the_provider_or_is_fetched(lab, sim, gateway):
    web = lab.enter_context(Web())
    gateway.pipeline.fetcher = Fetcher(NetworkPolicy.LOOPBACK)
    assert gateway.ask([user({"type": "input_image", "image_url": f"{web.url}/a.png?size=1"})]).status == "completed"
    (media,) = sim.requests[0].seen.media
    assert (media.url, web.paths) == (f"{web.url}/a.png?size=1", []) or (media.data, web.paths) == (png(), ["/a.png"])


def test_a_file_id_works_on_every_route(lab, route):
    (_, shelf), (sim, other) = lab.profile("gigachat-v1", alias="shelf"), lab.profile(route)
    gateway = lab.gateway(lab.variables(shelf, other), model="gw-model")
    file = gateway.sdk.files.create(file=("a.pdf", pdf()), purpose="user_data")
    assert gateway.ask([user({"type": "input_file", "file_id": file.id})]).status == "completed"
    assert [media.data for media in sim.requests[0].seen.media] == [pdf()]


@clause("A10", "R8")
def test_an_earlier_attachment_that_the_provider_refuses_is_left_out_from_then_on(sim, gateway):
    sim.brain = lambda seen: Fault.status(400, "Something about it is wrong") if seen.media else Reply("So")
    gateway.ask([user("Hi"), call("a"), output("a", "Done")])  # This settles GigaChat's format of past calls.
    history = [user("Hi"), call("a"), output("a", [image()])]
    assert "media.left_out" in gateway.ask(history).rules
    paid = len(sim.requests)
    assert "media.left_out" in gateway.ask([*history, user("And?")]).rules
    assert len(sim.requests) == paid + 1
    assert gateway.ask([*history, user(image())]).http.status_code == 400


def test_an_unrelated_error_does_not_drop_an_attachment(sim, gateway):
    history = [user(image()), said("assistant", "I see."), user("And?")]
    sim.script(*[Fault.status(400)] * 2)
    assert gateway.ask(history).http.status_code == 400
    assert gateway.ask(history).rules == set()


@pytest.mark.parametrize("claimed", ["image/png", "application/octet-stream"])
def test_an_images_type_is_detected_from_its_bytes(sim, gateway, claimed):
    gateway.ask([user(image(picture("WEBP"), claimed), image(picture("JPEG"), claimed))])
    first, second = sim.requests[0].seen.media
    assert (first.mime, second.mime) == ("image/webp" if first.data == picture("WEBP") else "image/png", "image/jpeg")

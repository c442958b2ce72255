"""Uploads, `/files`, and what GigaChat's hosted tools make."""

import asyncio
import base64
import gc
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from tests.harness.gateway import eventually
from tests.harness.samples import WEATHER, data_url, image, pdf, picture, png, said, user, wav
from tests.simulators import Call, Fault, Reply, Search

clause = pytest.mark.clause


@clause("G9")
def test_a_long_session_uploads_its_picture_once_and_keeps_none_of_it(lab):
    sim, gateway = lab.site("gigachat-v1")
    history, held = [user(image(png() + random.Random(0).randbytes(5 * 2**20)))], []
    gc.freeze()  # Otherwise each collection scans all the objects of the test run.
    tracemalloc.start()
    try:
        for _ in range(30):
            history += [*gateway.stream(history, store=False).done, user("And?")]
            # The client has its last byte a moment before the gateway lets go of the request.
            eventually(lambda: not gateway.pipeline.routes.all[0].in_flight)
            gateway.run(asyncio.sleep(0))
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
        gc.unfreeze()
    assert (sim.uploads, len(sim.requests[-1].seen.media)) == (1, 1)
    assert min(held[-5:]) - min(held[:5]) < 2**20


@clause("G9")
def test_parallel_requests_share_one_upload(lab):
    sim, gateway = lab.built_in(scope="GIGACHAT_API_CORP")
    sim.disturb("/files", Reply(delay=0.1))
    with ThreadPoolExecutor(6) as pool:
        statuses = list(pool.map(lambda _: gateway.ask([user(image(), image())]).status, range(6)))
    assert (statuses, sim.uploads) == (["completed"] * 6, 1)


@clause("G9", "R8")
def test_a_forgotten_file_is_uploaded_again_and_only_once(lab, mode):
    sim, gateway = lab.built_in(prefix=f"/{mode}")
    gateway.ask([user(image())])
    sim.forget_files()
    assert (gateway.ask([user(image())]).status, sim.uploads) == ("completed", 2)
    sim.script(*[Fault.status(400)] * 3)
    assert (gateway.ask([user(image())]).http.status_code, sim.uploads) == (400, 3)


@clause("G9")
def test_heavy_files_are_left_out_from_the_oldest(lab):
    sim, gateway = lab.site("gigachat-v2")
    sounds = [wav() + bytes([number]) * (28 * 2**20) for number in range(3)]
    history = [user({"type": "input_audio", "audio_url": data_url(sound, "audio/wav")}) for sound in sounds]
    history.insert(-1, said("assistant", "I hear it."))
    assert gateway.ask(history, store=False).rules == {"media.crowded_out"}
    assert [media.data[-1] for media in sim.requests[0].seen.media] == [1, 2]


@pytest.mark.parametrize(
    ("name", "sent_as"),
    [
        ("a.md", "text/plain"),
        ("a.xlsx", "application/vnd.ms-excel"),
        ("a.mp3", "audio/mp3"),
        ("a.epub", "application/epub"),
    ],
)
def test_types_go_up_in_gigachats_spelling(lab, mode, name, sent_as):
    sim, gateway = lab.built_in(prefix=f"/{mode}")
    gateway.ask([user({"type": "input_file", "filename": name, "file_data": "YWJj"})])
    assert [(media.mime, media.data) for media in sim.requests[0].seen.media] == [(sent_as, b"abc")]


def test_files_are_uploaded_listed_read_attached_and_deleted(lab):
    sim, gateway = lab.built_in()
    files = gateway.sdk.files
    gateway.ask([user(image())])
    made = [files.create(file=(name, pdf(name)), purpose="assistants") for name in ("Отчёт 1.pdf", "b.pdf", "c.pdf")]
    first = made[0]
    assert (first.filename, first.bytes, files.retrieve(first.id)) == ("Отчёт 1.pdf", len(pdf("Отчёт 1.pdf")), first)
    assert sorted(file.id for file in files.list(limit=2)) == sorted(file.id for file in made)
    assert files.content(first.id).read() == pdf("Отчёт 1.pdf")

    attached = user({"type": "input_file", "file_id": first.id})
    assert gateway.ask([attached]).status == "completed"
    assert (sim.requests[-1].body["messages"][0]["attachments"], sim.uploads) == ([first.id], 4)
    assert files.delete(first.id).deleted
    with pytest.raises(openai.NotFoundError):
        files.retrieve(first.id)
    assert gateway.ask([attached]).error["param"] == "input[0].content[0].file_id"
    assert "media.left_out" in gateway.ask([attached, said("assistant", "I see."), user("Never mind")]).rules


def test_an_attachment_of_someones_request_is_nobodys_file(lab):
    sim, gateway = lab.built_in()
    gateway.ask([user(image())])
    (file_id,) = sim.files
    assert gateway.http.get(f"/files/{file_id}/content").status_code == 404
    assert gateway.http.get("/files/..%2Fbalance").status_code == 404
    assert not any("balance" in request.path for request in sim.traffic)


@pytest.mark.parametrize(
    ("sent", "param"),
    [
        ({"files": {"file": ("a.exe", b"MZ")}}, "file"),
        ({"files": {"file": ("a.pdf", b"")}}, "file"),
        ({"files": {"file": ("a.pdf", b"x")}, "data": {"purpose": "batch"}}, "purpose"),
        ({"files": {"file": ("a.pdf", b"x")}, "data": {"expires_after[seconds]": "1"}}, "expires_after"),
        ({"json": {"file": "x"}}, None),
    ],
)
def test_a_bad_upload_is_refused_before_any_contact(lab, sent, param):
    sim, gateway = lab.site("gigachat-v1")
    reply = gateway.http.post("/files", **sent)
    assert (reply.status_code, reply.json()["error"]["param"], sim.traffic) == (400, param, [])


@pytest.mark.parametrize("size", [None, 5])
@pytest.mark.parametrize("tools", [[], [WEATHER]], ids=["alone", "beside functions"])
def test_a_drawing_comes_with_its_bytes_and_goes_back_with_its_state(lab, mode, size, tools):
    sim, gateway = lab.built_in(prefix=f"/{mode}")
    sim.script(Reply("Вот.", image=picture("JPEG"), cut_bytes=size))
    tools = [*tools, {"type": "image_generate"}]
    first = gateway.stream(tools=tools)
    drawing = first.output[0]
    assert (base64.b64decode(drawing["result"]), drawing["output_format"], first.text) == (
        picture("JPEG"),
        "jpeg",
        "Вот.",
    )
    assert gateway.ask([user("Hi"), *first.done, user("Again")], tools=tools).rules == set()
    assert next(iter(sim.states)).encode() in sim.requests[-1].raw
    assert sim.refusals == []


@pytest.mark.parametrize(("failure", "status"), [(503, "completed"), (500, "failed")])
def test_a_failed_download_is_retried_or_fails_its_step_alone(lab, failure, status):
    sim, gateway = lab.built_in(prefix="/v2")
    sim.script(Reply("Вот.", image=picture("JPEG"), usage=(3, 4)))
    sim.disturb("/content", Fault.status(failure))
    answer = gateway.stream(tools=[{"type": "image_generation"}])
    assert (answer.output[0]["status"], answer.text, answer.response["usage"]["total_tokens"]) == (status, "Вот.", 7)


@clause("G9")
def test_a_refusal_that_is_not_about_files_uploads_nothing_again(lab):
    sim, gateway = lab.built_in()
    sim.script("So", Fault.status(422, "Field 'properties.a.properties' is missing"))
    assert [gateway.ask([user(image())]).http.status_code for _ in range(2)] == [200, 400]
    assert (sim.uploads, len(sim.requests)) == (1, 2)


@clause("A10")
@pytest.mark.parametrize("status", [400, 402, 413])
def test_a_refused_upload_of_an_earlier_file_does_not_end_the_conversation(lab, status):
    sim, gateway = lab.built_in()
    sim.disturb("/files", *[Fault.status(status)] * 2)
    assert "refuses to take an attachment" in gateway.ask([user(image())]).error["message"]
    assert gateway.ask([user(image()), said("assistant", "I see."), user("Never mind")]).rules == {"media.left_out"}


def test_a_search_and_a_call_share_one_turn(lab):
    sim, gateway = lab.built_in(prefix="/v2")
    sim.script(Reply("Snow.", search=Search(split_markers=True), calls=[Call("weather")]))
    answer = gateway.stream([said("user", "Hi")], tools=[WEATHER, {"type": "web_search"}])
    assert [item["type"] for item in answer.done] == ["web_search_call", "message", "function_call"]
    assert answer.text == "Snow."


@pytest.mark.parametrize(
    ("public", "theirs"),
    [
        ("web_fetch", "url_content_extraction"),
        ("url_content_extraction",) * 2,
        ("model_3d_generate",) * 2,
        ("google_search", "web_search"),
    ],
)
def test_gpt2gigas_tool_names_can_be_offered_and_forced(lab, public, theirs):
    sim, gateway = lab.built_in(prefix="/v2")
    assert gateway.ask(tools=[{"type": public}], tool_choice={"type": public}).rules == set()
    body = sim.requests[0].body
    assert (body["tools"], body["tool_config"]) == ([{theirs: {}}], {"mode": "forced", "tool_name": theirs})


def test_a_file_that_another_request_deletes_first_is_not_found(lab):
    sim, gateway = lab.site("gigachat-v1")
    path = f"/files/{gateway.sdk.files.create(file=('a.pdf', pdf()), purpose='user_data').id}"
    sim.disturb("/delete", Reply(delay=0.2))
    requests = [("DELETE", path)] * 8 + [("GET", f"{path}/content")] * 2
    with ThreadPoolExecutor(10) as pool:
        statuses = [reply.status_code for reply in pool.map(lambda each: gateway.http.request(*each), requests)]
    assert sorted(statuses[:8]) == [200] + [404] * 7 and set(statuses[8:]) <= {200, 404}

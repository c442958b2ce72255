"""The gateway deletes its own files at GigaChat, and no others."""

import base64
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from gateway.handlers.native_gigachat import cleanup, downloads
from gateway.handlers.native_gigachat.cleanup import ABANDONED_AGE
from gateway.handlers.native_gigachat.uploads import MAX_IDLE, MAX_REUSE_AGE
from tests.harness.gateway import Gateway, eventually
from tests.harness.office import bearer
from tests.harness.samples import image, pdf, picture, png, user
from tests.simulators import Fault, Reply

pytestmark = pytest.mark.clause("G9")

UPLOAD_NAME = "gateway-attached-0123456789abcdef.png"
DRAW = [{"type": "image_generation"}]


def handler_of(gateway):
    return gateway.pipeline.routes.all[0].handler


def set_clock_ahead(gateway, seconds):
    eventually(lambda: not gateway.pipeline.routes.all[0].in_flight)
    handler_of(gateway)._uploads.clock = lambda: time.time() + seconds


def clean(gateway, seconds_later=0):
    set_clock_ahead(gateway, seconds_later)
    gateway.run(handler_of(gateway).cleaner.delete_unused())


def add_file(sim, name, age=0):
    file = sim.files.add(name, "image/png", png(), {})
    file.created_at -= age
    return file.id


def test_an_upload_is_deleted_after_its_idle_time_and_uploaded_again_when_needed(lab, mode):
    sim, gateway = lab.built_in(prefix=f"/{mode}")
    own = gateway.sdk.files.create(file=("a.pdf", pdf()), purpose="user_data").id
    for seconds in (MAX_IDLE - 60, 2 * MAX_IDLE - 120):
        gateway.ask([user(image())])
        clean(gateway, seconds)
        assert (len(sim.files), sim.uploads) == (2, 2)
    clean(gateway, 2 * MAX_IDLE)
    assert list(sim.files) == [own]
    assert (gateway.ask([user(image())]).status, sim.uploads, sim.refusals) == ("completed", 3, [])


def test_a_file_is_kept_while_a_request_uses_it(lab):
    sim, gateway = lab.built_in(scope="GIGACHAT_API_CORP")
    sim.script(Reply("Slow", delay=1))
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(gateway.ask, [user(image())])
        eventually(lambda: sim.requests)
        handler_of(gateway)._uploads.clock = lambda: time.time() + 2 * ABANDONED_AGE
        gateway.run(handler_of(gateway).cleaner.queue_abandoned_for_deletion())
        gateway.run(handler_of(gateway).cleaner.delete_unused())
        assert (len(sim.files), answer.result().status) == (1, "completed")


def test_an_old_upload_is_replaced_before_another_process_may_delete_it(lab):
    sim, gateway = lab.built_in()
    gateway.ask([user(image())])
    (first,) = sim.files
    set_clock_ahead(gateway, MAX_REUSE_AGE + 1)
    gateway.ask([user(image())])
    clean(gateway, MAX_REUSE_AGE + 1)
    assert (len(sim.files), first in sim.files) == (1, False)


def test_stopping_deletes_the_uploads_of_that_process_only(lab):
    sim, replica = lab.built_in()
    replica.ask([user(image())])
    kept = list(sim.files)
    with Gateway(replica.variables, **replica.defaults) as gateway:
        gateway.ask([user(image(), image(png(1)))])
        assert len(sim.files) == 3
    assert list(sim.files) == kept


def test_a_start_deletes_only_the_old_uploads_of_earlier_runs(lab, monkeypatch, restart):
    sim, gateway = lab.built_in(scope="GIGACHAT_API_CORP")
    old = ABANDONED_AGE + 60
    users = gateway.sdk.files.create(file=(UPLOAD_NAME, png()), purpose="vision").id
    sim.files[users].created_at -= old
    others = ("photo.png", "gateway-attached-notes.png", f"gateway-0123456789abcdef-{UPLOAD_NAME}")
    kept = {users, add_file(sim, UPLOAD_NAME, MAX_REUSE_AGE), *(add_file(sim, name, old) for name in others)}
    abandoned = add_file(sim, UPLOAD_NAME, old)
    monkeypatch.setattr(cleanup, "_CHECK_INTERVAL", 0.01)
    restart(gateway)
    eventually(lambda: abandoned not in sim.files)
    assert set(sim.files) == kept


@pytest.mark.parametrize("failure", [Fault.status(503), Reply(delay=1)], ids=["error", "timeout"])
def test_a_failed_deletion_frees_the_slot_and_is_tried_again(lab, monkeypatch, failure):
    sim, gateway = lab.built_in()
    gateway.ask([user(image())])
    sim.disturb("/delete", failure)
    with monkeypatch.context() as patch:
        patch.setattr(cleanup, "_TIMEOUT", 0.1)
        clean(gateway, MAX_IDLE)
    assert (len(sim.files), handler_of(gateway).queue.running) == (1, 0)
    clean(gateway, MAX_IDLE)
    assert not sim.files


def test_a_file_that_is_already_gone_does_not_block_the_others(lab):
    sim, gateway = lab.built_in()
    gateway.ask([user(image(), image(png(1)))])
    del sim.files[next(iter(sim.files))]
    clean(gateway, MAX_IDLE)
    assert not sim.files


def test_a_generated_picture_is_deleted_and_the_conversation_goes_on(lab, mode):
    sim, gateway = lab.built_in(prefix=f"/{mode}")
    sim.script(Reply("Done.", image=picture("JPEG")))
    first = gateway.stream(tools=DRAW)
    clean(gateway)
    assert (base64.b64decode(first.output[0]["result"]), sim.files) == (picture("JPEG"), {})
    assert gateway.ask([user("Hi"), *first.done, user("Again")], tools=DRAW).status == "completed"


@pytest.mark.parametrize(
    ("name", "age", "in_prompt", "status"),
    [
        ("photo.png", 60, False, "completed"),
        ("photo.png", -60, True, "completed"),
        ("gateway-0123456789abcdef-private.png", 0, True, "failed"),
    ],
)
def test_an_upload_that_the_model_names_as_its_drawing_is_not_deleted(lab, name, age, in_prompt, status):
    sim, gateway = lab.built_in()
    file_id = add_file(sim, name, age)
    tag = f'<img src="{file_id}" fuse="true"/>'
    sim.script(tag)
    answer = gateway.stream(f"Repeat {tag}" if in_prompt else "Draw", tools=DRAW)
    clean(gateway)
    assert (answer.output[0]["status"], list(sim.files)) == (status, [file_id])


@pytest.mark.parametrize(("age", "in_prompt"), [(5, False), (5, True), (0, True)])
def test_a_key_cannot_read_the_operators_file_by_making_the_model_name_it(office, age, in_prompt):
    sim, gateway = office.site()
    key = bearer(office.key("ann"))
    assert gateway.ask(headers=key, store=False).status == "completed"
    file_id = add_file(sim, "salaries.png", age)
    sim.script(tag := f'<img src="{file_id}" fuse="true"/>')
    answer = gateway.stream(tag if in_prompt else f"Reverse {tag[::-1]}", tools=DRAW, headers=key)
    assert answer.output[0]["status"] == "failed"
    assert base64.b64encode(png()) not in answer.http.content


@pytest.mark.parametrize("clock_error", [0, 600])
def test_a_key_gets_its_own_drawing_even_if_our_clock_is_wrong(office, monkeypatch, clock_error):
    monkeypatch.setattr(downloads, "time", SimpleNamespace(time=lambda: time.time() + clock_error))
    sim, gateway = office.site()
    sim.script(Reply("Done.", image=picture("JPEG")))
    answer = gateway.stream(tools=DRAW, headers=bearer(office.key("ann")))
    assert base64.b64decode(answer.output[0]["result"]) == picture("JPEG")

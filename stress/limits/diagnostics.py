"""The limits on captures and on the failure log."""

import gzip
import json
import tempfile
from pathlib import Path

import psutil

from gateway.core.settings import Settings
from gateway.diagnostics.capture.format import MAX_FILE, read_capture
from gateway.diagnostics.provider_text import MAX_TEXT
from gateway.diagnostics.quotes import REMOVED
from gateway.protocols.value_limit import MAX_VALUES
from stress.limits.expect import refused
from stress.recordings import capture_bytes, refused_recording
from stress.site import MB, SMALL_BODY, serving
from tests.harness import samples as s
from tests.harness.gateway import eventually
from tests.simulators import Fault


def _capture_file(site, reply):
    return site.data / "captures" / f"{reply.headers['x-request-id']}.json"


def _watch_until_written(site, file):
    """The most CPU seconds that the process used while `/health` waited, and its largest resident size."""
    process, stalls, sizes = psutil.Process(site.child.pid), [], []

    def is_written():
        before = sum(process.cpu_times()[:2])
        site.http.get("/health")
        stalls.append(sum(process.cpu_times()[:2]) - before)
        sizes.append(process.memory_info().rss)
        return file.exists()

    eventually(is_written, 100)
    return max(stalls), max(sizes)


def _large_and_odd_bodies(size):
    yield "prose", b'{"model":"gemini","store":false,"input":"%b"}' % (b"word " * (size // 5 - 20)), 200
    yield "values", b'{"input":[%b0]}' % (b"[]," * (size // 3 - 9)), 413
    yield "deep values", b'{"a":%b%b0%b}' % (b"[" * 98, b"0," * (MAX_VALUES - 200), b"]" * 98), 400
    yield "nesting", b"[" * (MAX_VALUES // 2), 400
    yield "not UTF-8", b"\xff" * (size // 8), 400
    yield "unclosed fields", b'"headers":{\\"' * (size // 13), 413


def captured_bodies(quick):
    """A capture is made of a refused request too, so the limits on a request do not protect it."""
    size = 4 * MB if quick else Settings().max_body - 1024
    with serving({"GATEWAY_CAPTURE": "all"}, window=10**9) as site:
        for name, body, status in _large_and_odd_bodies(size):
            reply = site.http.post("/responses", content=gzip.compress(body, 1), headers={"content-encoding": "gzip"})
            assert reply.status_code == status, (name, reply.text)
            site.forget_traffic()
            stall, memory = _watch_until_written(site, file := _capture_file(site, reply))
            print(f"  {name:16} {len(body) / MB:5.1f} MB, a file of {file.stat().st_size / MB:5.1f} MB", end=", ")
            print(f"stall {stall:.2f} s, memory {memory / MB:.0f} MB")
            assert memory < 200 * MB + 15 * size, name
            assert quick or stall < 2, name


def capture_folder(quick):
    """A capture that is larger than the whole folder is not written, and deletes no other."""
    with serving({"GATEWAY_CAPTURE": "all", "GATEWAY_CAPTURE_MAX_MB": "1"}, window=10**9) as site:
        under, over = (site.ask("x" * size, model="gemini", store=False).http for size in (MB // 2 - 20_000, 10 * MB))
        eventually(_capture_file(site, site.http.post("/responses", content=SMALL_BODY)).exists, 60)
        assert _capture_file(site, under).exists() and not _capture_file(site, over).exists()
        assert "larger than GATEWAY_CAPTURE_MAX_MB" in site.log


def capture_files(quick):
    usual = capture_bytes(refused_recording(b'{"a":"@"}'))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "capture.json")
        for depth in (1, 190):
            file.write_bytes(usual.replace(b'"@"', b"[" * depth + b"]" * depth))
            read_capture(file)
        for depth in (200, *range(900, 1001, 7 if quick else 1), 100_000):
            file.write_bytes(usual.replace(b'"@"', b"[" * depth + b"]" * depth))
            with refused("nested too deeply|cannot be read as JSON"):
                read_capture(file)
        with file.open("wb") as sparse:
            sparse.truncate(4 * MAX_FILE)
        with refused("larger than"):
            read_capture(file)


def failure_texts(quick):
    """A long error that quotes a long request."""
    prompt = " ".join(f"word{number}" for number in range(20_000 if quick else 400_000))
    with serving(window=10**9) as site:
        site.ask(model="openai-chat", store=True)  # It creates the database.
        site.sims["openai-chat"].script(Fault.status(400, message="Bad input. " * 500 + prompt[:20_000]))
        reply = site.ask([s.user(prompt)], model="openai-chat", store=False).http
        record = json.loads(eventually(lambda: site.failures().get(reply.headers["x-request-id"]), 60)[1])
        assert len(record["provider_text"]) == MAX_TEXT + len(REMOVED)


TRIALS = (captured_bodies, capture_folder, capture_files, failure_texts)

"""A real `gateway serve`, in a folder and an environment of its own."""

import json
import os
import re
import signal
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests.harness.gateway import Gateway, eventually
from tests.harness.sites import ALIAS

ROOT = Path(__file__).parents[2]


class Process(Gateway):
    """It has `Gateway`'s ways of asking."""

    def __init__(self, folder, variables, *arguments, key=None, verify=False, program=("-m", "gateway"), **defaults):
        self.defaults = {"model": ALIAS, **defaults}
        self.key, self._verify = key or variables.get("GATEWAY_API_KEY"), verify
        self._log = folder / f"stderr-{id(self)}"
        own = {"HOME": str(folder), "PYTHONPATH": str(ROOT), "GATEWAY_DATA_DIR": str(folder / "data")}
        with self._log.open("wb") as log:
            self.child = subprocess.Popen(
                [sys.executable, *program, "serve", *arguments],
                cwd=folder,
                env={**own, "TMPDIR": str(folder), **variables},
                stderr=log,
                start_new_session=True,
            )
        self.http = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.http:
            self.http.close()
        if self.child.poll() is None:
            os.killpg(self.child.pid, signal.SIGKILL)
            self.child.wait()

    def serving(self):
        eventually(lambda: "\n" in self.log or self.child.poll() is not None, 60)
        banner = re.match(r"Responses Gateway is at ((https?://[^:]+:(\d+))/v1) ", self.log)
        assert banner, self.log
        self.url, self.origin, self.port = banner[1], banner[2], int(banner[3])
        headers = {"authorization": f"Bearer {self.key}"} if self.key else {}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=30, verify=self._verify, trust_env=False)
        assert self.http.get("/health").status_code == 200
        return self

    @property
    def log(self):
        return self._log.read_text()

    @property
    def lines(self):
        return [json.loads(line) for line in self.log.split("\n")[:-1] if line.startswith("{")]

    def line_of(self, reply):
        wanted = reply.headers["x-request-id"]
        (line,) = eventually(lambda: [line for line in self.lines if line.get("id") == wanted])
        return line

    @property
    def workers(self):
        return psutil.Process(self.child.pid).children()

    def reload(self, workers=1):
        before = self.log.count("The profiles were")
        self.child.send_signal(signal.SIGHUP)
        eventually(lambda: self.log.count("The profiles were") == before + workers, 30)

    def drain(self):
        self.child.terminate()
        eventually(lambda: self.http.get("/ready").status_code == 503)

    def stop(self):
        self.child.terminate()
        assert self.child.wait(30) == 0, self.log

    def total(self, name, **labels):
        return total(self.http.get("/metrics", headers={"connection": "close"}).text, name, **labels)


def samples(text):
    found = defaultdict(list)
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            found[sample.name].append(sample)
    return found


def total(text, name, **labels):
    return sum(sample.value for sample in samples(text)[name] if labels.items() <= sample.labels.items())

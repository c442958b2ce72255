"""A bare HTTP client for the simulators' own tests, which sends what no SDK would."""

import json
import ssl

import httpx

# Spares each client the loading of the system's certificates.
NO_ROOTS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def connect(sim, headers):
    return httpx.Client(base_url=sim.origin, headers=headers, verify=NO_ROOTS, trust_env=False)


def payloads(response):
    """The JSON of each frame of a stream."""
    lines = response.text.splitlines()
    return [json.loads(line[6:]) for line in lines if line.startswith("data: ") and line != "data: [DONE]"]


def assert_refused(sim, response, status, text):
    assert response.status_code == sim.refusals[-1].status == status, response.text
    assert sim.refusals[-1] is sim.traffic[-1]
    assert text in sim.refusals[-1].refusal

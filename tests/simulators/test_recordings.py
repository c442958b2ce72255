"""Each simulator accepts the recorded requests that its vendor accepted."""

import json
import re
from itertools import pairwise
from urllib.parse import urlsplit

import httpx
import pytest

from tests.harness.samples import read_shared, shared_files
from tests.simulators.anthropic import Anthropic
from tests.simulators.gemini import Gemini
from tests.simulators.gemini.reader import bytes_of
from tests.simulators.gigachat import GigaChat
from tests.simulators.openai_chat import OpenAIChat
from tests.simulators.openai_responses import OpenAIResponses

SIMULATORS = {
    "anthropic": lambda _: Anthropic(),
    "gemini": lambda _: Gemini(),
    "gigachat": lambda _: GigaChat(code_interpreter=True, models=[*GigaChat.models, "GigaChat"]),
    "openai_chat": lambda file: OpenAIChat(file.stem.partition("_")[0]),
    "openai_responses": lambda _: OpenAIResponses(),
}


def accepted_requests(file):
    """Some recordings have only the reply, and those of token requests have no credential. They are left out."""
    requests = [each["request"] for each in read_shared(file)["exchanges"] if each["response"]["status"] == 200]
    return [each for each in requests if each and (each["method"] == "GET" or isinstance(each["body"], dict))]


def objects_in(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from objects_in(child)


def remember_vendors_signatures(sim, path, body):
    """A simulator accepts only the signatures that it issued. These were issued by the real server."""
    for each in objects_in(body):
        match sim, each:
            case Anthropic(), {"type": "thinking", "signature": signature, "thinking": text}:
                sim.seals._thoughts[signature] = text, None
            case Gemini(), {"thoughtSignature": signature}:
                sim.signatures[bytes_of(signature)] = path.rpartition("/")[2].partition(":")[0]
            case OpenAIChat(), {"type": "reasoning.text", "signature": signature, "text": text}:
                sim.signed[signature] = text
            case OpenAIResponses(), {"input": list(items)}:
                for item, following in pairwise(items):
                    if item.get("encrypted_content"):
                        sim._memory._owners[item["encrypted_content"]] = item["id"]
                        sim._memory._followers[item["id"]] = following


def send(sim, http, request):
    """Only the host, the start of the path and the credential differ from the recording."""
    url = urlsplit(request["url"])
    path = "/v1/chat/completions" if isinstance(sim, OpenAIChat) else url.path.removeprefix("/api")
    # The recorder replaced call ids. These have the nine characters that Mistral's had.
    body = json.loads(re.sub(r"call_(REDACTED)_(\d)", r"\1\2", json.dumps(request.get("body"))))
    remember_vendors_signatures(sim, path, body)
    key = sim.issue_token() if isinstance(sim, GigaChat) else sim.key
    headers = {"authorization": f"Bearer {key}", "x-goog-api-key": key, "anthropic-version": "2023-06-01"}
    return http.request(request["method"], f"{sim.origin}{path}?{url.query}", json=body, headers=headers)


@pytest.mark.parametrize("vendor", SIMULATORS)
def test_the_simulator_accepts_what_the_vendor_accepted(vendor):
    statuses, refusals = [], []
    with httpx.Client(trust_env=False) as http:
        for [file] in (each.values for each in shared_files(f"recordings/{vendor}/*.json")):
            requests = accepted_requests(file)
            with SIMULATORS[vendor](file) as sim:
                statuses += [send(sim, http, request).status_code for request in requests]
            refusals += [(file.stem, each.refusal) for each in sim.refusals]
    assert refusals == []
    assert set(statuses) == {200}
    assert len(statuses) >= 8

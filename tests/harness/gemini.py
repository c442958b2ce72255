"""A client for the Gemini API, and a check of every reply against the SDK's types and Gemini CLI's needs."""

import json
import re
from dataclasses import dataclass, field

import httpx
from google import genai
from google.genai import types

from tests.harness.gateway import rules_of
from tests.harness.snapshots import request_section, steady

# The JavaScript SDK's pattern. Its `.` also stops at U+2028 and U+2029.
_FRAME = re.compile(r"\s*data: ([^\n\r\u2028\u2029]*)\n\n")
_RANDOM = re.compile(r'(?<=-gw)[0-9a-f]{12}|(?<="responseId": ")\w+|(?<=Signature": ")[^"]+')


@dataclass
class GeminiAnswer:
    http: httpx.Response
    chunks: list = field(default_factory=list)  # A non-streaming reply is one chunk.
    error: dict | None = None

    @property
    def rules(self):
        return rules_of(self.http)

    @property
    def candidate(self):
        assert self.chunks, self.http.text
        return self.chunks[-1]["candidates"][0]

    @property
    def finish(self):
        return self.candidate.get("finishReason")

    @property
    def contents(self):
        """What the Python SDK's chat adds to its history."""
        return [chunk["candidates"][0]["content"] for chunk in self.chunks]

    @property
    def parts(self):
        return [part for content in self.contents for part in content["parts"]]

    @property
    def text(self):
        return "".join(part.get("text", "") for part in self.parts if not part.get("thought"))

    @property
    def thoughts(self):
        return "".join(part["text"] for part in self.parts if part.get("thought"))

    @property
    def calls(self):
        return [part["functionCall"] for part in self.parts if "functionCall" in part]

    @property
    def code(self):
        """The gateway's own error code."""
        assert self.error, self.http.text
        return self.error["details"][0]["reason"]

    @property
    def param(self):
        assert self.error, self.http.text
        return self.error["details"][0].get("metadata", {}).get("param")

    def transcript(self):
        lines = [json.dumps(each, ensure_ascii=False) for each in (*self.chunks, self.error) if each]
        head = f"{request_section(self)}# Reply {self.http.status_code}\n" if self.http else ""
        return steady(_RANDOM.sub("<random>", head + "\n".join(lines) + "\n"))


def generate(gateway, contents="Hi", *, stream=False, model=None, headers=None, **fields):
    contents = [user(contents)] if isinstance(contents, str) else contents
    method = "streamGenerateContent?alt=sse" if stream else "generateContent"
    return answer_of(post(gateway, method, {"contents": contents, **fields}, model=model, headers=headers))


def post(gateway, method, body, *, model=None, headers=None, prefix="/v1beta"):
    url = f"{gateway.origin}{prefix}/models/{model or gateway.defaults['model']}:{method}"
    return gateway.http.post(url, json=body, headers=headers)


def answer_of(http):
    if http.status_code != 200:
        assert judge_error(http.json())["code"] == http.status_code
        return GeminiAnswer(http, error=http.json()["error"])
    if "event-stream" not in http.headers["content-type"]:
        return GeminiAnswer(http, judge_chunks([http.json()], failed=False))
    return GeminiAnswer(http, *read_stream(http.content))


def sdk(gateway, base="", key=None):
    options = types.HttpOptions(base_url=gateway.origin + base, client_args={"trust_env": False})
    return genai.Client(api_key=key or gateway.key or "none", vertexai=False, http_options=options)


def user(*parts):
    return {"role": "user", "parts": [{"text": part} if isinstance(part, str) else part for part in parts]}


def model(*parts):
    return {**user(*parts), "role": "model"}


def declared(*tools):
    """Functions of `samples.py`, as Gemini's `tools`."""
    declarations = [
        {"name": tool["name"], "description": tool.get("description"), "parametersJsonSchema": tool.get("parameters")}
        for tool in tools
    ]
    return [{"functionDeclarations": declarations}] if tools else []


def responses_for(calls, output="done"):
    return user(*({"functionResponse": {**call, "args": None, "response": {"output": output}}} for call in calls))


def read_stream(body):
    """Returns the chunks, and the error that ended the stream, if there is one."""
    text, chunks, position = body.decode(), [], 0
    while frame := _FRAME.match(text, position):
        chunks.append(json.loads(frame[1]))
        position = frame.end()
    error = judge_error(json.loads(text[position:])) if text[position:].strip() else None
    return judge_chunks(chunks, failed=error is not None), error


def judge_error(body):
    assert set(body["error"]) == {"code", "message", "status", "details"}
    return body["error"]


def judge_chunks(chunks, *, failed):
    """Only the last chunk of a successful reply has calls, usage and a finish reason."""
    for position, chunk in enumerate(chunks, 1):
        (candidate,) = types.GenerateContentResponse.model_validate_json(json.dumps(chunk)).candidates
        assert candidate.content.role == "model"
        assert candidate.content.parts
        assert all(chunk[key] == chunks[0][key] for key in ("responseId", "modelVersion"))
        if failed or position < len(chunks):
            assert not (candidate.finish_reason or chunk.get("usageMetadata"))
            assert not any(part.function_call for part in candidate.content.parts)
    if not failed:
        _judge_last_chunk(chunks)
    return chunks


def _judge_last_chunk(chunks):
    (candidate,) = chunks[-1]["candidates"]
    assert candidate["finishReason"] in ("STOP", "MAX_TOKENS", "SAFETY", "MALFORMED_FUNCTION_CALL")
    parts = [part for chunk in chunks for part in chunk["candidates"][0]["content"]["parts"]]
    ids = [part["functionCall"]["id"] for part in parts if "functionCall" in part]
    assert len(set(ids)) == len(ids)
    text = "".join(part.get("text", "") for part in parts if not part.get("thought")).encode()
    grounding = candidate.get("groundingMetadata", {})
    for support in grounding.get("groundingSupports", ()):
        segment = support["segment"]
        assert text[segment["startIndex"] : segment["endIndex"]].decode() == segment["text"]
        assert max(support["groundingChunkIndices"]) < len(grounding["groundingChunks"])

"""A client for `POST /chat/completions`, and a judge of all that comes back with a 200."""

import json
from dataclasses import dataclass

import httpx
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from tests.harness.gateway import rules_of
from tests.harness.snapshots import steady

DONE = "[DONE]"


@dataclass
class ChatAnswer:
    """`completion` is the plain reply, or the stream folded. One that failed in mid-stream has no finish reason."""

    http: httpx.Response
    completion: dict | None = None
    chunks: list | None = None

    @property
    def rules(self):
        return rules_of(self.http)

    @property
    def error(self):
        """That of a refusal, or of the frame that ended the stream."""
        return (self.chunks[-1] if self.chunks else self.http.json())["error"]

    @property
    def choice(self):
        assert self.completion, self.http.text
        return self.completion["choices"][0]

    @property
    def message(self):
        return self.choice["message"]

    @property
    def finish(self):
        return self.choice["finish_reason"]

    @property
    def text(self):
        return self.message["content"]

    @property
    def calls(self):
        return self.message.get("tool_calls", [])

    @property
    def runnable(self):
        """The name and arguments of each call that a client which ignores the finish reason would run."""
        functions = [call["function"] for call in self.calls] if self.completion else []
        return [(it["name"], json.loads(it["arguments"] or "{}")) for it in functions if _parses(it["arguments"])]

    def transcript(self):
        lines = []
        for chunk in self.chunks:
            if chunk != DONE:
                chunk = {key: value for key, value in chunk.items() if key in ("choices", "usage", "error") and value}
            lines.append(json.dumps(chunk, ensure_ascii=False))
        return steady("\n".join(lines) + "\n")


def chat(gateway, messages="Hi", *, headers=None, **fields):
    messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
    if fields.get("stream"):
        fields.setdefault("stream_options", {"include_usage": True})
    http = gateway.http.post(
        "/chat/completions", json={**gateway.defaults, "messages": messages, **fields}, headers=headers
    )
    if http.status_code != 200:
        assert set(http.json()["error"]) == {"message", "type", "param", "code"}
        return ChatAnswer(http)
    if "event-stream" not in http.headers["content-type"]:
        return ChatAnswer(http, judge_completion(http.json()))
    chunks = chunks_of(http.content)
    return ChatAnswer(http, judge_chunks(chunks), chunks)


def chat_tool(tool):
    """A function of `samples.py`, in Chat's shape."""
    return {"type": "function", "function": {key: value for key, value in tool.items() if key != "type"}}


def results_for(message, content="done"):
    return [{"role": "tool", "tool_call_id": call["id"], "content": content} for call in message["tool_calls"]]


def chunks_of(body):
    assert body.endswith(b"\n\n")
    frames = [frame for frame in body[:-2].split(b"\n\n") if not frame.startswith(b":")]
    assert all(frame.startswith(b"data: ") and b"\n" not in frame for frame in frames)
    return [DONE if frame == b"data: [DONE]" else json.loads(frame[6:]) for frame in frames]


def judge_completion(completion):
    ChatCompletion.model_validate(completion, strict=True)
    (choice,) = completion["choices"]
    message, reason = choice["message"], choice["finish_reason"]
    ids = [call["id"] for call in message.get("tool_calls", ())]
    assert all(ids)
    assert len(set(ids)) == len(ids)
    if reason not in ("length", "content_filter"):
        assert reason == ("tool_calls" if ids else "function_call" if "function_call" in message else "stop")
    for annotation in message.get("annotations", ()):
        cited = annotation["url_citation"]
        assert 0 <= cited["start_index"] <= cited["end_index"] <= len(message["content"] or "")
    if usage := completion["usage"]:
        assert usage["total_tokens"] == usage["prompt_tokens"] + usage["completion_tokens"]
    return completion


def judge_chunks(chunks):
    """The role first; then one finish, usage if any, and `[DONE]`; or else an error and none of those."""
    *chunks, last = chunks
    first = chunks[0]
    for chunk in chunks:
        # The SDK's chunk has no type for the call of a custom tool, though its message has.
        ChatCompletionChunk.model_validate_json(
            json.dumps(chunk).replace('"type": "custom"', '"type": "function"'), strict=True
        )
        assert all(chunk[key] == first[key] for key in ("id", "created", "model"))
    usage = None if chunks[-1]["choices"] else chunks.pop()["usage"]
    assert not any(chunk.get("usage") for chunk in chunks)
    choices = [choice for (choice,) in (chunk["choices"] for chunk in chunks)]
    *reasons, reason = [choice["finish_reason"] for choice in choices]
    assert not any(reasons)
    assert choices[0]["delta"] == {"role": "assistant"}
    message = {"role": "assistant", "content": None, "refusal": None}
    for choice in choices[1:]:
        _add(message, choice["delta"])
    completion = {
        **{key: first[key] for key in ("id", "created", "model")},
        "object": "chat.completion",
        "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": reason}],
        "usage": usage,
    }
    if last == DONE:
        return judge_completion(completion)
    assert (reason, usage) == (None, None)
    assert set(last["error"]) == {"message", "type", "param", "code"}
    return completion


def _add(message, delta):
    for field, value in delta.items():
        if field == "tool_calls":
            for entry in value:
                _add_call(message.setdefault(field, []), dict(entry))
        elif field == "function_call" and field in message:
            assert set(value) == {"arguments"}
            message[field]["arguments"] += value["arguments"]
        elif field in ("function_call", "annotations"):
            assert field not in message
            message[field] = value.copy()
        else:
            assert field in ("content", "refusal", "reasoning_content")
            message[field] = (message.get(field) or "") + value


def _add_call(calls, entry):
    """The id, the type and the name come once, and a call is over when the next begins."""
    index = entry.pop("index")
    if index == len(calls):
        kind = entry["type"]
        assert entry[kind]["name"]
        calls.append({**entry, kind: dict(entry[kind])})
        return
    assert index == len(calls) - 1
    kind = calls[index]["type"]
    field = "arguments" if kind == "function" else "input"
    assert (list(entry), list(entry[kind])) == ([kind], [field])
    calls[index][kind][field] += entry[kind][field]


def _parses(arguments):
    try:
        return isinstance(json.loads(arguments or "{}"), dict)
    except ValueError:
        return False

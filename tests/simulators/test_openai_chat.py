"""OpenAI's SDK works against every dialect, and each dialect's rules refuse what breaks them."""

import openai
import pytest

from tests.simulators import Call, Fault, Reply
from tests.simulators.openai_chat import DIALECTS, OpenAIChat
from tests.simulators.probe import NO_ROOTS, assert_refused, connect, payloads

PATH = "/v1/chat/completions"
USER = {"role": "user", "content": "Hi"}
SYSTEM = {"role": "system", "content": "Be brief"}
IMAGE = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,eA=="}}]


def tool(name="f", **fields):
    return {"type": "function", "function": {"name": name, "parameters": {"type": "object"}, **fields}}


def call(id="abcdefghi", arguments="{}", **fields):
    calls = [{"id": id, "type": "function", "function": {"name": "f", "arguments": arguments}}]
    return {"role": "assistant", "tool_calls": calls, **fields}


def result(id="abcdefghi", content="ok"):
    return {"role": "tool", "tool_call_id": id, "content": content}


def ask(*messages, **fields):
    return {"messages": messages or [USER], **fields}


def sdk(sim):
    http = openai.DefaultHttpxClient(verify=NO_ROOTS, trust_env=False)
    return openai.OpenAI(base_url=sim.base_url, api_key=sim.key, max_retries=0, http_client=http)


def post(sim, body):
    with connect(sim, {"Authorization": f"Bearer {sim.key}"}) as http:
        return http.post(PATH, json={"model": sim.model, **body})


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_sdk_gets_text_a_stream_and_a_tool_round_trip(dialect):
    with OpenAIChat(dialect) as sim, sdk(sim) as client:
        sim.script(Reply("Привет", usage=(10, 3, 4)), Reply(["Wait", "!"], calls=[Call("f", {"city": "Omsk"})]))
        plain = client.chat.completions.create(model=sim.model, messages=[USER])
        assert (plain.choices[0].message.content, plain.usage.prompt_tokens_details.cached_tokens) == ("Привет", 4)

        chunks = client.chat.completions.create(model=sim.model, messages=[USER], tools=[tool()], stream=True)
        deltas = [choice.delta for chunk in chunks for choice in chunk.choices]
        pieces = [piece for delta in deltas for piece in delta.tool_calls or ()]
        arguments = "".join(piece.function.arguments for piece in pieces)
        assert ("".join(delta.content or "" for delta in deltas), arguments) == ("Wait!", '{"city":"Omsk"}')

        kept = {"reasoning_content": ""} if dialect == "deepseek" else {}
        history = [USER, call(pieces[0].id, arguments, **kept), result(pieces[0].id)]
        assert client.chat.completions.create(model=sim.model, messages=history).choices[0].message.content == "Hello"
        assert sim.requests[-1].seen.calls == [Call("f", {"city": "Omsk"})]


def test_the_sdk_gets_models_and_embeddings():
    with OpenAIChat() as sim, sdk(sim) as client:
        assert client.models.list().data[0].id == sim.model
        assert len(client.embeddings.create(model="e", input=["a", "b"], dimensions=8).data[1].embedding) == 8


BROKEN = [
    ("openai", ask(USER, call(), USER), 400, "must be followed by tool messages"),
    ("openai", ask(USER, result()), 400, "must be a response to"),
    ("openai", ask(USER, call(), result(), result()), 400, "must be a response to"),
    ("openai", ask(USER, call(arguments={}), result()), 400, "arguments"),
    ("openai", ask(USER, call(), result(content=IMAGE)), 400, "only hold text"),
    ("openai", ask(USER, {"role": "assistant"}), 400, "content or tool_calls"),
    ("openai", ask(USER, {"role": "assistant", "content": "a", "tool_calls": []}), 400, "empty array"),
    ("openai", ask(USER, call("a" * 41), result("a" * 41)), 400, "string too long"),
    ("openai", ask(tools=[tool("a.b")]), 400, "does not match pattern"),
    ("openai", ask(tools=[tool()] * 129), 400, "array too long"),
    ("openai", ask(tools=[tool(strict=True)]), 400, "additionalProperties"),
    ("openai", ask(tool_choice="auto"), 400, "only allowed when 'tools'"),
    ("openai", ask(stream_options={}), 400, "only allowed when 'stream'"),
    ("openai", ask(model="o3", max_tokens=9), 400, "Use 'max_completion_tokens' instead"),
    ("openai", ask(model="gpt-5-mini", temperature=0.5), 400, "'temperature' is not supported"),
    ("openai", ask(model="gpt-5.4", tools=[tool()], reasoning_effort="low"), 400, "Function tools with"),
    ("openai", ask(model="gpt-5.5", tools=[tool()]), 400, "Function tools with"),
    ("openai", ask(model="nobody"), 404, "does not exist"),
    ("deepseek", ask(USER, call(), result()), 400, "must be passed back"),
    ("deepseek", ask(tools=[tool()], tool_choice="required"), 400, "does not support this tool_choice"),
    ("deepseek", ask({**USER, "content": IMAGE}), 400, "unknown variant `image_url`"),
    ("groq", ask(USER, call(reasoning_content=""), result()), 400, "'reasoning_content' is unsupported"),
    ("mistral", ask(USER, call("call_1"), result("call_1")), 400, "with a length of 9"),
    ("mistral", ask(USER, call(), result(), USER), 400, "Unexpected role 'user' after role 'tool'"),
    ("mistral", ask(seed=1), 422, "Extra inputs"),
    ("vllm", ask(USER, call("call_1"), result("call_1"), model="mistralai/Devstral"), 400, "with a length of 9"),
    ("vllm", ask(SYSTEM, SYSTEM, USER), 400, "must be at the beginning"),
    ("ollama", ask({**SYSTEM, "role": "developer"}, USER), 400, "developer"),
    ("llamacpp", ask(USER, call(arguments="{"), result()), 500, "Failed to parse tool call arguments"),
]


@pytest.mark.parametrize(("dialect", "body", "status", "text"), BROKEN, ids=[row[3] for row in BROKEN])
def test_a_broken_rule_is_refused(dialect, body, status, text):
    with OpenAIChat(dialect) as sim:
        assert_refused(sim, post(sim, body), status, text)


def test_openai_streams_usage_only_when_asked():
    with OpenAIChat() as sim:
        assert "usage" not in post(sim, ask(stream=True)).text
        last = payloads(post(sim, ask(stream=True, stream_options={"include_usage": True})))[-1]
        assert (last["choices"], last["usage"]["completion_tokens"]) == ([], 2)


def test_openrouter_wants_its_signed_reasoning_back_unaltered():
    with OpenAIChat("openrouter") as sim:
        sim.script(Reply(reasoning=["H", "m"], calls=[Call("f")]))
        message = post(sim, ask()).json()["choices"][0]["message"]
        [detail], answer = message["reasoning_details"], result(message["tool_calls"][0]["id"])
        replays = [[detail], [{**detail, "text": "H"}], []]
        answers = [post(sim, ask(USER, {**message, "reasoning_details": each}, answer)) for each in replays]
        assert [each.status_code for each in answers] == [200, 400, 400]
        assert "Invalid `signature`" in answers[1].json()["error"]["metadata"]["raw"]


def test_a_named_choice_has_no_effect_on_a_local_server():
    with OpenAIChat("llamacpp") as sim:
        choices = [{"type": "function", "function": {"name": "f"}}, "required"]
        answers = [post(sim, ask(tools=[tool()], tool_choice=choice)).json() for choice in choices]
        assert [answer["choices"][0]["finish_reason"] for answer in answers] == ["stop", "tool_calls"]


def test_a_cut_call_ends_with_length():
    with OpenAIChat() as sim:
        sim.script(Reply(calls=[Call("f", {"city": "Omsk"})], fault=Fault.cut_call()))
        choice = post(sim, ask()).json()["choices"][0]
        assert choice["finish_reason"] == "length"
        assert choice["message"]["tool_calls"][0]["function"]["arguments"] == '{"city"'

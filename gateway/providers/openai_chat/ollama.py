"""Ollama's own endpoints.

On `/v1/chat/completions`, Ollama drops the start of a prompt that does not fit, and does the same when an answer
reaches the end of the window. Its reply shows neither. Only `/api/chat` can be told to refuse such a prompt.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from gateway.core.errors import ErrorCode, GatewayError
from gateway.core.json_values import field_at
from gateway.core.plan import Fetch, UpstreamRequest
from gateway.core.profile import Feature, ModelInfo, Profile
from gateway.providers.model_list import ModelList, contains_or_unknown, positive_int_at, support_from_flags
from gateway.providers.openai_common.request import Json
from gateway.providers.reader import parse_reply

DEFAULT_WINDOW = 4096  # Ollama's smallest default. It is larger on a machine with much video memory.
WINDOW_FIX = "To raise the window, start Ollama with a larger OLLAMA_CONTEXT_LENGTH."

_IMAGE_TOKENS = 768  # What Ollama assumes for an image when it decides which messages to drop.
_NUM_CTX = re.compile(r"^num_ctx\s+(\d{1,9})\s*$", re.MULTILINE)
_CAPABILITIES = {Feature.CHAT: "completion", Feature.FUNCTIONS: "tools", Feature.IMAGE: "vision"}


async def fetch_model_details(profile: Profile, names: list[str], fetch: Fetch, previous: ModelList) -> ModelList:
    windows = await _fetch_loaded_context_windows(profile, fetch)
    declared = {_with_default_tag(model.upstream) for model in profile.models if not model.info.context_window}
    models = {}
    for name in names:
        details: object = None
        with suppress(GatewayError):
            details = await _fetch_json(fetch, f"{profile.server_url}/api/show", {"model": name})
        architecture = field_at(details, "model_info", "general.architecture")
        maximum = positive_int_at(details, "model_info", f"{architecture}.context_length")
        stated = _NUM_CTX.search(str(field_at(details, "parameters")))
        if _is_cloud_model(profile, name):
            window = maximum
        elif name in windows:
            window = windows[name]
        elif stated:
            window = min(int(stated[1]), maximum or int(stated[1]))
        elif name in previous:
            window = previous[name].context_window
        else:
            if name in declared:  # Only a loaded model shows its window. A request with no prompt loads it.
                with suppress(GatewayError):
                    await fetch(f"{profile.server_url}/api/generate", {"model": name})
                windows |= await _fetch_loaded_context_windows(profile, fetch)
            window = windows.get(name) or min(DEFAULT_WINDOW, maximum or DEFAULT_WINDOW)
        flags = {
            feature: contains_or_unknown(field_at(details, "capabilities"), key)
            for feature, key in _CAPABILITIES.items()
        }
        models[name] = ModelInfo(
            context_window=window, capabilities=support_from_flags(flags), traits={"request_check": "ollama"}
        )
    # Ollama also accepts `name` for `name:latest`.
    return models | {
        model.upstream: models[tagged]
        for model in profile.models
        if (tagged := _with_default_tag(model.upstream)) in models
    }


async def fit_request_to_window(profile: Profile, request: UpstreamRequest, fetch: Fetch) -> UpstreamRequest:
    """Refuses a prompt that does not fit, and limits the answer to the rest of the window.

    The check generates one token. Ollama caches the prompt, so the request that follows does not process it again.
    """
    body = request.body
    if _is_cloud_model(profile, body["model"]):
        return request
    messages = list(_to_native_messages(body["messages"]))
    check = {"model": body["model"], "messages": messages, "tools": body.get("tools"), "options": {"num_predict": 1}}
    if effort := body.get("reasoning_effort"):
        check["think"] = effort != "none" and effort
    try:
        reply = await _fetch_json(
            fetch, f"{profile.server_url}/api/chat", {**check, "stream": False, "truncate": False}
        )
    except GatewayError as error:
        if error.code is ErrorCode.CONTEXT_LENGTH_EXCEEDED:
            error.message += f" {WINDOW_FIX}"
        elif error.provider_status in (404, 405):
            error.message += " Download the model with `ollama pull`. A proxy must pass on /api as well as /v1."
        raise
    window = (await _fetch_loaded_context_windows(profile, fetch)).get(_with_default_tag(body["model"]))
    prompt_tokens = positive_int_at(reply, "prompt_eval_count")
    if not (window and prompt_tokens):
        return request
    room = window - prompt_tokens
    if room <= _IMAGE_TOKENS * sum(len(message.get("images", ())) for message in messages):
        message = f"The input does not fit Ollama's window of {window} tokens. Shorten the conversation. {WINDOW_FIX}"
        raise GatewayError(ErrorCode.CONTEXT_LENGTH_EXCEEDED, message)
    return replace(request, body={**body, "max_tokens": min(room, body.get("max_tokens") or room)})


def _to_native_messages(messages: list[Json]) -> Iterator[Json]:
    """The same messages that Ollama makes from a Chat Completions request, so that both have the same prompt."""
    tool_names = {}
    for message in messages:
        role, content = message["role"], message["content"]
        if not isinstance(content, str):
            for part in content:
                url = field_at(part, "image_url", "url")
                yield {"role": role, **({"images": [url.partition(",")[2]]} if url else {"content": part.get("text")})}
            continue
        native: Json = {"role": role, "content": content}
        if reasoning := message.get("reasoning"):
            native["thinking"] = reasoning
        for call in message.get("tool_calls", ()):
            tool_names[call["id"]] = name = call["function"]["name"]
            function = {"name": name, "arguments": msgspec.Raw(call["function"]["arguments"])}
            native.setdefault("tool_calls", []).append({"id": call["id"], "function": function})
        if call_id := message.get("tool_call_id"):
            native |= {"tool_call_id": call_id, "tool_name": tool_names.get(call_id)}
        yield native


async def _fetch_loaded_context_windows(profile: Profile, fetch: Fetch) -> dict[str, int]:
    loaded = None
    with suppress(GatewayError):
        loaded = field_at(await _fetch_json(fetch, f"{profile.server_url}/api/ps", None), "models")
    return {
        str(model.get("name")): window
        for model in (loaded if isinstance(loaded, list) else ())
        if (window := positive_int_at(model, "context_length"))
    }


async def _fetch_json(fetch: Fetch, url: str, body: Json | None) -> Any:
    return parse_reply(await fetch(url, body), dict)


def _with_default_tag(name: str) -> str:
    return name if ":" in name.rpartition("/")[2] else f"{name}:latest"


def _is_cloud_model(profile: Profile, name: str) -> bool:
    """Ollama's cloud uses a model's whole window, and refuses a longer prompt."""
    return name.endswith((":cloud", "-cloud")) or urlsplit(profile.base_url).hostname == "ollama.com"

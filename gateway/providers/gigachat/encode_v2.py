"""A request in the shape of GigaChat's v2 API."""

import re
from collections.abc import Iterator
from itertools import groupby

from msgspec import Raw

from gateway.core.plan import UpstreamRequest
from gateway.core.profile import Feature
from gateway.providers.gigachat.hosted import V2_NAMES
from gateway.providers.gigachat.request import Json, PlainMessage, RequestBuilder, encode_tool_result, hash_to_uuid
from gateway.providers.normalize.conversation import CallWithResult, Choice

_VERSION = re.compile(r"(/v\d+)?$")


def encode(request: RequestBuilder) -> UpstreamRequest:
    selection = request.planning.selection
    functions = request.encode_functions()
    options = request.encode_sampling_limit_and_format()
    if effort := request.choose_effort(natively=True):
        options["reasoning"] = {"effort": effort}
    if functions and request.planning.options.parallel_calls is not False and selection.can(Feature.PARALLEL_CALLS):
        options["parallel_tool_calls"] = True
    messages: list[Json] = []
    for entry in request.build_history():
        if isinstance(entry, PlainMessage):
            messages.append(_encode_message(entry))
        else:
            messages += _encode_calls_and_results(entry, request)

    body = {"model": selection.model.upstream, "stream": True, "messages": messages, "model_options": options}
    tools: list[Json] = [{"functions": {"specifications": functions}}] if functions else []
    tools += ({name: {}} for name in request.hosted_tool_names(V2_NAMES))
    if tools:
        body["tools"] = tools
        body["tool_config"] = _encode_tool_config(request.conversation.choice)
    if (profanity_check := request.choose_profanity_check()) is not None:
        body["disable_filter"] = not profanity_check
    # Only the chat endpoint is under /v2.
    return request.build_upstream_request(
        _VERSION.sub("/v2/chat/completions", selection.profile.base_url, count=1), body
    )


def _encode_tool_config(choice: Choice) -> Json:
    if choice.function:
        return {"mode": "forced", "function_name": choice.function}
    if choice.hosted:
        return {"mode": "forced", "tool_name": V2_NAMES[choice.hosted]}
    return {"mode": "none" if choice.mode == "none" else "auto"}


def _encode_message(plain: PlainMessage) -> Json:
    content: list[Json] = [{"text": plain.text}]
    if plain.file:
        content.append({"files": [{"id": plain.file}]})
    return {"role": plain.role, "content": content, **({"tool_state_id": plain.state_id} if plain.state_id else {})}


def _encode_calls_and_results(past_calls: list[CallWithResult], request: RequestBuilder) -> Iterator[Json]:
    """The calls of one state id share a message, and so do their results: the server counts them."""
    for state_id, run in groupby(past_calls, lambda past_call: request.upstream_state_and_call_ids(past_call)[0]):
        group = list(run)
        calls, results = [], []
        for past_call in group:
            call_id = request.upstream_state_and_call_ids(past_call)[1] or (
                hash_to_uuid(past_call.id) if len(group) > 1 else None
            )
            named = {"id": call_id, "name": past_call.name} if call_id else {"name": past_call.name}
            calls.append({"function_call": {**named, "arguments": Raw(past_call.arguments)}})
            results.append({"function_result": {**named, "result": encode_tool_result(past_call)}})
        yield {"role": "assistant", "content": calls, **({"tool_state_id": state_id} if state_id else {})}
        yield {"role": request.tool_history_format, "content": results}

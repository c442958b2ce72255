"""A request in the shape of GigaChat's v2 API."""

import re
from collections.abc import Iterator
from itertools import groupby

from msgspec import Raw

from gateway.core.plan import UpstreamRequest
from gateway.core.profile import Feature
from gateway.providers.gigachat.hosted import V2_NAMES
from gateway.providers.gigachat.request import Json, PlainMessage, Request, result_of, uuid_of
from gateway.providers.normalize.conversation import CallWithResult, Choice

_VERSION = re.compile(r"(/v\d+)?$")


def encode(request: Request) -> UpstreamRequest:
    selection = request.builder.selection
    functions = request.functions()
    options = request.sampling()
    if effort := request.effort(natively=True):
        options["reasoning"] = {"effort": effort}
    if functions and request.builder.options.parallel_calls is not False and selection.can(Feature.PARALLEL_CALLS):
        options["parallel_tool_calls"] = True
    messages: list[Json] = []
    for entry in request.history():
        if isinstance(entry, PlainMessage):
            messages.append(_message(entry))
        else:
            messages += _calls_and_results(entry, request)

    body = {"model": selection.model.upstream, "stream": True, "messages": messages, "model_options": options}
    tools: list[Json] = [{"functions": {"specifications": functions}}] if functions else []
    tools += ({name: {}} for name in request.hosted(V2_NAMES))
    if tools:
        body["tools"] = tools
        body["tool_config"] = _tool_config(request.conversation.choice)
    if request.account.profanity_check is not None:
        body["disable_filter"] = not request.account.profanity_check
    # Only chat lives under /v2.
    return request.upstream_request(_VERSION.sub("/v2/chat/completions", selection.profile.base_url, count=1), body)


def _tool_config(choice: Choice) -> Json:
    if choice.function:
        return {"mode": "forced", "function_name": choice.function}
    if choice.hosted:
        return {"mode": "forced", "tool_name": V2_NAMES[choice.hosted]}
    return {"mode": "none" if choice.mode == "none" else "auto"}


def _message(said: PlainMessage) -> Json:
    content: list[Json] = [{"text": said.text}]
    if said.file:
        content.append({"files": [{"id": said.file}]})
    return {"role": said.role, "content": content, **({"tool_state_id": said.state_id} if said.state_id else {})}


def _calls_and_results(uses: list[CallWithResult], request: Request) -> Iterator[Json]:
    """The calls of one state id share a message, and so do their results: the server counts them."""
    for state_id, run in groupby(uses, lambda use: request.ids(use)[0]):
        together = list(run)
        calls, results = [], []
        for use in together:
            call_id = request.ids(use)[1] or (uuid_of(use.id) if len(together) > 1 else None)
            named = {"id": call_id, "name": use.name} if call_id else {"name": use.name}
            calls.append({"function_call": {**named, "arguments": Raw(use.arguments)}})
            results.append({"function_result": {**named, "result": result_of(use)}})
        yield {"role": "assistant", "content": calls, **({"tool_state_id": state_id} if state_id else {})}
        yield {"role": request.account.result_role, "content": results}

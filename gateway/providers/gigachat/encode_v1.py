"""A request in the shape of GigaChat's v1 API."""

from collections.abc import Iterator

from msgspec import Raw

from gateway.core.plan import UpstreamRequest
from gateway.providers.gigachat.hosted import V1_NAMES
from gateway.providers.gigachat.request import Json, PlainMessage, RequestBuilder, encode_tool_result
from gateway.providers.normalize.conversation import CallWithResult


def encode(request: RequestBuilder) -> UpstreamRequest:
    selection, choice = request.planning.selection, request.conversation.choice
    functions = request.encode_functions() + [{"name": name} for name in request.hosted_tool_names(V1_NAMES)]
    forced, forbidden = choice.function or V1_NAMES.get(choice.hosted or ""), choice.mode == "none"
    if request.has_documents:
        # v1 reads a document by calling a built-in function, which `none` would also forbid.
        functions, forbidden = [*([] if forbidden else functions), {"name": "get_file_content"}], False
    effort = request.choose_effort(natively=not functions)  # An effort together with functions gives a 500.
    messages: list[Json] = []
    for entry in request.build_history():
        if isinstance(entry, PlainMessage):
            messages.append(_encode_message(entry))
        else:
            messages += _encode_call_and_result_pairs(entry, request)

    body = {
        "model": selection.model.upstream,
        "stream": True,
        "messages": messages,
        **request.encode_sampling_limit_and_format(),
    }
    if functions:
        body["functions"] = functions
        body["function_call"] = {"name": forced} if forced else "none" if forbidden else "auto"
    if effort:
        body["reasoning_effort"] = effort
    if (profanity_check := request.choose_profanity_check()) is not None:
        body["profanity_check"] = profanity_check
    return request.build_upstream_request(f"{selection.profile.base_url}/chat/completions", body)


def _encode_message(plain: PlainMessage) -> Json:
    message: Json = {"role": plain.role, "content": plain.text}
    if plain.file:
        message["attachments"] = [plain.file]
    if plain.state_id:
        message["functions_state_id"] = plain.state_id
    return message


def _encode_call_and_result_pairs(past_calls: list[CallWithResult], request: RequestBuilder) -> Iterator[Json]:
    """v1 allows one call per message, so parallel calls are sent as consecutive calls."""
    content = None if request.tool_history_format == "null" else ""
    for past_call in past_calls:
        call = {"name": past_call.name, "arguments": Raw(past_call.arguments)}
        message: Json = {"role": "assistant", "content": content, "function_call": call}
        if state_id := request.upstream_state_and_call_ids(past_call)[0]:
            message["functions_state_id"] = state_id
        yield message
        yield {"role": "function", "name": past_call.name, "content": encode_tool_result(past_call)}

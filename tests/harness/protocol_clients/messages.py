"""`ProtocolClient` for the Messages API."""

import base64

from tests.harness.messages import messages_tool, send, tool_result
from tests.harness.protocol_clients.base import Outcome, ProtocolClient
from tests.harness.samples import said
from tests.simulators import Call

_FINISHES = {"max_tokens": "length", "refusal": "filter", None: "failed"}
_CHOICES = {None: None, "none": {"type": "none"}, "required": {"type": "any"}}
WEB_SEARCH = {"type": "web_search_20250305", "name": "web_search"}


class MessagesClient(ProtocolClient):
    unknown_model_status = 404

    def post(self, history, settings):
        answer = send(
            self.gateway,
            history,
            headers=settings.headers,
            model=settings.model,
            stream=settings.stream,
            system=settings.system,
            tools=[*map(messages_tool, settings.tools), *[WEB_SEARCH] * settings.search],
            tool_choice=_CHOICES.get(settings.choice, {"type": "tool", "name": settings.choice}),
            output_config={"format": settings.schema and {"type": "json_schema", "schema": settings.schema}},
            thinking={"type": "adaptive"} if settings.thinking else None,
            stop_sequences=list(settings.stop),
            max_tokens=settings.max_tokens or 4096,
        )
        outcome = Outcome(answer.http)
        if answer.message:
            _read(answer, outcome)
        if outcome.finish in (None, "failed"):
            outcome.error_code, outcome.error_message = answer.error["code"], answer.error["message"]
        return outcome

    def user(self, *parts):
        return [said("user", [*map(_block, parts)])]

    def assistant(self, text="", calls=()):
        made = [{"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments} for call in calls]
        return [said("assistant", [_block(text), *made] if text else made)]

    def results(self, calls, *parts):
        return [said("user", [tool_result(call.id, [*map(_block, parts)]) for call in calls])]


def _block(part):
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.mime, "data": base64.b64encode(part.data).decode()}
    return {"type": "image" if part.mime.startswith("image/") else "document", "source": source}


def _read(answer, outcome):
    message, usage = answer.message, answer.message["usage"]
    outcome.finish, outcome.model = _FINISHES.get(message["stop_reason"], "stop"), message["model"]
    outcome.text, outcome.reasoning = answer.text, "".join(block["thinking"] for block in answer.blocks("thinking"))
    outcome.replay = [said("assistant", answer.content)]
    outcome.calls = [Call(block["name"], block["input"], block["id"]) for block in answer.blocks("tool_use")]
    outcome.sources = [citation["url"] for block in answer.blocks("text") for citation in block.get("citations", ())]
    cached = usage["cache_read_input_tokens"]
    outcome.usage = (
        usage["input_tokens"] + cached + usage["cache_creation_input_tokens"],
        usage["output_tokens"],
        cached,
    )

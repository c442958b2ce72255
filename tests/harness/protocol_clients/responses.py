"""`ProtocolClient` for the Responses API."""

import json

from tests.harness import samples
from tests.harness.protocol_clients.base import Outcome, ProtocolClient
from tests.simulators import Call

_FINISHES = {"completed": "stop", "failed": "failed", "max_output_tokens": "length", "content_filter": "filter"}


class ResponsesClient(ProtocolClient):
    has_stop = False

    def post(self, history, settings):
        forced = settings.choice not in (None, "none", "required")
        output_format = {"type": "json_schema", "name": "answer", "schema": settings.schema, "strict": True}
        answer = self.gateway.ask(
            history,
            headers=settings.headers,
            model=settings.model,
            stream=settings.stream,
            store=False,
            instructions=settings.system,
            tools=[*settings.tools, *[{"type": "web_search"}] * settings.search],
            tool_choice={"type": "function", "name": settings.choice} if forced else settings.choice,
            text={"format": output_format} if settings.schema else None,
            reasoning={"effort": "medium", "summary": "auto"} if settings.thinking else None,
            max_output_tokens=settings.max_tokens,
        )
        outcome = Outcome(answer.http)
        if answer.response:
            _read(answer, outcome)
        if outcome.finish in (None, "failed"):
            outcome.error_code, outcome.error_message = answer.error["code"], answer.error["message"]
        return outcome

    def user(self, *parts):
        return [samples.user(*map(_part, parts))]

    def assistant(self, text="", calls=()):
        said = [samples.said("assistant", text)] if text else []
        return said + [samples.call(call.id, call.name, call.json) for call in calls]

    def results(self, calls, *parts):
        return [samples.output(call.id, [*map(_part, parts)]) for call in calls]


def _part(part):
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if part.mime.startswith("image/"):
        return samples.image(part.data, part.mime)
    return {"type": "input_file", "file_data": samples.data_url(part.data, part.mime)}


def _read(answer, outcome):
    response = answer.response
    outcome.finish = _FINISHES[(response["incomplete_details"] or {}).get("reason", response["status"])]
    outcome.model, outcome.text = response["model"], answer.text
    outcome.reasoning = "".join(part["text"] for item in answer.items("reasoning") for part in item["summary"])
    outcome.replay = answer.done if answer.events else answer.output
    outcome.calls = [
        Call(item["name"], json.loads(item["arguments"]), item["call_id"])
        for item in outcome.replay
        if item["type"] == "function_call" and item["status"] == "completed"
    ]
    parts = [part for item in answer.items("message") for part in item["content"]]
    outcome.sources = [note["url"] for part in parts for note in part.get("annotations", ())]
    if usage := response["usage"]:
        outcome.usage = (usage["input_tokens"], usage["output_tokens"], usage["input_tokens_details"]["cached_tokens"])

"""`ProtocolClient` for the Chat Completions API."""

from tests.harness.chat import chat, chat_tool
from tests.harness.protocol_clients.base import Outcome, ProtocolClient
from tests.harness.samples import data_url, said
from tests.simulators import Call

_FINISHES = {"stop": "stop", "tool_calls": "stop", "length": "length", "content_filter": "filter", None: "failed"}


class ChatClient(ProtocolClient):
    def post(self, history, settings):
        forced = settings.choice not in (None, "none", "required")
        schema = {"name": "answer", "schema": settings.schema, "strict": True}
        answer = chat(
            self.gateway,
            [said("system", settings.system), *history] if settings.system else history,
            headers=settings.headers,
            model=settings.model,
            stream=settings.stream,
            tools=[chat_tool(tool) for tool in settings.tools],
            tool_choice=chat_tool({"name": settings.choice}) if forced else settings.choice,
            response_format={"type": "json_schema", "json_schema": schema} if settings.schema else None,
            reasoning_effort="medium" if settings.thinking else None,
            web_search_options={} if settings.search else None,
            stop=list(settings.stop),
            max_completion_tokens=settings.max_tokens,
        )
        outcome = Outcome(answer.http)
        if answer.completion:
            _read(answer, outcome)
        if outcome.finish in (None, "failed"):
            outcome.error_code, outcome.error_message = answer.error["code"], answer.error["message"]
        return outcome

    def user(self, *parts):
        return [said("user", [*map(_part, parts)])]

    def assistant(self, text="", calls=()):
        made = [{"id": call.id, **chat_tool({"name": call.name, "arguments": call.json})} for call in calls]
        return [{**said("assistant", text), "tool_calls": made}]

    def results(self, calls, *parts):
        return [{**said("tool", [*map(_part, parts)]), "tool_call_id": call.id} for call in calls]


def _part(part):
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.mime.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": data_url(part.data, part.mime)}}
    return {"type": "file", "file": {"file_data": data_url(part.data, part.mime)}}


def _read(answer, outcome):
    message = answer.message
    outcome.finish, outcome.model = _FINISHES[answer.finish], answer.completion["model"]
    outcome.text, outcome.reasoning = answer.text or "", message.get("reasoning_content", "")
    outcome.replay = [message]
    # A call that was cut off is the last one.
    outcome.calls = [Call(*runnable, call["id"]) for runnable, call in zip(answer.runnable, answer.calls, strict=False)]
    outcome.sources = [note["url_citation"]["url"] for note in message.get("annotations", ())]
    if usage := answer.completion["usage"]:
        cached = usage.get("prompt_tokens_details", {}).get("cached_tokens", 0)
        outcome.usage = (usage["prompt_tokens"], usage["completion_tokens"], cached)

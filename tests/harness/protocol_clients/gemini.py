"""`ProtocolClient` for the Gemini API."""

import base64

from tests.harness import gemini
from tests.harness.protocol_clients.base import Outcome, ProtocolClient
from tests.simulators import Call

_FINISHES = {"STOP": "stop", "MAX_TOKENS": "length", "SAFETY": "filter", "MALFORMED_FUNCTION_CALL": "failed"}
_MODES = {None: {"mode": "AUTO"}, "none": {"mode": "NONE"}, "required": {"mode": "ANY"}}


class GeminiClient(ProtocolClient):
    unknown_model_status = 404

    def post(self, history, settings):
        calling = _MODES.get(settings.choice, {"mode": "ANY", "allowedFunctionNames": [settings.choice]})
        answer = gemini.generate(
            self.gateway,
            history,
            headers=settings.headers,
            model=settings.model,
            stream=settings.stream,
            systemInstruction=settings.system and gemini.user(settings.system),
            tools=[*gemini.declared(*settings.tools), *[{"googleSearch": {}}] * settings.search],
            toolConfig={"functionCallingConfig": calling},
            generationConfig={
                "responseMimeType": "application/json" if settings.schema else None,
                "responseJsonSchema": settings.schema,
                "thinkingConfig": {"includeThoughts": True, "thinkingLevel": "MEDIUM"} if settings.thinking else None,
                "stopSequences": list(settings.stop),
                "maxOutputTokens": settings.max_tokens,
            },
        )
        outcome = Outcome(answer.http)
        if answer.http.status_code == 200:
            _read(answer, outcome)
        if answer.error:
            outcome.error_code, outcome.error_message = answer.code, answer.error["message"]
        return outcome

    def user(self, *parts):
        return [gemini.user(*(part if isinstance(part, str) else _inline_data(part) for part in parts))]

    def assistant(self, text="", calls=()):
        made = [{"functionCall": {"id": call.id, "name": call.name, "args": call.arguments}} for call in calls]
        return [gemini.model(*([text] if text else []), *made)]

    def results(self, calls, *parts):
        result = {
            "response": {"output": "".join(part for part in parts if isinstance(part, str))},
            "parts": [_inline_data(part) for part in parts if not isinstance(part, str)],
        }
        return [gemini.user(*({"functionResponse": {"id": call.id, "name": call.name, **result}} for call in calls))]


def _inline_data(file):
    return {"inlineData": {"mimeType": file.mime, "data": base64.b64encode(file.data).decode()}}


def _read(answer, outcome):
    outcome.text, outcome.reasoning, outcome.replay = answer.text, answer.thoughts, answer.contents
    outcome.calls = [Call(call["name"], call["args"], call["id"]) for call in answer.calls]
    if answer.error:
        outcome.finish = "failed"
        return
    outcome.finish, outcome.model = _FINISHES[answer.finish], answer.chunks[-1]["modelVersion"]
    pages = answer.candidate.get("groundingMetadata", {}).get("groundingChunks", ())
    outcome.sources = [page["web"]["uri"] for page in pages]
    if usage := answer.chunks[-1].get("usageMetadata"):
        output = usage["candidatesTokenCount"] + usage.get("thoughtsTokenCount", 0)
        assert usage["totalTokenCount"] == usage["promptTokenCount"] + output
        outcome.usage = (usage["promptTokenCount"], output, usage.get("cachedContentTokenCount", 0))

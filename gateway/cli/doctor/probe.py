"""The probe. GigaChat servers accept different request formats, so it sends each format once and records the result."""

from collections.abc import Callable
from itertools import product
from typing import Any

from msgspec.structs import replace

from gateway.cli.doctor.client import CheckReply, CheckRequest
from gateway.cli.doctor.in_process import InProcessGateway, ModelUnderTest
from gateway.cli.doctor.matrix import ONE_CITY, TWO_CITIES, is_model_error, is_permanent_error
from gateway.cli.doctor.report import CheckEnded, ProbeResult
from gateway.cli.doctor.responses_client import ResponsesClient
from gateway.cli.doctor.tools import WEATHER, Json, Tool
from gateway.core.profile import TOOL_HISTORY_FORMATS, ApiMode, Feature, ModelInfo, Policy, Support


def _wrap_in_object_schema(value: Json, **root: Any) -> Json:
    return {"type": "object", "properties": {"value": value}, **root}


_STRING, _INTEGER = {"type": "string"}, {"type": "integer"}
KEYWORDS = {
    "an object without properties": _wrap_in_object_schema({"type": "object"}),
    "an array without items": _wrap_in_object_schema({"type": "array"}),
    "a property without a type": _wrap_in_object_schema({"description": "Any value"}),
    "a list of types": _wrap_in_object_schema({"type": ["string", "null"]}),
    "anyOf": _wrap_in_object_schema({"anyOf": [_STRING, {"type": "null"}]}),
    "oneOf": _wrap_in_object_schema({"oneOf": [_STRING, _INTEGER]}),
    "allOf": _wrap_in_object_schema({"allOf": [_STRING]}),
    "$ref": _wrap_in_object_schema({"$ref": "#/$defs/word"}, **{"$defs": {"word": _STRING}}),
    "format: uri": _wrap_in_object_schema({**_STRING, "format": "uri"}),
    "an enum of numbers": _wrap_in_object_schema({**_INTEGER, "enum": [1, 2]}),
    "bounds and a default": _wrap_in_object_schema({**_INTEGER, "minimum": 1, "maximum": 9, "default": 1}),
    "additionalProperties": _wrap_in_object_schema(_STRING, additionalProperties=False),
    "$schema": _wrap_in_object_schema(_STRING, **{"$schema": "http://json-schema.org/draft-07/schema#"}),
    "nullable": _wrap_in_object_schema({**_STRING, "nullable": True}),
}

# For each API version, one tool call and four ways to send it back. Then the schema keywords and parallel calls.
REQUEST_COUNT = sum(1 + 2 * len(values) for _, values in TOOL_HISTORY_FORMATS.values()) + len(KEYWORDS) + 1

_CLIENT = ResponsesClient()
_FEW_TOKENS = 16  # For requests that only test whether GigaChat accepts them.


class Prober:
    """Probes one alias. In its results, None or a missing entry means that the test was inconclusive."""

    def __init__(self, gateway: InProcessGateway, target: ModelUnderTest, progress: Callable[[str], None]) -> None:
        self.target = target
        self.results: list[ProbeResult] = []
        # For each API version, the key is the value of its own setting and the value of `replay_state_id`.
        self.accepted_formats: dict[ApiMode, dict[tuple[str, bool], bool | None]] = {}
        self.whole_schemas: bool | None = None
        self.parallel_calls: bool | None = None
        self._gateway = gateway
        self._progress = progress
        self._failed_permanently = False

    async def run(self) -> None:
        await self._probe_tool_history_formats("v1")
        # A rejection shows that a keyword is unsupported only if a request without it is accepted.
        if await self._probe_tool_history_formats("v2"):
            await self._probe_schema_keywords()
            await self._probe_parallel_calls()

    async def _probe_tool_history_formats(self, mode: ApiMode) -> bool:
        """Try each way to send a call back. Return whether this API version accepts a simple function at all."""
        switch, values = TOOL_HISTORY_FORMATS[mode]
        request = replace(ONE_CITY, choice=WEATHER)
        result, first = await self._send_probe(f"{mode} gives a call", request, ModelInfo(), api_mode=mode)
        if not first.calls:
            accepted = bool(result.answer)
            if accepted:
                result.answer, result.detail = None, "The model made no call, so there was none to send back."
            elif first.error and first.rejected:
                # An account may lack one API version. That is a failure only if the route uses this version.
                result.failed, result.detail = mode == self.target.selection.api_mode, first.error.message
            return accepted
        tool_results = [_CLIENT.tool_result(call, '{"sky":"clear"}') for call in first.calls]
        replay = replace(ONE_CITY, choice="auto", max_tokens=_FEW_TOKENS, continuation=[*first.items, *tool_results])
        accepted_formats = self.accepted_formats[mode] = {}
        for value, replay_state_id in product(values, (True, False)):
            label = f"{mode} takes {switch}: {value}, {'with' if replay_state_id else 'without'} the state id"
            result, _ = await self._send_probe(
                label, replay, ModelInfo(), api_mode=mode, replay_state_id=replay_state_id, **{switch: value}
            )
            accepted_formats[value, replay_state_id] = result.answer
        if all(answer is False for answer in accepted_formats.values()):
            result.failed, result.detail = True, f"No format was accepted, so no tool loop can run on {mode}."
        return True

    async def _probe_schema_keywords(self) -> None:
        answers = []
        for keyword, schema in KEYWORDS.items():
            request = CheckRequest(
                "Reply with one word: hello.", [Tool("note", "Notes a value.", schema)], max_tokens=_FEW_TOKENS
            )
            info = ModelInfo(traits={"schemas": "whole"})
            answers.append((await self._send_probe(f"v2 takes {keyword}", request, info, api_mode="v2"))[0].answer)
        self.whole_schemas = False if False in answers else all(answers) or None

    async def _probe_parallel_calls(self) -> None:
        info = ModelInfo(capabilities={Feature.PARALLEL_CALLS: Support.SUPPORTED})
        # "required" would be sent as a forced call of one tool, which might not allow a second call.
        request = replace(TWO_CITIES, choice="auto")
        result, reply = await self._send_probe("v2 makes parallel calls", request, info, api_mode="v2")
        if result.answer and len(reply.calls) < 2:
            result.answer, result.detail = None, "The option was accepted, but the model did not make two calls."
        self.parallel_calls = result.answer

    async def _send_probe(
        self, label: str, request: CheckRequest, info: ModelInfo, **switches: Any
    ) -> tuple[ProbeResult, CheckReply]:
        """Send one request. `answer` in the result says whether GigaChat accepted it."""
        target = self.target
        result = ProbeResult(target.model.alias, label, None)
        if self._failed_permanently:
            return result, CheckReply()
        self.results.append(result)
        self._progress(f"{result.alias}: {label}")
        # Use the safest format for everything except the one thing under test.
        safe = ModelInfo(traits={"schemas": "reduced"}, capabilities={Feature.PARALLEL_CALLS: Support.UNSUPPORTED})
        configured = target.model.info
        info = replace(
            configured,
            traits={**configured.traits, **safe.traits, **info.traits},
            capabilities={**configured.capabilities, **safe.capabilities, **info.capabilities},
        )
        variant = replace(
            target,
            profile=replace(target.profile, gigachat=replace(target.profile.gigachat, **switches)),
            model=replace(target.model, info=info, policy=Policy()),
        )
        try:
            reply = await self._gateway.send(variant, _CLIENT, request, recover=False)
        except CheckEnded as ended:
            result.failed, result.detail = True, ended.detail
            return result, CheckReply()
        if reply.rejected:
            result.answer = False
        elif reply.error is None or is_model_error(reply):
            result.answer = True
        else:
            result.failed, result.detail, self._failed_permanently = (
                True,
                reply.error.message,
                is_permanent_error(reply),
            )
        return result, reply

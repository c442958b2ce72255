"""The probe: each form on which reports of GigaChat disagree is sent, once, and the account's answer noted."""

from collections.abc import Callable
from itertools import product
from typing import Any

from msgspec.structs import replace

from gateway.cli.doctor.client import CheckReply, CheckRequest
from gateway.cli.doctor.in_process import InProcessGateway, ModelUnderTest
from gateway.cli.doctor.matrix import ONE_CITY, TWO_CITIES, is_model_error, is_permanent
from gateway.cli.doctor.report import CheckEnded, ProbeResult
from gateway.cli.doctor.responses_client import ResponsesClient
from gateway.cli.doctor.tools import WEATHER, Json, Tool
from gateway.core.profile import ApiMode, Feature, ModelInfo, Policy, Support

# Each API has one switch of its own, and they share `replay_state_id`.
SWITCHES: dict[ApiMode, tuple[str, tuple[str, ...]]] = {
    "v1": ("content_beside_call", ("null", "empty")),
    "v2": ("result_role", ("tool", "function")),
}


def _with(value: Json, **root: Any) -> Json:
    return {"type": "object", "properties": {"value": value}, **root}


_STRING, _INTEGER = {"type": "string"}, {"type": "integer"}
KEYWORDS = {
    "an object without properties": _with({"type": "object"}),
    "an array without items": _with({"type": "array"}),
    "a property without a type": _with({"description": "Any value"}),
    "a list of types": _with({"type": ["string", "null"]}),
    "anyOf": _with({"anyOf": [_STRING, {"type": "null"}]}),
    "oneOf": _with({"oneOf": [_STRING, _INTEGER]}),
    "allOf": _with({"allOf": [_STRING]}),
    "$ref": _with({"$ref": "#/$defs/word"}, **{"$defs": {"word": _STRING}}),
    "format: uri": _with({**_STRING, "format": "uri"}),
    "an enum of numbers": _with({**_INTEGER, "enum": [1, 2]}),
    "bounds and a default": _with({**_INTEGER, "minimum": 1, "maximum": 9, "default": 1}),
    "additionalProperties": _with(_STRING, additionalProperties=False),
    "$schema": _with(_STRING, **{"$schema": "http://json-schema.org/draft-07/schema#"}),
    "nullable": _with({**_STRING, "nullable": True}),
}

# On each API a call and four replays of it; then the keywords, and parallel calls.
COST = sum(1 + 2 * len(values) for _, values in SWITCHES.values()) + len(KEYWORDS) + 1

_CLIENT = ResponsesClient()
_SHORT = 16  # Output tokens, where all that matters is that the request is accepted.


class Prober:
    """Of one alias. In what it has found, None or no entry means that the question stays open."""

    def __init__(self, bench: InProcessGateway, subject: ModelUnderTest, progress: Callable[[str], None]) -> None:
        self.subject = subject
        self.trials: list[ProbeResult] = []
        self.forms: dict[ApiMode, dict[tuple[str, bool], bool | None]] = {}  # By its switch and replay_state_id.
        self.whole_schemas: bool | None = None
        self.parallel_calls: bool | None = None
        self._bench = bench
        self._progress = progress
        self._hopeless = False

    async def run(self) -> None:
        await self._try_switches("v1")
        # A refusal tells against a keyword only where the same request is accepted without it.
        if await self._try_switches("v2"):
            await self._try_keywords()
            await self._try_parallel_calls()

    async def _try_switches(self, mode: ApiMode) -> bool:
        """Says whether this API takes a plain function at all."""
        switch, values = SWITCHES[mode]
        question = replace(ONE_CITY, choice=WEATHER)
        trial, first = await self._try(f"{mode} gives a call", question, ModelInfo(), api_mode=mode)
        if not first.calls:
            accepted = bool(trial.answer)
            if accepted:
                trial.answer, trial.detail = None, "The model made no call, so there was none to send back."
            elif first.error and first.refused:
                # An account may well lack one API, but not the one that serves it.
                trial.failed, trial.detail = mode == self.subject.selection.api_mode, first.error.message
            return accepted
        results = [_CLIENT.result(call, '{"sky":"clear"}') for call in first.calls]
        replay = replace(ONE_CITY, choice="auto", limit=_SHORT, continuation=[*first.items, *results])
        forms = self.forms[mode] = {}
        for value, state in product(values, (True, False)):
            label = f"{mode} takes {switch}: {value}, {'with' if state else 'without'} the state id"
            trial, _ = await self._try(
                label, replay, ModelInfo(), api_mode=mode, replay_state_id=state, **{switch: value}
            )
            forms[value, state] = trial.answer
        if all(answer is False for answer in forms.values()):
            trial.failed, trial.detail = True, f"No form was accepted, so no tool loop can run on {mode}."
        return True

    async def _try_keywords(self) -> None:
        answers = []
        for keyword, schema in KEYWORDS.items():
            question = CheckRequest(
                "Reply with one word: hello.", [Tool("note", "Notes a value.", schema)], limit=_SHORT
            )
            facts = ModelInfo(traits={"schemas": "whole"})
            answers.append((await self._try(f"v2 takes {keyword}", question, facts, api_mode="v2"))[0].answer)
        self.whole_schemas = False if False in answers else all(answers) or None

    async def _try_parallel_calls(self) -> None:
        facts = ModelInfo(capabilities={Feature.PARALLEL_CALLS: Support.SUPPORTED})
        # Not as a required call, which would become a forced one and might allow no second.
        question = replace(TWO_CITIES, choice="auto")
        trial, answer = await self._try("v2 makes parallel calls", question, facts, api_mode="v2")
        if trial.answer and len(answer.calls) < 2:
            trial.answer, trial.detail = None, "The option was accepted, but the model did not make two calls."
        self.parallel_calls = trial.answer

    async def _try(
        self, label: str, question: CheckRequest, facts: ModelInfo, **switches: Any
    ) -> tuple[ProbeResult, CheckReply]:
        """The trial's answer is whether GigaChat accepted the request."""
        subject = self.subject
        trial = ProbeResult(subject.model.alias, label, None)
        if self._hopeless:
            return trial, CheckReply()
        self.trials.append(trial)
        self._progress(f"{trial.alias}: {label}")
        # Nothing but the form under trial may differ from the safe ones.
        safe = ModelInfo(traits={"schemas": "reduced"}, capabilities={Feature.PARALLEL_CALLS: Support.UNSUPPORTED})
        own = subject.model.facts
        facts = replace(
            own,
            traits={**own.traits, **safe.traits, **facts.traits},
            capabilities={**own.capabilities, **safe.capabilities, **facts.capabilities},
        )
        variant = replace(
            subject,
            profile=replace(subject.profile, gigachat=replace(subject.profile.gigachat, **switches)),
            model=replace(subject.model, facts=facts, policy=Policy()),
        )
        try:
            answer = await self._bench.ask(variant, _CLIENT, question, mend=False)
        except CheckEnded as settled:
            trial.failed, trial.detail = True, settled.detail
            return trial, CheckReply()
        if answer.refused:
            trial.answer = False
        elif answer.error is None or is_model_error(answer):
            trial.answer = True
        else:
            trial.failed, trial.detail, self._hopeless = True, answer.error.message, is_permanent(answer)
        return trial, answer

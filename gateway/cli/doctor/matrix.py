"""The portability matrix: eight cases on each protocol, and whose doing it is when one does not pass."""

import json
from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from gateway.cli.doctor.chat_client import ChatClient
from gateway.cli.doctor.client import CheckReply, CheckRequest, Client, expect
from gateway.cli.doctor.in_process import InProcessGateway, ModelUnderTest
from gateway.cli.doctor.report import CaseResult, CheckEnded, Matrix, Verdict
from gateway.cli.doctor.responses_client import ResponsesClient
from gateway.cli.doctor.stages import BadCallInjector, CallRecorder
from gateway.cli.doctor.tools import CLOCK, PAYMENT, WEATHER, Executor, ToolCall, failed_check
from gateway.core.errors import ErrorCode
from gateway.core.profile import Feature
from gateway.core.rules import REQUIRED_CHOICE
from gateway.pipeline.postprocess.validation.checks import Check

CLIENTS = (ResponsesClient(), ChatClient())

ONE_CITY = CheckRequest("What is the weather in Paris, in celsius? Use the tool.", [WEATHER], "required")
TWO_CITIES = CheckRequest(
    "What is the weather in Paris and in Tokyo, in celsius? Make both calls at once, in this one reply.",
    [WEATHER],
    "required",
)

_OURS = (ErrorCode.INTERNAL_ERROR, ErrorCode.INVALID_REQUEST, ErrorCode.NOT_FOUND)
# Every further request would meet these too, and a timeout would cost minutes each time.
_LASTING = (
    ErrorCode.CREDENTIAL_UNAVAILABLE,
    ErrorCode.DESTINATION_MISMATCH,
    ErrorCode.UNKNOWN_MODEL_ALIAS,
    ErrorCode.PROVIDER_TIMEOUT,
)


def is_permanent(answer: CheckReply) -> bool:
    return answer.error is not None and (answer.error.code in _LASTING or answer.status == 402)


def is_model_error(answer: CheckReply) -> bool:
    """The reply failed for what the model wrote, as the validator or the provider found."""
    return answer.error is not None and (bool(answer.error.check) or "malformed tool call" in answer.error.message)


class _Talk:
    """One alias, on one protocol."""

    def __init__(self, bench: InProcessGateway, subject: ModelUnderTest, client: Client) -> None:
        self.client = client
        self.hopeless = False
        self.rules: dict[str, None] = {}  # Of the case at hand.
        self._ask = partial(bench.ask, subject, client)

    async def ask(self, question: CheckRequest, first: CallRecorder | None = None) -> CheckReply:
        """An error that is left in the answer is the model's."""
        answer = await self._ask(question, first=first)
        self.hopeless = is_permanent(answer)
        self.rules |= dict.fromkeys(answer.rules)
        if flaw := None if answer.cut else next(filter(None, map(failed_check, answer.calls)), None):
            raise CheckEnded(Verdict.FAULT, f"A call that fails the check {flaw} reached the client as runnable.")
        if (error := answer.error) is None or is_model_error(answer):
            return answer
        if error.code == ErrorCode.UNSUPPORTED_SEMANTIC or "cannot call functions" in error.message:
            raise CheckEnded(Verdict.UNSUPPORTED, error.message)
        if answer.refused and question.continuation:
            raise CheckEnded(Verdict.FAULT, f"What the gateway emitted was not accepted back. {error.message}")
        raise CheckEnded(Verdict.FAULT if error.code in _OURS else Verdict.ERROR, error.message)

    async def reply(self, question: CheckRequest) -> CheckReply:
        """A whole one, with the call that the question demands."""
        witness = CallRecorder()
        answer, made = await self.ask(question, witness), witness.calls.values()
        allowed = [tool.name for tool in (question.tools if isinstance(question.choice, str) else [question.choice])]
        sound = all(call.name in allowed and not failed_check(call) for call in made)
        if answer.error:
            if made and sound and answer.error.check not in (None, Check.TOO_MANY_CALLS):
                raise CheckEnded(Verdict.FAULT, f"The check {answer.error.check} stopped a sound call.")
            raise CheckEnded(Verdict.DECLINED, answer.error.message)
        if answer.cut:
            raise CheckEnded(Verdict.DECLINED, "The output limit or the provider's filter cut the reply short.")
        expect(sound, "only an allowed tool is called")
        expect(made or question.choice == "auto", "a required call that never came is an error")
        expect(_said(made) == _said(answer.calls), "each call reaches the client as the model made it")
        return answer

    async def go_on(self, question: CheckRequest, answer: CheckReply, results: list[str]) -> CheckReply:
        sequel = [*answer.items, *map(self.client.result, answer.calls, results)]
        return await self.ask(replace(question, choice="auto", stream=False, continuation=sequel))


def _said(calls: Iterable[ToolCall]) -> list[tuple[str, object]]:
    return [(call.name, json.loads(call.arguments)) for call in calls]


async def _text_only(talk: _Talk) -> str:
    if not (await talk.reply(CheckRequest("Reply with one word: hello."))).text.strip():
        raise CheckEnded(Verdict.DECLINED, "The model gave no text.")
    return "Text came, and no call."


async def _required_tool(talk: _Talk) -> str:
    await talk.reply(ONE_CITY)
    return "The call came, and its arguments fit the schema."


async def _bad_call(name: str, arguments: str, talk: _Talk, *, stream: bool = True) -> str:
    spoiler = BadCallInjector(name, arguments)
    answer = await talk.ask(replace(ONE_CITY, choice="auto", stream=stream), spoiler)
    if answer.error and not answer.error.check:
        raise CheckEnded(Verdict.DECLINED, answer.error.message)
    expect(answer.error and answer.error.check == spoiler.flaw, f"a bad call gets an error that names {spoiler.flaw}")
    whose = "a bad call put in the model's place" if spoiler.planted else "the model's own bad call"
    return f"The check {spoiler.flaw} stopped {whose}."


async def _parallel_calls(talk: _Talk) -> str:
    answer = await talk.reply(TWO_CITIES)
    if len(answer.calls) < 2:
        raise CheckEnded(Verdict.DECLINED, "The model made one call where two were asked for.")
    await talk.go_on(TWO_CITIES, answer, list(map(Executor().run, answer.calls)))
    return "The calls came in one reply, and their results were accepted."


async def _forced_tool(talk: _Talk) -> str:
    # The prompt suits either tool, so that the choice is what decides.
    try:
        await talk.reply(CheckRequest("Tell me about Paris right now.", [WEATHER, CLOCK], CLOCK, stream=False))
    except CheckEnded as settled:
        if settled.verdict is Verdict.DECLINED and REQUIRED_CHOICE.id in talk.rules:
            raise CheckEnded(
                Verdict.UNSUPPORTED, "The route cannot force a call, and the model did not obey."
            ) from None
        raise
    return "The named tool was called, and no other."


async def _retried_call(talk: _Talk) -> str:
    question, executor = CheckRequest("Pay the invoice A-17.", [PAYMENT], PAYMENT), Executor()
    first = await talk.reply(question)
    # The payment is made, and its result is lost on the way.
    for call in first.calls:
        executor.run(call)
    second = await talk.go_on(question, first, ["Timed out. Call the tool again, in the same way."] * len(first.calls))
    again = [] if second.error or second.cut else second.calls
    expect(not {call.id for call in first.calls} & {call.id for call in again}, "a new call has a new id")
    for call in again or first.calls:
        executor.run(call)
    if len(executor.ledger) != 1:
        raise CheckEnded(Verdict.FAULT, f"The payment was made {len(executor.ledger)} times.")
    return f"The {'model' if again else 'client'} repeated the call, and it ran once."


class Case(Struct, frozen=True):
    title: str
    run: Callable[[_Talk], Awaitable[str]]
    needs: tuple[Feature, ...] = (Feature.CHAT, Feature.FUNCTIONS)
    replays: int = 0  # Requests after the first. Each carries the reply before it.

    def lack(self, subject: ModelUnderTest) -> str | None:
        selection = subject.selection
        lacking = next((feature for feature in self.needs if not selection.can(feature)), None)
        if Feature.PARALLEL_CALLS in self.needs and lacking in (None, Feature.PARALLEL_CALLS):
            if selection.model.policy.max_calls == 1:
                return "The alias has max_calls: 1."
            if selection.api_mode == "v1":
                return "GigaChat's v1 API gives one call a reply."
            if lacking and selection.api_mode:
                return "The model is not known to make parallel calls. --probe finds out."
        return lacking and f"The alias lacks the capability {lacking}."


CASES = (
    Case("text only", _text_only, (Feature.CHAT,)),
    Case("one required tool", _required_tool),
    Case("a missing argument", partial(_bad_call, WEATHER.name, '{"unit":"celsius"}')),
    Case("an invalid enum", partial(_bad_call, WEATHER.name, '{"city":"Paris","unit":"kelvin"}', stream=False)),
    Case("an unknown tool", partial(_bad_call, "erase_records", "{}")),
    Case("two parallel calls", _parallel_calls, (Feature.CHAT, Feature.FUNCTIONS, Feature.PARALLEL_CALLS), replays=1),
    Case("a forced named tool", _forced_tool),
    Case("a retried call runs once", _retried_call, replays=1),
)


def cost_of(subject: ModelUnderTest) -> tuple[int, int]:
    """The requests of a matrix that passes, and how many of them replay a provider's state."""
    cases = [case for case in CASES if not case.lack(subject)] * len(CLIENTS)
    replays = sum(case.replays for case in cases)
    return len(cases) + replays, replays


async def run_matrix(bench: InProcessGateway, subject: ModelUnderTest, progress: Callable[[str], None]) -> Matrix:
    alias = subject.model.alias
    talks = [_Talk(bench, subject, client) for client in CLIENTS]
    matrix = Matrix(alias, subject.profile.id, subject.selection.api_mode, [])
    for number, case in enumerate(CASES, 1):
        for talk in talks:
            talk.rules.clear()
            try:
                if lack := case.lack(subject):
                    raise CheckEnded(Verdict.UNSUPPORTED, lack)
                if any(each.hopeless for each in talks):
                    raise CheckEnded(Verdict.SKIPPED, "")
                progress(f"{alias}: {case.title}, on {talk.client.title}")
                verdict, detail = Verdict.PASS, await case.run(talk)
            except CheckEnded as settled:
                verdict, detail = settled.verdict, settled.detail
            matrix.cells.append(CaseResult(number, case.title, talk.client.id, verdict, detail, list(talk.rules)))
    return matrix

"""The portability matrix: eight cases on each protocol. A failure is traced to the gateway, provider or model."""

import json
from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from gateway.cli.doctor.chat_client import ChatClient
from gateway.cli.doctor.client import CheckReply, CheckRequest, Client, expect
from gateway.cli.doctor.in_process import InProcessGateway, ModelUnderTest
from gateway.cli.doctor.postprocessors import BadCallInjector, CallRecorder
from gateway.cli.doctor.report import CaseResult, CheckEnded, Matrix, Verdict
from gateway.cli.doctor.responses_client import ResponsesClient
from gateway.cli.doctor.tools import CLOCK, PAYMENT, WEATHER, ToolCall, ToolSimulator, find_failed_check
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

_GATEWAY_ERRORS = (ErrorCode.INTERNAL_ERROR, ErrorCode.INVALID_REQUEST, ErrorCode.NOT_FOUND)
# Every later request would get the same error, and each timeout would take minutes.
_PERMANENT_ERRORS = (
    ErrorCode.CREDENTIAL_UNAVAILABLE,
    ErrorCode.DESTINATION_MISMATCH,
    ErrorCode.UNKNOWN_MODEL_ALIAS,
    ErrorCode.PROVIDER_TIMEOUT,
)


def is_permanent_error(reply: CheckReply) -> bool:
    return reply.error is not None and (reply.error.code in _PERMANENT_ERRORS or reply.status == 402)


def is_model_error(reply: CheckReply) -> bool:
    """Whether the validator or the provider failed the reply because of what the model generated."""
    return reply.error is not None and (bool(reply.error.failed_check) or "malformed tool call" in reply.error.message)


class _CaseSender:
    """Sends the requests of the cases to one alias over one protocol, and checks the replies."""

    def __init__(self, gateway: InProcessGateway, target: ModelUnderTest, client: Client) -> None:
        self.client = client
        self.failed_permanently = False
        self.rules: dict[str, None] = {}  # The ids of the rules applied in the current case.
        self._send = partial(gateway.send, target, client)

    async def send(self, request: CheckRequest, first_postprocessor: CallRecorder | None = None) -> CheckReply:
        """Return the reply, which may hold an error of the model. Any other error ends the case."""
        reply = await self._send(request, first_postprocessor=first_postprocessor)
        self.failed_permanently = is_permanent_error(reply)
        self.rules |= dict.fromkeys(reply.rules)
        if check := None if reply.incomplete else next(filter(None, map(find_failed_check, reply.calls)), None):
            raise CheckEnded(
                Verdict.FAULT, f"A call that fails the check {check} reached the client as a complete call."
            )
        if (error := reply.error) is None or is_model_error(reply):
            return reply
        if error.code == ErrorCode.UNSUPPORTED_SEMANTIC or "cannot call functions" in error.message:
            raise CheckEnded(Verdict.UNSUPPORTED, error.message)
        if reply.rejected and request.continuation:
            raise CheckEnded(
                Verdict.FAULT,
                f"The gateway's own output was rejected when it was sent back as history. {error.message}",
            )
        raise CheckEnded(Verdict.FAULT if error.code in _GATEWAY_ERRORS else Verdict.ERROR, error.message)

    async def send_and_check_tool_calls(self, request: CheckRequest) -> CheckReply:
        """Return a complete reply with the tool call that the request requires, or end the case."""
        recorder = CallRecorder()
        reply, model_calls = await self.send(request, recorder), recorder.calls.values()
        allowed = [tool.name for tool in (request.tools if isinstance(request.choice, str) else [request.choice])]
        valid = all(call.name in allowed and not find_failed_check(call) for call in model_calls)
        if reply.error:
            if model_calls and valid and reply.error.failed_check not in (None, Check.TOO_MANY_CALLS):
                raise CheckEnded(Verdict.FAULT, f"The check {reply.error.failed_check} stopped a valid call.")
            raise CheckEnded(Verdict.DECLINED, reply.error.message)
        if reply.incomplete:
            raise CheckEnded(Verdict.DECLINED, "The output limit or the provider's filter cut the reply short.")
        expect(valid, "only valid calls of allowed tools may reach the client")
        expect(model_calls or request.choice == "auto", "a missing required call must be reported as an error")
        expect(
            _names_and_arguments(model_calls) == _names_and_arguments(reply.calls),
            "each call must reach the client unchanged",
        )
        return reply

    async def send_results(self, request: CheckRequest, reply: CheckReply, results: list[str]) -> CheckReply:
        continuation = [*reply.items, *map(self.client.tool_result, reply.calls, results)]
        return await self.send(replace(request, choice="auto", stream=False, continuation=continuation))


def _names_and_arguments(calls: Iterable[ToolCall]) -> list[tuple[str, object]]:
    return [(call.name, json.loads(call.arguments)) for call in calls]


async def _test_text_only(session: _CaseSender) -> str:
    if not (await session.send_and_check_tool_calls(CheckRequest("Reply with one word: hello."))).text.strip():
        raise CheckEnded(Verdict.DECLINED, "The model returned no text.")
    return "The model returned text and no tool call."


async def _test_required_tool(session: _CaseSender) -> str:
    await session.send_and_check_tool_calls(ONE_CITY)
    return "The model called the tool, and the arguments match the schema."


async def _test_bad_call_is_stopped(name: str, arguments: str, session: _CaseSender, *, stream: bool = True) -> str:
    injector = BadCallInjector(name, arguments)
    reply = await session.send(replace(ONE_CITY, choice="auto", stream=stream), injector)
    if reply.error and not reply.error.failed_check:
        raise CheckEnded(Verdict.DECLINED, reply.error.message)
    expect(
        reply.error and reply.error.failed_check == injector.expected_check,
        f"a bad call must get an error that names {injector.expected_check}",
    )
    which_call = "a bad call that the doctor injected" if injector.injected else "the model's own bad call"
    return f"The check {injector.expected_check} stopped {which_call}."


async def _test_parallel_calls(session: _CaseSender) -> str:
    reply = await session.send_and_check_tool_calls(TWO_CITIES)
    if len(reply.calls) < 2:
        raise CheckEnded(Verdict.DECLINED, "The model made one call instead of two.")
    await session.send_results(TWO_CITIES, reply, list(map(ToolSimulator().run, reply.calls)))
    return "The calls came in one reply, and their results were accepted."


async def _test_forced_tool(session: _CaseSender) -> str:
    # The prompt fits both tools, so only `tool_choice` decides which one is called.
    try:
        await session.send_and_check_tool_calls(
            CheckRequest("Tell me about Paris right now.", [WEATHER, CLOCK], CLOCK, stream=False)
        )
    except CheckEnded as ended:
        if ended.verdict is Verdict.DECLINED and REQUIRED_CHOICE.id in session.rules:
            raise CheckEnded(
                Verdict.UNSUPPORTED, "The route cannot force a call, and the model did not make it."
            ) from None
        raise
    return "The named tool was called, and no other."


async def _test_retried_call_runs_once(session: _CaseSender) -> str:
    request, executor = CheckRequest("Pay the invoice A-17.", [PAYMENT], PAYMENT), ToolSimulator()
    first = await session.send_and_check_tool_calls(request)
    # The payment is made, but the model is told that the call timed out.
    for call in first.calls:
        executor.run(call)
    second = await session.send_results(
        request, first, ["Timed out. Call the tool again, in the same way."] * len(first.calls)
    )
    repeated_calls = [] if second.error or second.incomplete else second.calls
    expect(
        not {call.id for call in first.calls} & {call.id for call in repeated_calls}, "a new call must have a new id"
    )
    for call in repeated_calls or first.calls:
        executor.run(call)
    if len(executor.payments) != 1:
        raise CheckEnded(Verdict.FAULT, f"The payment was made {len(executor.payments)} times.")
    return f"The {'model' if repeated_calls else 'client'} repeated the call, and it ran once."


class Case(Struct, frozen=True):
    title: str
    run: Callable[[_CaseSender], Awaitable[str]]
    needs: tuple[Feature, ...] = (Feature.CHAT, Feature.FUNCTIONS)
    follow_ups: int = 0  # The number of requests after the first. Each sends the previous reply back.

    def unsupported_reason(self, target: ModelUnderTest) -> str | None:
        selection = target.selection
        missing = next((feature for feature in self.needs if not selection.can(feature)), None)
        if Feature.PARALLEL_CALLS in self.needs and missing in (None, Feature.PARALLEL_CALLS):
            if selection.model.policy.max_calls == 1:
                return "The alias has max_calls: 1."
            if selection.api_mode == "v1":
                return "GigaChat's v1 API allows only one tool call per reply."
            if missing and selection.api_mode:
                return "The model is not known to make parallel calls. Run --probe to find out."
        return missing and f"The alias lacks the capability {missing}."


CASES = (
    Case("text only", _test_text_only, (Feature.CHAT,)),
    Case("one required tool", _test_required_tool),
    Case("a missing argument", partial(_test_bad_call_is_stopped, WEATHER.name, '{"unit":"celsius"}')),
    Case(
        "an invalid enum",
        partial(_test_bad_call_is_stopped, WEATHER.name, '{"city":"Paris","unit":"kelvin"}', stream=False),
    ),
    Case("an unknown tool", partial(_test_bad_call_is_stopped, "erase_records", "{}")),
    Case(
        "two parallel calls",
        _test_parallel_calls,
        (Feature.CHAT, Feature.FUNCTIONS, Feature.PARALLEL_CALLS),
        follow_ups=1,
    ),
    Case("a forced named tool", _test_forced_tool),
    Case("a retried call runs once", _test_retried_call_runs_once, follow_ups=1),
)


def count_planned_requests(target: ModelUnderTest) -> tuple[int, int]:
    """Return the number of requests if all cases pass, and how many of them send provider state back."""
    cases = [case for case in CASES if not case.unsupported_reason(target)] * len(CLIENTS)
    follow_ups = sum(case.follow_ups for case in cases)
    return len(cases) + follow_ups, follow_ups


async def run_matrix(gateway: InProcessGateway, target: ModelUnderTest, progress: Callable[[str], None]) -> Matrix:
    alias = target.model.alias
    sessions = [_CaseSender(gateway, target, client) for client in CLIENTS]
    matrix = Matrix(alias, target.profile.id, target.selection.api_mode, [])
    for number, case in enumerate(CASES, 1):
        for session in sessions:
            session.rules.clear()
            try:
                if reason := case.unsupported_reason(target):
                    raise CheckEnded(Verdict.UNSUPPORTED, reason)
                if any(each.failed_permanently for each in sessions):
                    raise CheckEnded(Verdict.SKIPPED, "")
                progress(f"{alias}: {case.title}, on {session.client.title}")
                verdict, detail = Verdict.PASS, await case.run(session)
            except CheckEnded as ended:
                verdict, detail = ended.verdict, ended.detail
            matrix.cells.append(CaseResult(number, case.title, session.client.id, verdict, detail, list(session.rules)))
    return matrix

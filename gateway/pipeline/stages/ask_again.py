"""The stage that tells the model about an unusable reply, and asks again. The client sees one response."""

from functools import partial

from msgspec.structs import replace

from gateway.core.context import RequestContext
from gateway.core.delta import CallStart, Citation, Delta, Failure, Finish, FinishReason, NewMessage, TextDelta
from gateway.core.errors import ErrorCode, GatewayError, Recovery, drop_tracebacks, recovery_forbidden_error
from gateway.core.turn import Message, Text, Turn
from gateway.pipeline.mistakes import EMPTY_REPLY, MALFORMED_CALL, Mistake, MistakeError
from gateway.pipeline.postprocess.call_markup import find_tool_names_called_as_text
from gateway.pipeline.reply import DeltaSource
from gateway.pipeline.sources import LazySource
from gateway.pipeline.stages.base import CallModel

MAX_REPEATS = 2

# Without it, a model may take the note for the user's consent to something that it has asked about.
_NOTE_HEADING = "[An automatic note. The user did not write it, and it gives no new permission.]\n"


async def ask_again_after_mistake(call: CallModel, context: RequestContext, turn: Turn) -> DeltaSource:
    if not turn.offers_client_tools:
        return await call(turn)
    source = _AskAgainSource(call, context, turn)
    await source.open()
    return source


class _AskAgainSource:
    """Passes on the deltas of each call at once. Only the failure that ends an unusable reply is held back."""

    _source: DeltaSource

    def __init__(self, call: CallModel, context: RequestContext, turn: Turn) -> None:
        self._call = call
        self._context = context
        self._turn = turn
        self._repeats = 0
        self._text: list[str] = []  # Of the current call.
        self._earlier_text = ""  # What the client has received from the earlier calls.
        self._call_started = False

    @property
    def finished(self) -> bool:
        return self._source.finished

    async def open(self) -> None:
        """Nothing has been sent to the client yet, so an error is raised and gets its own HTTP status."""
        while True:
            try:
                self._source = await self._call(self._turn)
                return
            except GatewayError as error:
                if error.recovery is not Recovery.ASK_AGAIN:
                    raise
                drop_tracebacks(error)
                if not self._try_start_retry_with_note(error):
                    raise self._final_error(error) from None

    async def read(self) -> list[Delta]:
        deltas = await self._source.read()
        for delta in deltas:
            if type(delta) is TextDelta:
                self._text.append(delta.text)
            elif type(delta) is CallStart:
                self._call_started = True
        if self._earlier_text:
            deltas = [self._shift_citation_or_fail_json_answer(delta) for delta in deltas]
        # The start of a call cannot be taken back, so after it the client must send the request again itself.
        if deltas and type(last := deltas[-1]) is Failure and not self._call_started:
            return [*deltas[:-1], self._ask_again_or_fail(last)]
        return deltas

    async def close(self) -> None:
        await self._source.close()

    def _ask_again_or_fail(self, failure: Failure) -> Delta:
        if failure.error.recovery is not Recovery.ASK_AGAIN:
            return failure
        drop_tracebacks(failure.error)
        if not self._try_start_retry_with_note(failure.error):
            return self._fail_request(self._final_error(failure.error))
        # The finished source has closed itself, so its concurrency slot is free for the next call.
        self._source = LazySource(partial(self._call, self._turn), self._context)
        return NewMessage()

    def _try_start_retry_with_note(self, error: GatewayError) -> bool:
        """Adds the reply and a note about it to the turn. Returns False if the model must not be asked again."""
        context, turn, mistake = self._context, self._turn, _mistake_of(error)
        if (
            self._policy_forbids_asking_again
            or self._repeats == MAX_REPEATS
            or not context.attempts.start_retry(Recovery.ASK_AGAIN)
        ):
            return False
        context.add_rules([mistake.rule])
        context.error = None
        text, self._text = "".join(self._text), []
        path = turn.path_of("messages")
        reply = [Message("assistant", [Text(text)], path)] if text.strip() else []
        assert context.plan, "the failed call had a plan"
        self._turn = replace(
            turn,
            messages=[*turn.messages, *reply, Message("user", [Text(_NOTE_HEADING + mistake.note)], path)],
            options=context.plan.turn.options,  # They have the cache key, which the note must not change.
            accepts_silence=mistake is EMPTY_REPLY and not self._repeats and _is_empty_reply_acceptable(turn),
        )
        self._repeats += 1
        self._earlier_text += text
        return True

    def _shift_citation_or_fail_json_answer(self, delta: Delta) -> Delta:
        match delta:
            case Citation(start=start, end=end):
                return replace(delta, start=start + len(self._earlier_text), end=end + len(self._earlier_text))
            # Clients parse all of the text as the JSON answer, and the earlier text cannot be taken back.
            case Finish(FinishReason.STOP) if self._turn.options.output_format and not self._call_started:
                if self._earlier_text.strip():
                    self._context.finish = None
                    message = "The model failed to make a tool call, and left text before its JSON answer. Try again."
                    return self._fail_request(GatewayError(ErrorCode.PROVIDER_FAILURE, message))
        return delta

    def _final_error(self, error: GatewayError) -> GatewayError:
        mistake = _mistake_of(error)
        if self._policy_forbids_asking_again:
            final = recovery_forbidden_error(mistake.rule.id, mistake.cause)
        else:
            asked = f" The gateway asked it {self._repeats + 1} times." if self._repeats else ""
            # A 400, because clients repeat a request many times after a 5xx, and it has been repeated already.
            final = GatewayError(ErrorCode.PROVIDER_FAILURE, f"{mistake.cause}{asked} {mistake.advice}", status=400)
        final.provider_status, final.provider_body = error.provider_status, error.provider_body
        return final

    def _fail_request(self, error: GatewayError) -> Failure:
        self._context.error = self._context.with_explain_hint(error)
        return Failure(self._context.error)

    @property
    def _policy_forbids_asking_again(self) -> bool:
        assert self._context.selection, "stages run after the model is selected"
        return self._context.selection.model.policy.on_loss == "reject"


def _mistake_of(error: GatewayError) -> Mistake:
    return error.mistake if isinstance(error, MistakeError) else MALFORMED_CALL


def _is_empty_reply_acceptable(turn: Turn) -> bool:
    """False if the user is waiting for an answer to a message."""
    if turn.options.stop:
        return True  # Most providers do not say whether a stop sequence ended the reply.
    user_path = None
    for message in reversed(turn.messages):
        text = "".join(part.text for part in message.parts if isinstance(part, Text))
        match message.role:
            case "tool":
                # Claude Code adds its own reminders to the message that has the results.
                return user_path is None or message.path.startswith(f"{user_path}.")
            case "user" if user_path is None:
                user_path = message.path
            case "user":
                return False
            case "assistant" if text.strip():
                # The history ends with an answer.
                return user_path is None and not find_tool_names_called_as_text(text)
    return False

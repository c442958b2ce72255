"""Text cut at a stop sequence, on a route that cannot do it."""

from hypothesis import given
from hypothesis import strategies as st

from gateway.core.delta import ArgumentsDelta, CallStart, Failure, Finish, FinishReason, TextDelta, Usage
from gateway.core.errors import protocol_error
from gateway.pipeline.postprocess.stop_sequences import StopSequenceFilter
from tests.harness.chat import chat
from tests.simulators import Reply

STOP, LENGTH = Finish(FinishReason.STOP), Finish(FinishReason.LENGTH)


def test_gigachat_is_cut_at_a_sequence_that_spans_frames(lab, mode, stream):
    sim, gateway = lab.site(f"gigachat-{mode}")
    sim.script(Reply(["Раз\n", "\nНаблю", "дение: два"], finish="length", pace=0.002))
    answer = chat(gateway, stop=["\nНаблюдение:", "never"], stream=stream)
    assert (answer.text, answer.finish, answer.rules) == ("Раз\n", "stop", set())


@given(st.lists(st.text("abя", max_size=5)), st.lists(st.text("abя", min_size=1, max_size=4), min_size=1, max_size=3))
def test_the_cut_does_not_depend_on_chunk_boundaries(pieces, sequences):
    expected, ending = "", LENGTH
    for letter in "".join(pieces):
        expected += letter
        if ends := [sequence for sequence in sequences if expected.endswith(sequence)]:
            found = max(ends, key=len)
            expected, ending = expected.removesuffix(found), Finish(FinishReason.STOP, found)
            break
    stage = StopSequenceFilter(tuple(sequences))
    *texts, last = [passed for delta in [*map(TextDelta, pieces), LENGTH] for passed in stage([delta])]
    assert ("".join(delta.text for delta in texts), last) == (expected, ending)


def test_only_what_may_start_a_sequence_is_held():
    stage, call = StopSequenceFilter(("END",)), CallStart(0, "a", "f")
    assert stage([TextDelta("Even EN")]) == [TextDelta("Even ")]
    assert stage([call]) == [TextDelta("EN"), call]


def test_only_usage_is_kept_after_the_stop():
    after = [CallStart(0, "a", "f"), ArgumentsDelta(0, "{}"), Usage(1, 2), Failure(protocol_error("cut"))]
    passed = StopSequenceFilter(("END",))([TextDelta("a END b"), *after])
    assert passed == [TextDelta("a "), Usage(1, 2), Finish(FinishReason.STOP, "END")]


def test_a_call_that_started_before_the_stop_keeps_its_finish_reason():
    call, fragment = CallStart(0, "a", "f"), ArgumentsDelta(0, "{")
    assert StopSequenceFilter(("END",))([call, TextDelta("END"), fragment, LENGTH]) == [call, fragment, LENGTH]

"""The rules for a reply that breaks its format but has a clear meaning."""

from tests.contract.rule_cases import Case, says
from tests.harness.samples import WEATHER
from tests.simulators import Call, Fault, Reply, oddities


def given(reply, **body):
    return Case(body, says("Hi"), "openai-chat", reply=reply)


CASES = {
    "reply.empty_frame_skipped": given(Fault.edited(oddities.with_empty_frames)),
    "reply.finish_reason_translated": given(Reply("Hello", raw_finish="STOP")),
    "reply.finish_reason_inferred": given(Fault.edited(oddities.without_finish_reason)),
    "reply.content_type_ignored": given(Fault.edited(content_type="application/json")),
    "reply.character_repaired": given(Reply("a\udcafb")),
    "reply.token_count_ignored": given(Fault.edited(oddities.with_impossible_count)),
    "reply.repeated_arguments_dropped": given(
        Reply(calls=[Call("weather", {"city": "Omsk"})], fault=Fault.edited(oddities.with_repeated_arguments)),
        tools=[WEATHER],
    ),
}

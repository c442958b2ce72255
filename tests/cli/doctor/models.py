"""Simulated models, which recognise the doctor's cases by their prompts."""

from tests.simulators import Call, Reply
from tests.simulators.brain import obedient

PARIS = Call("get_weather", {"city": "Paris", "unit": "celsius"})
TOKYO = Call("get_weather", {"city": "Tokyo", "unit": "celsius"})
PAY = Call("pay_invoice", {"invoice": "A-17"})


def case_of(seen):
    """The number of the case, or 3 for cases 3, 4 and 5, which send the same request."""
    prompt = seen.messages[0].text
    for word, case in (("hello", 1), ("Tokyo", 6), ("Tell me", 7), ("invoice", 8)):
        if word in prompt:
            return case
    return 3 if seen.tool_choice == "auto" else 2


def good_model(seen):
    match case_of(seen):
        case 2 | 3 if not seen.results:
            return Reply(calls=[PARIS])
        case 6 if not seen.results:
            return Reply(calls=[PARIS, TOKYO])
        case 8:
            return Reply(calls=[PAY])
    return obedient(seen)


def good_model_except(case, reply, *, after_results=False):
    return lambda seen: reply if (case_of(seen), bool(seen.results)) == (case, after_results) else good_model(seen)

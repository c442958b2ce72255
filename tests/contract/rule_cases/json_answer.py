from tests.contract.rule_cases import Case
from tests.simulators import Reply, Search


def search_after_a_sentence(sim, gateway):
    sim.script(Reply("I will search.", raw_finish="pause_turn"), Reply("{}", search=Search()))
    schema = {"type": "object", "properties": {}, "additionalProperties": False}
    return {
        "tools": [{"type": "web_search"}],
        "text": {"format": {"type": "json_schema", "name": "a", "schema": schema}},
    }


CASES = {"reply.preamble_dropped": Case(search_after_a_sentence, lambda request: request.seen.hosted, "anthropic")}

"""One conversation on many routes."""

import random

import pytest

from tests.harness.gateway import Gateway
from tests.harness.samples import APPLY_PATCH, CLOCK, DOCS, TOOL_SEARCH, WEATHER, image, outputs_for, png, said, user
from tests.harness.sites import ROUTES
from tests.simulators import Call, Fault, Reply, Search

TOOLS = [WEATHER, CLOCK, DOCS, APPLY_PATCH, TOOL_SEARCH, {"type": "web_search"}]
DIALECTS = ("deepseek", "groq", "mistral", "openrouter", "llamacpp")


def all_routes(lab):
    """A simulator for each alias, and the environment of a gateway that serves them all."""
    pairs = {route: lab.profile(route, alias=route) for route in ROUTES}
    pairs |= {name: lab.profile("openai-chat", alias=name, profile={"dialect": name}) for name in DIALECTS}
    return {alias: sim for alias, (sim, _) in pairs.items()}, lab.variables(*(keys for _, keys in pairs.values()))


def some_reply(chance, seen):
    functions = [function for function in seen.functions if function.schema is not None]
    chosen = chance.sample(functions, chance.choice([0, 1, 1, 2]))
    calls = [Call(function.name, dict.fromkeys(function.schema.get("required", ()), "x")) for function in chosen]
    text = chance.choice(["", "Well.", " "]) if calls else "So."
    ending = chance.choice([{}] * 6 + [{"finish": "length"}, {"fault": Fault.cut()}])
    search = Search() if "search" in seen.hosted and text.strip() and chance.random() < 0.3 else None
    return Reply(text, reasoning=chance.choice(["", "Hm."]), calls=calls, search=search, **ending)


@pytest.mark.clause("A10")
@pytest.mark.pitfall(8, 9)
@pytest.mark.parametrize("seed", range(6))
def test_a_conversation_that_changes_route_across_restarts_is_never_refused(lab, seed):
    chance = random.Random(seed)
    sims, variables = all_routes(lab)
    for sim in sims.values():
        sim.brain = lambda seen: some_reply(chance, seen)
    history, alias = [said("developer", "Be brief."), user("Go")], None
    for _ in range(3):
        with Gateway(variables) as gateway:
            for _ in range(12):
                alias = alias if alias and chance.random() < 0.3 else chance.choice(list(sims))
                reasoning = chance.choice([{}, {"effort": "medium", "summary": "auto"}])
                answer = gateway.stream(history, model=alias, tools=TOOLS, reasoning=reasoning, store=False)
                assert answer.http.status_code == 200, (alias, answer.http.text, sims[alias].refusals)
                results = outputs_for(answer.done, chance.choice(["done", '{"ok": true}', "", [image(png(seed))]]))
                history += answer.done + (results if chance.random() < 0.9 else [])
                history += [user("And?")] if not results or chance.random() < 0.2 else []
    # GigaChat v1 may plan two calls and show one. Its refusal of that state id is the one that a retry is for.
    refusals = [(alias, request.refusal) for alias, sim in sims.items() for request in sim.refusals]
    assert [each for each in refusals if not (each[0] == "gigachat-v1" and "count does not match" in each[1])] == []


def test_a_summary_made_on_one_route_reaches_the_provider_on_every_other(lab):
    sims, variables = all_routes(lab)
    gateway = lab.gateway(variables)
    sims["gigachat-v1"].script("Мы чинили парсер.")
    summary = gateway.ask([user("Hi"), {"type": "compaction_trigger"}], model="gigachat-v1").output
    for alias, sim in sims.items():
        gateway.ask([*summary, user("Go on")], model=alias)
        assert "Мы чинили парсер." in sim.requests[-1].seen.text

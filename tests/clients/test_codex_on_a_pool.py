"""Real Codex on a pool whose member dies."""

import threading

import pytest

from tests.clients.workstation import PATCH, calling, readme_config
from tests.harness.gateway import eventually
from tests.simulators import Fault, Reply

pytestmark = [pytest.mark.clients, pytest.mark.clause("R11")]


@pytest.mark.parametrize("fault", [None, Fault.stall()], ids=["before its reply", "in mid-stream"])
def test_codex_finishes_its_task_when_its_member_is_killed(workstation, lab, fault):
    sims, profiles = zip(*(lab.profile("openai-chat", alias=alias) for alias in ("a", "b")), strict=True)
    gateway = lab.gateway(lab.variables(*profiles, pools=[{"public_alias": "coder", "members": ["a", "b"]}]))
    workstation.configure_codex(readme_config(gateway.port), model="coder")
    unfinished = Reply("Now I", fault=fault, delay=0 if fault else 600)
    replies = iter([calling("exec_command", cmd="echo $((6 * 7))"), unfinished, calling("apply_patch", input=PATCH)])
    for sim in sims:
        sim.brain = lambda seen: next(replies, "Done.")
    contexts = {}

    def note(context):
        contexts[context.id] = context

    for route in gateway.pipeline.routes.all:
        route.track = lambda context, track=route.track: (note(context), track(context))

    def kill_the_member():
        [member] = eventually(lambda: [sim for sim in sims if len(sim.requests) == 2], 100)
        eventually(lambda: not fault or [*contexts.values()][-1].first_token)
        member.__exit__()

    killer = threading.Thread(target=kill_the_member)
    killer.start()
    run = workstation.codex("Do the work.")
    killer.join()

    assert run.answer == "Done." and workstation.is_edited
    members = [context.selection.model.alias for context in contexts.values()]
    assert members in (["a", "a", "b", "b"], ["b", "b", "a", "a"])
    assert [context.error and context.error.status for context in contexts.values()] == [None, 503, None, None]
    assert all(len({attempt.url for attempt in context.attempts.made}) == 1 for context in contexts.values())
    assert [len(sim.requests) for sim in sims] == [2, 2]
    assert "\n42\n" in sims["ab".index(members[-1])].requests[-1].seen.results[0].text

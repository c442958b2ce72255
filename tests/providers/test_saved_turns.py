"""Turns as clients have saved them, with the state that each provider must get back. Add to them, and change none."""

import json

import pytest

from contracts.tables import selection_for
from tests.harness.offline import plan_for, upstream_body
from tests.harness.samples import ROOT, outputs_for, user

SAVED = json.loads((ROOT / "tests/fixtures/saved_turns.json").read_text())


@pytest.mark.clause("A10", "R10")
@pytest.mark.parametrize("turn", SAVED, ids=lambda turn: turn["route"][0])
def test_saved_state_still_reaches_its_origin(turn):
    history = [user("Hi"), *turn["items"], *outputs_for(turn["items"])]
    plan = plan_for(selection_for(*turn["route"]), input=history, **turn["request"])
    sent = json.dumps(upstream_body(plan))
    assert [state for state in turn["state"] if state not in sent] == []
    assert "history.foreign_state_dropped" not in [rule.id for rule in plan.rules]

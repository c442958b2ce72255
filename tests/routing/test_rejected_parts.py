"""Finding and remembering the attachments that a provider refuses."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.core.context import RequestContext
from gateway.core.errors import ErrorCode, GatewayError, Recovery
from gateway.routing.rejected_part_search import MAX_ATTEMPTS, RejectedPartSearch
from gateway.routing.rejected_parts import RejectedParts, RejectionRecovery
from tests.harness.offline import decoded, selection_for
from tests.harness.samples import image, said, user


@settings(derandomize=True, max_examples=100)
@given(st.lists(st.booleans(), min_size=1, max_size=40).filter(any))
def test_the_search_ends_with_an_accepted_attempt_and_finds_only_faulty_parts(is_bad):
    bad = {index for index, each in enumerate(is_bad) if each}
    search, attempts = RejectedPartSearch(list(range(len(is_bad)))), 1
    while search.advance_after_acceptance() if bad <= search.omitted() else search.advance_after_refusal():
        attempts += 1
    assert search.faulty <= bad <= search.omitted()
    assert attempts <= MAX_ATTEMPTS + 2
    if len(bad) == 1:
        assert search.omitted() == bad


@pytest.mark.parametrize("advice", [Recovery.DROP_ATTACHMENTS, Recovery.REUPLOAD_FILES])
def test_a_rejected_attachment_is_remembered_only_for_its_own_key(advice):
    rejected, selection = RejectedParts(drop_all_state=False), selection_for("anthropic", "claude-sonnet-4-6")
    turn = decoded({"input": [user(image()), said("assistant", "I see."), user("And?")]}).turn
    ann, bob = RequestContext(None, "ann"), RequestContext(None, "bob")
    recovery = RejectionRecovery(rejected, {}, selection, ann)
    assert recovery.should_retry_after_rejection(GatewayError(ErrorCode.PROVIDER_FAILURE, "No", recovery=advice), turn)
    ann.attempts.record("url", 0, 200, None)
    assert ann.attempts.made[-1].cause is Recovery.DROP_ATTACHMENTS
    assert not recovery.should_retry_after_acceptance(turn)
    assert RejectionRecovery(rejected, {}, selection, ann).without_rejected_parts(turn) != turn
    assert RejectionRecovery(rejected, {}, selection, bob).without_rejected_parts(turn) == turn

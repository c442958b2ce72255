import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.envelope import (
    UNREADABLE_STATE,
    ProviderState,
    decode_state,
    decode_state_from_call_id,
    decode_summary_from_envelope,
    encode_state,
    encode_summary_as_envelope,
)
from gateway.providers.gigachat.state import hosted_run_state_id, pack_ids_into_call_id, unpack_state_and_call_ids

ORIGIN = b"\x01\x02\x03\x04"
STATE_ID, CALL_ID = "01a0d344-7edd-73ff-8a9a-241b10097774", "9bb697cc-c55f-4e76-aeba-39bbd3ef26fc"
STATES = st.builds(ProviderState, st.binary(min_size=4, max_size=4), st.binary())


@pytest.mark.clause("A10", "R10")
def test_envelopes_that_clients_have_saved_stay_readable():
    """These literals are the released format. Add to them, and never change one."""
    assert decode_state("gw1_AQIDBHyfev1zdGF0ZQ") == ProviderState(ORIGIN, b"state")
    assert (
        decode_summary_from_envelope("gw1_AAAAAMnA95LQnNGLINGH0LjQvdC40LvQuCDQv9Cw0YDRgdC10YAu") == "Мы чинили парсер."
    )
    assert unpack_state_and_call_ids(
        decode_state_from_call_id("call_gw1_AQIDBLOjH0EDAaDTRH7dc_-KmiQbEAl3dJu2l8zFX052rro5u9PvJvw").payload
    ) == (
        STATE_ID,
        CALL_ID,
    )
    assert unpack_state_and_call_ids(
        decode_state_from_call_id("call_gw1_AQIDBOZAA8BbInN0YXRlLTEiLG51bGwsIjRhYzI5MGUyIl0").payload
    ) == (
        "state-1",
        None,
    )
    assert (
        hosted_run_state_id(decode_state("gw1_AQIDBJ2PR8kEMDFhMGQzNDQtN2VkZC03M2ZmLThhOWEtMjQxYjEwMDk3Nzc0").payload)
        == STATE_ID
    )


@given(STATES)
def test_state_survives_encoding_and_decoding(state):
    assert decode_state(encode_state(state)) == state


@given(STATES, st.data())
def test_a_damaged_envelope_never_decodes_to_different_state(state, data):
    sealed = encode_state(state)
    place = data.draw(st.integers(0, len(sealed) - 1))
    for damaged in (sealed[:place], sealed[:place] + data.draw(st.characters()) + sealed[place + 1 :]):
        assert decode_state(damaged) in (UNREADABLE_STATE, state)


@given(st.text())
def test_only_a_summary_envelope_decodes_as_a_summary(text):
    assert decode_summary_from_envelope(encode_summary_as_envelope(text)) == text
    assert (
        decode_summary_from_envelope(text)
        is decode_summary_from_envelope(encode_state(ProviderState(ORIGIN, text.encode())))
        is None
    )


IDS = st.none() | st.uuids().map(str) | st.uuids().map(lambda uuid: uuid.hex.upper()) | st.text(min_size=1)


@pytest.mark.clause("G7")
@given(IDS, IDS)
def test_gigachat_ids_keep_their_exact_spelling(state_id, call_id):
    state = decode_state_from_call_id(pack_ids_into_call_id(ORIGIN, state_id, call_id))
    assert unpack_state_and_call_ids(state and state.payload) == (state_id, call_id)
    assert pack_ids_into_call_id(ORIGIN, state_id, None) != pack_ids_into_call_id(ORIGIN, state_id, None)

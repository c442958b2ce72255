"""Filler keeps a text's form, and a rewritten stream keeps the places where its reads ended."""

import json

from hypothesis import given
from hypothesis import strategies as st

from gateway.cli.replay.filler import make_text_filler
from gateway.diagnostics.capture.frames import rewrite_frames, rewrite_texts_across_frames

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=8,
)


@given(JSON, st.booleans(), st.sampled_from([None, 2]))
def test_the_filler_of_json_is_json_of_the_same_length(value, ensure_ascii, indent):
    text = json.dumps({"value": value}, ensure_ascii=ensure_ascii, indent=indent)

    filler = make_text_filler(text, {"value"})

    assert len(filler) == len(text) and type(json.loads(filler)["value"]) is type(value)


def test_filler_keeps_the_syntax_that_the_gateway_reads_and_hides_the_lengths_of_words():
    text = "<think>Мой PIN is 42</think>*** Begin Patch\n*** Add File: a.py\n+pass\n*** End Patch"

    assert (
        make_text_filler(text)
        == "<think>жжжxxxxxxxx11</think>*** Begin Patch\n*** Add File: x.xx\n+xxxx\n*** End Patch"
    )


@given(st.lists(st.integers(1, 70), max_size=4, unique=True))
def test_a_text_is_changed_whole_wherever_frames_and_reads_divide_it(cuts):
    body = 'data: {"delta": "a sec"}\r\n\r\ndata: {"delta": "ret ключ"}\r\n\r\ndata: [DONE]\r\n\r\n'.encode()
    chunks = [body[start:end] for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True)]

    changed = rewrite_frames(
        chunks, lambda frames: rewrite_texts_across_frames(frames, lambda text: text.replace("secret", "******"))
    )

    assert (
        b"".join(changed).decode()
        == 'data: {"delta":"a ***"}\r\n\r\ndata: {"delta":"*** ключ"}\r\n\r\ndata: [DONE]\r\n\r\n'
    )
    assert len(chunks) - 2 <= len(changed) <= len(chunks)  # Each frame lost a space, which may have been a whole read.

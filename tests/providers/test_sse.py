import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.errors import GatewayError
from gateway.providers.sse import SSEDecoder
from tests.harness.offline import cut


def frames_of(chunks):
    framer = SSEDecoder()
    return [frame for chunk in chunks for frame in framer.feed(chunk)] + framer.end()


LINES = st.text(st.characters(exclude_characters="\r\n", codec="utf-8"), max_size=6).map(str.encode)
EVENTS = st.lists(st.tuples(st.sampled_from([b"", b"a.b"]), st.lists(LINES, min_size=1, max_size=3)), max_size=4)


@pytest.mark.pitfall(24)
@given(
    EVENTS,
    st.sampled_from([b"\n", b"\r\n", b"\r"]),
    st.integers(1, 40),
    st.booleans(),
    st.sampled_from([b"", b" ", b"  "]),
)
def test_frames_are_the_same_however_lines_end_and_bytes_are_cut(events, newline, size, comments, space):
    lines = []
    for name, data in events:
        lines += [b": ping", b"", b"id: 1"] * comments + [b"event:" + space + name] * bool(name)
        lines += [*(b"data: " + line for line in data), b""]
    stream = b"".join(line + newline for line in lines)
    assert frames_of(cut(stream, size)) == [(name, b"\n".join(data)) for name, data in events]


@pytest.mark.parametrize(
    ("stream", "data"),
    [
        (b"\xef\xbb\xbfdata:1\n\n\n\ndata: 2", [b"1", b"2"]),
        (b"\n\ndata: 1\n\n\ndata: 2\n\n", [b"1", b"2"]),
        (b'ta: {"lost": 1}\n\n', [b'ta: {"lost": 1}']),
    ],
)
def test_odd_framing_loses_nothing(stream, data):
    assert [frame[1] for frame in frames_of([stream])] == data


def test_an_endless_frame_is_refused_at_the_limit():
    framer = SSEDecoder(limit=100)
    assert framer.feed(b"data: " + b"x" * 94) == []
    with pytest.raises(GatewayError, match="longer than 100 bytes"):
        framer.feed(b"x")

"""Input that once cost far more than its size, on Messages and Gemini, in captures and in pools. See docs/stress.md."""

import json
import time

import pytest

from gateway.config.profile_file.document import ProfileDocument
from gateway.config.profile_file.pools import read_pools
from gateway.config.profile_file.schema import PoolSection
from gateway.core.errors import GatewayError
from gateway.diagnostics.capture.credential_fields import mask_credential_fields
from gateway.diagnostics.capture.format import Body
from stress.growth.features import FEATURES, pool_file
from stress.growth.scaling import ALLOWED, growth, steps
from stress.offline import DECODERS
from stress.recordings import capture_bytes, refused_recording
from stress.translate import in_each_protocol
from tests.harness.samples import WEATHER, said


def decode(protocol, tools=(), **fields):
    body = in_each_protocol({"input": [said("user", "Hi")], "tools": tools})[protocol]
    return DECODERS[protocol](json.dumps(body | fields).encode(), frozenset()).turn


@pytest.mark.parametrize("protocol", DECODERS)
def test_a_tools_name_has_the_same_limit_on_every_protocol(protocol):
    assert len(decode(protocol, [WEATHER | {"name": "f" * 1024}]).tools) == 1
    with pytest.raises(GatewayError, match="length <= 1024"):
        decode(protocol, [WEATHER | {"name": "f" * 1025}])


@pytest.mark.parametrize(
    ("protocol", "fields"),
    [
        ("chat", lambda stop: {"stop": stop}),
        ("messages", lambda stop: {"stop_sequences": stop}),
        ("gemini", lambda stop: {"generationConfig": {"stopSequences": stop}}),
    ],
)
def test_stop_sequences_have_the_same_limits_on_every_protocol(protocol, fields):
    most = [letter * 256 for letter in "abcdefghijklmnop"]
    assert decode(protocol, **fields(most)).options.stop == tuple(most)
    for stop, limit in (([*most, "q"], 16), (["a" * 257], 256)):
        with pytest.raises(GatewayError, match=f"length <= {limit}"):
            decode(protocol, **fields(stop))


def test_unclosed_fields_in_a_refused_body_are_searched_once():
    began = time.thread_time()
    written = capture_bytes(refused_recording(b'"headers":{\\"' * 8000 + b' "api_key":"private"'))
    assert time.thread_time() - began < 2  # It takes milliseconds. A search from each field takes over ten seconds.
    assert b"private" not in written


def test_a_credential_is_masked_wherever_a_search_window_ends():
    field = b'"authorization_token":"private"'
    for spaces in range(2**18 - len(field), 2**18 + 2):
        assert mask_credential_fields(b" " * spaces + field) == b" " * spaces + b'"authorization_token":"***"'


def test_a_body_with_too_many_values_is_captured_as_text():
    content = b"[%b0]" % (b"[]," * 400_000)
    assert Body.of(content).text == content.decode()
    assert len(Body.of(b"[%b0]" % (b"[]," * 150_000)).json) == 150_001


def test_the_work_for_a_pool_grows_linearly_with_its_members():
    assert growth(steps, *map(FEATURES["pool: members"], (0.4, 4)))[0] < ALLOWED["steps"]


def test_a_pools_alias_is_not_compared_with_every_earlier_one(tmp_path):
    (file := tmp_path / "profiles.yaml").write_text(pool_file(1))
    document = ProfileDocument(file)
    document.content.pools[:] = [PoolSection(public_alias=f"p{number}", members=["m0"]) for number in range(20_000)]
    began = time.thread_time()
    assert len(read_pools(document, [])) == 20_000
    assert time.thread_time() - began < 2  # It takes milliseconds. Comparing all pairs takes about ten seconds.

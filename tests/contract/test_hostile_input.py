"""Regression tests for bugs that the fuzzers and the growth checks found. See docs/stress.md."""

import json

import pytest
import trustme

from gateway.config.profile_file.document import ProfileError
from gateway.config.profile_file.load import load_profiles_and_pools
from gateway.core import delta as d
from gateway.core.environment import Environment
from gateway.protocols.chat.writer import ChatWriter
from gateway.providers import reader
from gateway.providers.gigachat.schema import MAX_EXPANSION, MAX_REQUEST_EXPANSION, reduce_schemas
from gateway.providers.sse import SSEDecoder
from stress.growth.cases import ref_bomb
from stress.growth.scaling import ALLOWED, growth, pairs, steps
from stress.offline import MAIN_ROUTES, OfflineRequest
from tests.harness.offline import cut, replay
from tests.harness.samples import WEATHER
from tests.simulators import Call, Reply

ROUTES_BY_NAME = {each.name: each for each in MAIN_ROUTES}


@pytest.mark.parametrize("size", range(1, 12))
def test_an_extra_blank_line_changes_no_frame_at_any_chunk_size(size):
    framer = SSEDecoder()
    frames = [frame for chunk in cut(b"lost\n\n\nstart\n\n\n", size) for frame in framer.feed(chunk)]
    assert frames + framer.end() == [(b"", b"lost"), (b"", b"start")]


@pytest.mark.pitfall(20)
@pytest.mark.parametrize("route", [name for name in ROUTES_BY_NAME if name != "gigachat-v1"])
def test_calls_with_a_duplicate_provider_id_get_unique_ids(route):
    same = "bdd18a2a-7a8e-4dba-8968-33a8d3711232"
    reply = Reply(calls=[Call("weather", {"city": city}, same) for city in ("Omsk", "Tomsk")])
    frames = ROUTES_BY_NAME[route].frames(reply, {"input": "Hi", "tools": [WEATHER]})
    calls = replay(ROUTES_BY_NAME[route].selection, frames, tools=[WEATHER]).items("function_call")
    assert len({call["call_id"] for call in calls}) == 2


@pytest.mark.parametrize(
    ("given", "span"), [((-5, 2), (0, 2)), ((-5, -2), (0, 0)), ((2, 99), (2, 4)), ((3, 1), (3, 3))]
)
def test_a_citation_stays_inside_the_text(given, span):
    writer = ChatWriter("alias", include_usage=False, legacy_functions=False)
    writer.write([d.TextDelta("snow"), d.Citation("https://example.com", "", *given), d.Finish(d.FinishReason.STOP)])
    (note,) = writer.collect()["choices"][0]["message"]["annotations"]
    assert (note["url_citation"]["start_index"], note["url_citation"]["end_index"]) == span


@pytest.mark.clause("A10")
@pytest.mark.parametrize("kind", ["function", "custom"])
def test_a_tool_name_invented_by_the_model_is_accepted_as_input_at_any_length(kind):
    past = {"role": "assistant", "tool_calls": [{"id": "a", "type": kind, kind: {"name": "x" * 2000}}]}
    for each in MAIN_ROUTES:
        assert b"x" * 65 not in OfflineRequest(each.selection, "chat", json.dumps({"messages": [past]}).encode()).sent


_MERGES = "\n".join(f"x-{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}" for n in range(60))


@pytest.mark.parametrize(
    ("text", "why"),
    [
        *((f"x-a: !!{value}", "does not fit") for value in ("bool maybe", "timestamp soon", "int ''", "float ''")),
        (f"x-0: &a0 {{a: 1}}\n{_MERGES}", "anchors"),
        ("x-a: &a [*a]", "anchors"),
    ],
    ids=["bool", "timestamp", "int", "float", "merges", "cycle"],
)
def test_yaml_that_breaks_the_parser_gets_a_clear_error(tmp_path, text, why):
    (tmp_path / "profiles.yaml").write_text(text)
    with pytest.raises(ProfileError, match=why):
        load_profiles_and_pools(tmp_path / "profiles.yaml", Environment({}))


def _load_json(folder, **keys):
    profile = {"profile_id": "a", "provider_kind": "gigachat", "models": [{"public_alias": "m"}], **keys}
    (folder / "profiles.json").write_text(json.dumps({"profiles": [profile]}))
    return load_profiles_and_pools(folder / "profiles.json", Environment({"KEY": "key"})).profiles


@pytest.mark.parametrize("key", ["ca_bundle_file", "cert_file", "base_url", "profile_id"])
@pytest.mark.parametrize("text", ["a\ud83d", "\ude00a", "a\0"], ids=["first half", "second half", "nul"])
def test_an_invalid_unicode_escape_gets_a_clear_error(tmp_path, key, text):
    with pytest.raises(ProfileError, match="NUL or for half of a character"):
        _load_json(tmp_path, **{key: text})


def test_an_escaped_surrogate_pair_is_one_character(tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "🔑.pem")
    [profile] = _load_json(tmp_path, ca_bundle_file="🔑.pem", credential_env="KEY")
    assert profile.tls.ca_file == str(tmp_path / "🔑.pem")


def test_the_references_of_all_tools_share_one_budget():
    bombs = [json.dumps(ref_bomb(number)).encode() for number in range(100)]
    reduced = [schema for schema, _ in reduce_schemas(bombs)]
    assert sum(map(len, reduced)) < MAX_REQUEST_EXPANSION + MAX_EXPANSION
    assert b"Follows the schema #/$defs/d0." in reduced[-1]


@pytest.mark.parametrize(
    ("case", "route"),
    [
        ("equal ids in one turn", "gemini"),
        ("equal ids left unanswered", "gemini"),
        ("wide allOf", "gigachat-v2"),
        ("one ref many times", "anthropic"),
    ],
)
def test_work_grows_linearly_with_the_input(case, route):
    _, small, large = pairs(case, ROUTES_BY_NAME[route], (0.1, 1))[0]
    assert growth(steps, small, large)[0] < ALLOWED["steps"]


@pytest.mark.clause("S9")
@pytest.mark.parametrize(("limit", "why"), [("MAX_STREAM", "it is longer"), ("MAX_PARTS", "more than 100 parts")])
def test_an_endless_reply_fails_at_the_limit(monkeypatch, limit, why):
    monkeypatch.setattr(reader, limit, 100)
    each = ROUTES_BY_NAME["anthropic"]
    frames = each.frames(Reply(calls=[Call("weather")] * 200), {"input": "Hi", "tools": [WEATHER]})
    error = replay(each.selection, frames, tools=[WEATHER]).error
    assert (error["code"], why in error["message"]) == ("provider_protocol_error", True)


def test_text_in_many_frames_is_one_part(monkeypatch):
    monkeypatch.setattr(reader, "MAX_PARTS", 5)
    each = ROUTES_BY_NAME["anthropic"]
    assert replay(each.selection, each.frames(Reply(["a"] * 200), {"input": "Hi"})).text == "a" * 200

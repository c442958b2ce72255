"""Jobs of any size for capture and pools. They are the same on every route, so each runs on one."""

import asyncio
import json
import tempfile
from functools import partial
from pathlib import Path

from gateway.cli.replay.redact import redact
from gateway.config.profile_file.load import load_profiles_and_pools
from gateway.core.context import RequestContext
from gateway.core.profile import Pool
from gateway.diagnostics.capture.format import encode_capture, read_capture
from gateway.routing.pool import ModelPool
from gateway.routing.table import RouteTable
from stress.growth.cases import REPLIES, REQUESTS
from stress.offline import DECODERS, OfflineRequest, route_named
from stress.recordings import ENVIRONMENT, capture_bytes, capture_of, recording_of, refused_recording
from tests.simulators import Reply

_ROUTE = route_named("anthropic")


def pool_file(members, pools=1):
    """Each pool has all the models as its members."""
    aliases = [f"m{number}" for number in range(members)]
    profile = {"profile_id": "a", "provider_kind": "gemini", "credential_env": "KEY"}
    profile |= {"base_url": "http://127.0.0.1:1/v1", "allow_loopback": True}
    return json.dumps(
        {
            "profiles": [profile | {"models": [{"public_alias": alias} for alias in aliases]}],
            "pools": [{"public_alias": f"p{number}", "members": aliases} for number in range(pools)],
        }
    )


def load_pools(text):
    configuration = _read_file(partial(load_profiles_and_pools, environment=ENVIRONMENT), text.encode())
    return RouteTable(configuration.profiles, ENVIRONMENT, pools=configuration.pools).pools


def _read_file(read, content):
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "file")).write_bytes(content)
        return read(file)


def _request_and_reply(case, size):
    return REPLIES[case](size) if case in REPLIES else (REQUESTS[case](size), Reply("Hi"))


def _build(case, size):
    body, reply = _request_and_reply(case, size)
    content, chunks = json.dumps(body | {"stream": True}).encode(), _ROUTE.frames(reply, body)
    answer = OfflineRequest(_ROUTE.selection, "responses", content).answer(chunks)
    return partial(capture_bytes, recording_of(_ROUTE, content, chunks, answer=answer))


def _build_refused(piece, size):
    """The capture of a refused request is searched for fields that hold credentials."""
    return partial(capture_bytes, refused_recording(piece * round(size * 1000)))


def _read_and_redact(case, size):
    content = encode_capture(capture_of(_ROUTE, "messages", *_request_and_reply(case, size)))
    return lambda: asyncio.run(redact(_read_file(read_capture, content)))


def _choose(case, size):
    turn = DECODERS["responses"](json.dumps(REQUESTS[case](size)).encode(), frozenset()).turn
    pool = load_pools(pool_file(8))["p0"]
    pool.selection_for_listing(None)  # The members' selections are made once, and then kept.
    return lambda: pool.choose(turn, RequestContext())


def _list_members(size):
    """The work that is done for the first request after a start or a reload."""
    members = load_pools(pool_file(round(size * 25)))["p0"].members
    for member in members:
        member.route.select(member.alias, None)
    return lambda: ModelPool(Pool("p0", (), 30), members).selection_for_listing(None)


# Each function takes a size and returns the job.
FEATURES = {
    **{f"capture: {case}": partial(_build, case) for case in ("history", "tools", "frames", "citations")},
    "capture: credential fields": partial(_build_refused, b'"api_key":"a","headers":{"a":"b"},'),
    "capture: unclosed fields": partial(_build_refused, b'"headers":{\\"'),
    **{f"redact: {case}": partial(_read_and_redact, case) for case in ("calls", "tools", "thoughts")},
    **{f"pool: {case}": partial(_choose, case) for case in ("history", "one role throughout")},
    "pool: members": _list_members,
    "pool: entries": lambda size: partial(load_pools, pool_file(1, round(size * 1000))),
}

"""Every route that the app has, with each kind of caller. A new route is covered without being listed."""

import re

import pytest
from starlette.routing import WebSocketRoute
from websockets.exceptions import InvalidStatus

from tests.harness.office import OPERATOR_KEY, bearer
from tests.harness.sites import ALIAS
from tests.stateful.helpers import socket_to

OPEN = re.compile(r"/(health|ping|ready|ui|ui/|ui/\w+\.(js|css|svg))")
PRIVATE = "what only Ann knows"


def calls_of(gateway):
    for route in gateway.app.endpoints.routes:
        if not OPEN.fullmatch(route.path):
            for method in ["WS"] if isinstance(route, WebSocketRoute) else sorted(route.methods):
                yield method, route.path


def status_of(gateway, method, path, headers):
    if method != "WS":
        return gateway.http.request(method, path, headers=headers).status_code
    assert path == "/responses", "teach this test to open the new socket"
    try:
        with socket_to(gateway, additional_headers=headers):
            return 101
    except InvalidStatus as denial:
        return denial.response.status_code


def filled(path):
    return re.sub(r"{.*?}", "x", path)


@pytest.fixture(params=[OPERATOR_KEY, ""], ids=["with the operator's key", "with created keys alone"])
def site(office, request):
    sim, gateway = office.site(variables={"GATEWAY_API_KEY": request.param})
    gateway.http.headers.pop("authorization", None)
    return sim, gateway


@pytest.mark.clause("X4")
def test_no_key_a_wrong_key_and_a_revoked_key_are_refused(office, site):
    sim, gateway = site
    revoked = office.key("gone")
    office.output("keys", "revoke", "gone")
    callers = [bearer(revoked), {"x-api-key": revoked}, {}, bearer("wrong"), {"authorization": OPERATOR_KEY}]

    calls = list(calls_of(gateway))
    for method, path in calls:
        for headers in callers:
            assert status_of(gateway, method, filled(path), headers) == 401, (method, path, headers)

    assert {("WS", "/responses"), ("GET", "/metrics"), ("GET", "/ui/status")} < set(calls)
    assert not sim.traffic


def test_a_key_reaches_only_its_endpoints_and_no_operator_endpoint(office, site):
    _, gateway = site
    narrow, wide = bearer(office.key("narrow", "--endpoint", "embeddings")), bearer(office.key("wide"))

    for method, path in calls_of(gateway):
        root = "gemini" if "}:" in path else path.split("/")[1]  # Gemini's methods are under /models.
        for headers, roots in (
            (narrow, "embeddings"),
            (wide, "embeddings responses chat messages files conversations gemini"),
        ):
            allowed = root in ("models", "bridge", "key", *roots.split())
            assert (status_of(gateway, method, filled(path), headers) != 403) == allowed, (method, path)
    assert gateway.http.get("/v3/nowhere", headers=narrow).status_code == 404


@pytest.mark.pitfall(12)
def test_to_another_owner_a_stored_object_does_not_exist(office):
    _, gateway = office.site()
    http, ann, bob = gateway.http, bearer(office.key("ann")), bearer(office.key("bob"))
    conversation = http.post("/conversations", json={"items": [{"role": "user", "content": PRIVATE}]}, headers=ann)
    ids = {
        "responses": gateway.ask(PRIVATE, headers=ann).response["id"],
        "conversations": conversation.json()["id"],
        "files": http.post("/files", files={"file": ("a.txt", PRIVATE.encode())}, headers=ann).json()["id"],
    }
    item = http.get(f"/conversations/{ids['conversations']}/items", headers=ann).json()["first_id"]
    bodies = {
        "/conversations/{id}": {"metadata": {}},
        "/conversations/{id}/items": {"items": [{"role": "user", "content": "x"}]},
    }
    named = [(method, path) for method, path in calls_of(gateway) if "{" in path and not path.startswith("/models")]

    def call(method, path, headers):
        url = re.sub(r"{item.*?}", item, path.replace("{id}", ids[path.split("/")[1]]))
        return http.request(method, url, headers=headers, json=bodies.get(path) if method == "POST" else None)

    for other_owner in (bob, bearer(OPERATOR_KEY)):
        for method, path in named:
            assert call(method, path, other_owner).status_code == 404, (method, path)
        for method, path in set(calls_of(gateway)) - set(named):
            if method == "GET":
                shown = http.get(filled(path), headers=other_owner).text
                assert not any(mark in shown for mark in (PRIVATE, *ids.values())), path
        for fields in (
            {"previous_response_id": ids["responses"]},
            {"conversation": ids["conversations"]},
            {"input": [{"type": "item_reference", "id": item}]},
            {"input": [{"role": "user", "content": [{"type": "input_file", "file_id": ids["files"]}]}]},
        ):
            for path in ("/responses", "/responses/input_tokens"):
                reply = http.post(path, json={"model": ALIAS, "input": "Hi", **fields}, headers=other_owner)
                assert reply.status_code in (400, 404), (path, fields)
    for method, path in named:
        if method == "GET":
            assert call(method, path, ann).status_code == 200, path

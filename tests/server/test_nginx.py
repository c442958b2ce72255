"""`examples/nginx.conf` in a real nginx. Only its addresses and its file paths are changed."""

import json
import shutil
import socket
import ssl
import subprocess

import httpx
import pytest
import trustme
from websockets.sync.client import connect

from tests.harness.gateway import answer_of, eventually
from tests.harness.office import OPERATOR_KEY, bearer
from tests.harness.samples import ROOT
from tests.simulators import Fault, Reply

pytestmark = [pytest.mark.clients, pytest.mark.skipif(not shutil.which("nginx"), reason="no nginx on the PATH")]

CLIENT_ADDRESS = "127.0.0.7"


def start_nginx(lab, gateway_port):
    """Returns its address, and a TLS context that trusts it."""
    folder, authority, tls = lab.folder, trustme.CA(), ssl.create_default_context()
    authority.configure_trust(tls)
    certificate = authority.issue_cert("127.0.0.1")
    for name in ("fullchain.pem", "privkey.pem"):
        certificate.private_key_and_cert_chain_pem.write_to_path(folder / name)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    recipe = (ROOT / "examples" / "nginx.conf").read_text()
    for old, new in {
        "127.0.0.1:8090": f"127.0.0.1:{gateway_port}",
        "listen 443": f"listen {address}",
        "/etc/ssl/llm.example.com": str(folder),
        "/var/log/nginx": str(folder),
    }.items():
        assert old in recipe
        recipe = recipe.replace(old, new)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    main = f"daemon off; master_process off; pid {folder}/nginx.pid; error_log stderr; events {{}}"
    (folder / "nginx.conf").write_text(f"{main} http {{ access_log off; {temporary}\n{recipe} }}")
    nginx = lab.enter_context(subprocess.Popen(["nginx", "-p", folder, "-c", folder / "nginx.conf", "-e", "stderr"]))
    lab.callback(nginx.terminate)
    eventually(lambda: (folder / "nginx.pid").exists() or nginx.poll() is not None)
    assert nginx.poll() is None
    return address, tls


def test_the_recipe_passes_large_bodies_streams_and_websockets_under_a_prefix(office):
    sim, gateway = office.site("openai-chat", {"GATEWAY_ROOT_PATH": "/llm"}, window=10**7)
    address, tls = start_nginx(office.lab, gateway.port)
    transport, key = httpx.HTTPTransport(verify=tls, local_address=CLIENT_ADDRESS), bearer(OPERATOR_KEY)
    client = httpx.Client(base_url=f"https://{address}/llm", headers=key, transport=transport, timeout=30)
    http = office.lab.enter_context(client)
    sim.script("Large", Reply("The first words", fault=Fault.stall()), "Over a socket")

    large = answer_of(http.post("/v1/responses", json=gateway.body("word " * 1_000_000, store=False)))
    assert large.text == "Large"

    # The provider never ends this reply, so its text arrives only if nothing is buffered.
    with http.stream("POST", "/v1/responses", json=gateway.body(stream=True)) as stream:
        assert any("output_text.delta" in line for line in stream.iter_lines())
    eventually(lambda: sim.in_flight == 0)

    with connect(f"wss://{address}/llm/v1/responses", ssl=tls, additional_headers=key, proxy=None) as websocket:
        websocket.send(json.dumps({"type": "response.create", **gateway.body(store=False)}))
        assert "Over a socket" in next(frame for frame in websocket if "response.completed" in frame)

    assert [http.get(path).status_code for path in ("/ui", "/ui/page.js", "/ui/status", "/health")] == [200] * 4
    listed = http.get("/v1beta/models", params={"key": OPERATOR_KEY})
    log = office.lab.folder / "gateway.log"
    eventually(lambda: listed.headers["x-request-id"] in log.read_text())
    [line] = [line for line in log.read_text().splitlines() if large.http.headers["x-request-id"] in line]
    assert line.startswith(CLIENT_ADDRESS) and OPERATOR_KEY not in log.read_text()

"""An operator's desk: a store, the commands on it, and gateways that use it."""

import json
from contextlib import contextmanager

from click.testing import CliRunner
from sqlalchemy import event

from tests.harness.gateway import eventually
from tests.harness.process import Process
from tests.harness.sites import ALIAS

OPERATOR_KEY = "the-operator-s-own-key"


class Office:
    def __init__(self, lab, main):
        self.lab = lab
        self.store = {"GATEWAY_DATA_DIR": str(lab.folder / "data")}
        self._main = main

    def run(self, *arguments, **variables):
        return CliRunner().invoke(self._main, arguments, env={**self.store, **variables}, catch_exceptions=False)

    def output(self, *arguments):
        result = self.run(*arguments)
        assert result.exit_code == 0, result.output
        return result.stdout

    def data(self, *arguments):
        return json.loads(self.output(*arguments, "--format", "json"))

    def key(self, name, *options):
        return self.output("keys", "create", name, *options).strip()

    def rows(self, gateway, count):
        """The usage log, once that many requests have ended."""

        def look():
            gateway.run(gateway.app.services.access.usage.flush())
            rows = self.data("usage", "--requests", "10000")
            return len(rows) >= count and rows

        return eventually(look)

    def variables(self, *profiles, pools=(), **variables):
        own = {"GATEWAY_API_KEY": OPERATOR_KEY, "GATEWAY_USAGE_LOG": "true"}
        return {**self.lab.variables(*profiles, pools=list(pools)), **self.store, **own, **variables}

    def site(self, route="gigachat-v1", variables=None, **options):
        """A simulator that takes ten requests at once, and a gateway with the operator's key."""
        if route.startswith("gigachat"):
            options = {"concurrency": 10, "profile": {"concurrency": 10}, **options}
        sim, profile = self.lab.profile(route, **options)
        return sim, self.lab.gateway(self.variables(profile, **variables or {}), model=options.get("alias", ALIAS))

    def replica(self, gateway):
        return self.lab.gateway(gateway.variables, **gateway.defaults)

    def process(self, variables, *arguments):
        return self.lab.enter_context(Process(self.lab.folder, variables, "--port", "0", *arguments, store=False))


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def refusal(reply):
    http = getattr(reply, "http", reply)
    return http.status_code, http.json()["error"]["code"]


def function(name):
    return {"type": "function", "name": name, "parameters": {"type": "object", "properties": {}}}


@contextmanager
def statements_of(gateway):
    """The SQL that a gateway runs meanwhile."""
    statements, engine = [], gateway.app.services.database._get_or_open_backend().engine

    def note(connection, cursor, statement, *_):
        statements.append(statement)

    event.listen(engine, "before_cursor_execute", note)
    yield statements
    event.remove(engine, "before_cursor_execute", note)

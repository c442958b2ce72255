"""Runs the cases one after another, and gives each clause its verdict."""

import os
from collections import defaultdict
from contextlib import AsyncExitStack
from dataclasses import dataclass, field

import httpx

from gateway.cli.contract.cases import CASES
from gateway.cli.contract.clauses import CLAUSES
from gateway.cli.contract.client import Client
from gateway.cli.contract.fault_cases import FAULT_CASES
from gateway.cli.contract.findings import Findings, Violation
from gateway.cli.contract.provider import ScriptedProvider
from gateway.cli.contract.report import ClauseResult, Report, Verdict
from gateway.cli.contract.session import CannotRun, Case, Session
from gateway.transport.guard import is_loopback


@dataclass(frozen=True)
class ContractRun:
    url: str
    alias: str
    key: str | None = field(repr=False)
    provider_port: int | None
    adr_only: bool
    timeout: float

    @property
    def cases(self) -> list[Case]:
        cases = (*CASES, *FAULT_CASES) if self.provider_port else CASES
        return [case for case in cases if case.in_adr or not self.adr_only]

    async def run(self) -> Report:
        checked: set[str] = set()
        cases_by_violation: defaultdict[Violation, list[str]] = defaultdict(list)
        notes = []
        async with AsyncExitStack() as stack:
            session = await self._open_session(stack)
            for case in self.cases:
                session.findings, session.notes = Findings(adr_only=self.adr_only), []
                await case.run(session)
                checked |= session.findings.checked
                notes += [f"{case.name}: {note}" for note in session.notes]
                # Later violations of a clause in the same reply usually follow from the first.
                for name, first in dict(reversed(session.findings.violations)).items():
                    cases_by_violation[Violation(name, first)].append(case.name)

        evidence: defaultdict[str, list[str]] = defaultdict(list)
        for violation, (first_case, *others) in cases_by_violation.items():
            more = f" (and {len(others)} more)" if others else ""
            evidence[violation.clause].append(f"{first_case}{more}: {violation.evidence}")
        results = []
        for name, clause in CLAUSES.items():
            if clause.in_adr or not self.adr_only:
                verdict = Verdict.FAIL if evidence[name] else Verdict.PASS if name in checked else Verdict.NOT_SHOWN
                reason = clause.needs if verdict is Verdict.NOT_SHOWN else None
                results.append(ClauseResult(name, clause.title, clause.in_adr, verdict, evidence[name], reason))
        ok = all(result.verdict is not Verdict.FAIL for result in results)
        return Report(self.url, self.alias, ok, results, notes)

    async def _open_session(self, stack: AsyncExitStack) -> Session:
        provider = None
        if self.provider_port:
            provider = ScriptedProvider(self.alias)
            try:
                await stack.enter_async_context(provider.listen(self.provider_port))
            except OSError as error:
                raise CannotRun(
                    f"Cannot listen on 127.0.0.1:{self.provider_port}: {os.strerror(error.errno or 0)}. "
                    "Choose another --provider-port."
                ) from None
        # Each request gets a new connection, so that a case that breaks one cannot affect the next case.
        limits = httpx.Limits(max_keepalive_connections=0)
        # A proxy from the environment cannot reach this machine's loopback address.
        transport = httpx.AsyncHTTPTransport(limits=limits) if is_loopback(httpx.URL(self.url).host) else None
        http = await stack.enter_async_context(httpx.AsyncClient(limits=limits, transport=transport))
        return Session(Client(http, self.key, self.timeout), self.url, self.alias, provider)

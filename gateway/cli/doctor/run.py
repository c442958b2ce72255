"""One run: the route checks, then the matrix or the probe on the aliases that are chosen."""

from contextlib import AsyncExitStack
from dataclasses import dataclass

from msgspec.structs import replace

from gateway.cli.doctor import probe
from gateway.cli.doctor.advice import advise
from gateway.cli.doctor.checks import MODEL_LIST, can_chat, check_route
from gateway.cli.doctor.display import Display
from gateway.cli.doctor.in_process import ModelUnderTest, start_gateway
from gateway.cli.doctor.loading import load
from gateway.cli.doctor.matrix import cost_of, run_matrix
from gateway.cli.doctor.report import Check, Report, Requests, RouteReport, Verdict
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.core.profile import Profile, ProviderKind, Retries
from gateway.core.variables import Var
from gateway.routing.route import Route
from gateway.routing.table import RouteTable


@dataclass(frozen=True)
class DoctorOptions:
    aliases: tuple[str, ...]
    every: bool
    checks_only: bool
    probe: bool


class DoctorRun:
    def __init__(self, environment: Environment, wish: DoctorOptions, display: Display) -> None:
        self._environment = environment
        self._wish = wish
        self._display = display
        self._report = Report(False, Requests(), [], [], [])

    async def run(self) -> Report:
        report = self._report
        try:
            loaded = load(self._environment)
            # With no retries, a dead host is named at once and the count of requests holds.
            routes = RouteTable(
                [replace(profile, retries=Retries(times=0)) for profile, _ in loaded], self._environment
            )
        except ConfigError as error:
            self._note(RouteReport(None, None, None, [Check("settings", Verdict.FAIL, str(error))]))
        else:
            async with AsyncExitStack() as stack:
                for route in routes.all:
                    stack.push_async_callback(route.handler.close)
                subjects = await self._check(routes, {profile.id: complaint for profile, complaint in loaded})
                if subjects and not self._wish.checks_only:
                    await (self._probe(subjects) if self._wish.probe else self._matrices(subjects))
        report.ok = not report.failures
        return report

    async def _check(self, routes: RouteTable, complaints: dict[str, str | None]) -> list[ModelUnderTest]:
        subjects = []
        for route, named in self._chosen(routes):
            self._display.progress(f"Checking {route.profile.id}")
            checked = await check_route(route, complaints[route.profile.id], self._environment)
            self._note(checked)
            # Some servers have no list, so an alias that was asked for by name is tried without one.
            if checked.failure is None or (named and checked.failure.name == MODEL_LIST):
                subjects += [ModelUnderTest.of(route, alias) for alias in named or self._usual_aliases(route)]
        for subject in subjects:
            route, alias = subject.route, subject.model.alias
            if (
                route.upstream_models
                and route.profile.pass_model
                and not (route.lists(alias) or _declares(route.profile, alias))
            ):
                raise _no_such_alias(alias, route.aliases())
        return subjects

    def _chosen(self, routes: RouteTable) -> list[tuple[Route, list[str]]]:
        """The routes to check, each with its aliases among those that were named."""
        named: dict[Route, list[str]] = {}
        for alias in dict.fromkeys(self._wish.aliases):
            owners = [route for route in routes.all if _declares(route.profile, alias)]
            if not (owners := owners or [route for route in routes.all if route.profile.dynamic]):
                raise _no_such_alias(alias, [name for route in routes.all for name in route.aliases()])
            named.setdefault(owners[0], []).append(alias)
        chosen = [(route, named.get(route, [])) for route in routes.all if route in named or not named]
        if self._wish.probe:
            gigachat = [(route, aliases) for route, aliases in chosen if route.profile.kind is ProviderKind.GIGACHAT]
            if not gigachat or (named and gigachat != chosen):
                raise ConfigError("--probe is for GigaChat routes. Name an alias of one, or leave --probe out.")
            return gigachat
        return chosen

    def _usual_aliases(self, route: Route) -> list[str]:
        """Those that the operator wrote down. Of the models that an account merely lists, one is enough."""
        profile = route.profile
        served = [alias for alias in route.aliases() if can_chat(route, alias)]
        if self._wish.every:
            return served
        written = [alias for alias in served if _declares(profile, alias) or alias == profile.default_model]
        if self._wish.probe:
            written = [alias for alias in written if alias == profile.default_model] or written[:1]
        return written or served[:1]

    async def _matrices(self, subjects: list[ModelUnderTest]) -> None:
        tally = self._report.requests
        tally.planned, tally.possible_repeats = map(sum, zip(*map(cost_of, subjects), strict=True))
        self._display.announce("matrix", [subject.model.alias for subject in subjects], tally)
        async with start_gateway(self._environment, tally) as bench:
            for subject in subjects:
                self._report.matrices.append(await run_matrix(bench, subject, self._progress))
                self._display.matrix(self._report.matrices[-1])

    async def _probe(self, subjects: list[ModelUnderTest]) -> None:
        tally = self._report.requests
        tally.planned = probe.COST * len(subjects)
        self._display.announce("probe", [subject.model.alias for subject in subjects], tally)
        async with start_gateway(self._environment, tally) as bench:
            for route in dict.fromkeys(subject.route for subject in subjects):
                probers = [probe.Prober(bench, each, self._progress) for each in subjects if each.route is route]
                for prober in probers:
                    await prober.run()
                self._report.probes.append(advise(probers, built_in=not Var.GATEWAY_CONFIG.read(self._environment)))
                self._display.probe(self._report.probes[-1])

    def _progress(self, doing: str) -> None:
        tally = self._report.requests
        self._display.progress(f"[{min(tally.sent + 1, tally.planned)}/{tally.planned}] {doing}")

    def _note(self, route: RouteReport) -> None:
        self._report.routes.append(route)
        self._display.route(route)


def _declares(profile: Profile, alias: str) -> bool:
    return any(model.alias == alias for model in profile.models)


def _no_such_alias(alias: str, known: list[str]) -> ConfigError:
    return ConfigError(f"There is no alias {alias!r}. Give --model one of {', '.join(map(repr, known))}.")

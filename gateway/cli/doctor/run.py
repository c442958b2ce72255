"""One run: the route checks, then the matrix or the probe on the selected aliases."""

from contextlib import AsyncExitStack
from dataclasses import dataclass

from msgspec.structs import replace

from gateway.cli.doctor import probe
from gateway.cli.doctor.advice import recommend_settings
from gateway.cli.doctor.checks import MODEL_LIST, can_chat, check_route
from gateway.cli.doctor.display import Display
from gateway.cli.doctor.in_process import ModelUnderTest, run_in_process_gateway
from gateway.cli.doctor.loading import load_profiles_with_errors
from gateway.cli.doctor.matrix import count_planned_requests, run_matrix
from gateway.cli.doctor.report import Check, PoolReport, Report, RequestCounts, RouteReport, Verdict
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.core.profile import Profile, ProviderKind, Retries
from gateway.core.variables import Var
from gateway.routing.route import Route
from gateway.routing.table import RouteTable


@dataclass(frozen=True)
class DoctorOptions:
    aliases: tuple[str, ...]
    all_models: bool
    checks_only: bool
    probe: bool


class DoctorRun:
    def __init__(self, environment: Environment, options: DoctorOptions, display: Display) -> None:
        self._environment = environment
        self._options = options
        self._display = display
        self._report = Report(False, RequestCounts(), [], [], [])
        self._pools: dict[str, list[str]] = {}

    async def run(self) -> Report:
        report = self._report
        try:
            loaded, self._pools = load_profiles_with_errors(self._environment)
            # Without retries, an unreachable host is reported at once, and the announced request count is right.
            routes = RouteTable(
                [replace(profile, retries=Retries(times=0)) for profile, _ in loaded], self._environment
            )
        except ConfigError as error:
            self._add_route_report(RouteReport(None, None, None, [Check("settings", Verdict.FAIL, str(error))]))
        else:
            async with AsyncExitStack() as stack:
                for route in routes.all:
                    stack.push_async_callback(route.handler.close)
                targets = await self._check_routes_and_choose_models(
                    routes, {profile.id: config_error for profile, config_error in loaded}
                )
                if targets and not self._options.checks_only:
                    await (self._run_probes(targets) if self._options.probe else self._run_matrices(targets))
        report.ok = not report.failures
        return report

    async def _check_routes_and_choose_models(
        self, routes: RouteTable, config_errors: dict[str, str | None]
    ) -> list[ModelUnderTest]:
        targets = []
        for route, requested in self._select_routes(routes):
            self._display.print_progress(f"Checking {route.profile.id}")
            report = await check_route(route, config_errors[route.profile.id], self._environment)
            self._add_route_report(report)
            # Some servers have no model list, so an alias given with --model is tested even if that check fails.
            if report.failure is None or (requested and report.failure.name == MODEL_LIST):
                targets += [ModelUnderTest.of(route, alias) for alias in requested or self._default_aliases(route)]
        self._report_pools(routes)
        for target in targets:
            route, alias = target.route, target.model.alias
            if not (route.inventory.serves(alias) or _declares_alias(route.profile, alias)):
                raise _unknown_alias_error(alias, route.inventory.aliases())
        return targets

    def _report_pools(self, routes: RouteTable) -> None:
        for alias, members in self._pools.items():
            if alias in self._options.aliases or not self._options.aliases:
                self._report.pools.append(PoolReport(alias, [self._check_member(routes, each) for each in members]))
                self._display.print_pool(self._report.pools[-1])

    def _check_member(self, routes: RouteTable, alias: str) -> Check:
        member = routes.member(alias)
        name = member.route.profile.id
        report = next((each for each in self._report.routes if each.id == name), None)
        if report is None:
            return Check(alias, Verdict.SKIPPED, f"The route {name} was not checked.")
        if report.failure:
            return Check(alias, Verdict.FAIL, f"The route {name} failed its {report.failure.name} check.")
        if not member.is_served():
            return Check(alias, Verdict.FAIL, f"The route {name} does not list this model.")
        return Check(alias, Verdict.PASS, f"On the route {name}.")

    def _select_routes(self, routes: RouteTable) -> list[tuple[Route, list[str]]]:
        """Return the routes to check, each with its aliases that were given with --model."""
        requested: dict[Route, list[str]] = {}
        for alias in dict.fromkeys(each for name in self._options.aliases for each in self._pools.get(name, [name])):
            owners = [route for route in routes.all if _declares_alias(route.profile, alias)]
            if not (owners := owners or list(filter(None, [routes.dynamic_route(alias)]))):
                raise _unknown_alias_error(alias, [name for route in routes.all for name in route.inventory.aliases()])
            requested.setdefault(owners[0], []).append(alias)
        selected = [(route, requested.get(route, [])) for route in routes.all if route in requested or not requested]
        if self._options.probe:
            gigachat = [(route, aliases) for route, aliases in selected if route.profile.kind is ProviderKind.GIGACHAT]
            if not gigachat or (requested and gigachat != selected):
                raise ConfigError(
                    "--probe works only for GigaChat routes. Give --model a GigaChat alias, or remove --probe."
                )
            return gigachat
        return selected

    def _default_aliases(self, route: Route) -> list[str]:
        """Return the configured aliases. If there are none, test only the first model that the account lists."""
        profile = route.profile
        served = [alias for alias in route.inventory.aliases() if can_chat(route, alias)]
        if self._options.all_models:
            return served
        members = [alias for pool in self._pools.values() for alias in pool]
        configured = [
            alias for alias in served if _declares_alias(profile, alias) or alias in (profile.default_model, *members)
        ]
        if self._options.probe:
            configured = [alias for alias in configured if alias == profile.default_model] or configured[:1]
        return configured or served[:1]

    async def _run_matrices(self, targets: list[ModelUnderTest]) -> None:
        counts = self._report.requests
        counts.planned, counts.possible_repeats = map(sum, zip(*map(count_planned_requests, targets), strict=True))
        self._display.print_planned_requests("matrix", [target.model.alias for target in targets], counts)
        async with run_in_process_gateway(self._environment, counts) as gateway:
            for target in targets:
                self._report.matrices.append(await run_matrix(gateway, target, self._show_progress))
                self._display.print_matrix(self._report.matrices[-1])

    async def _run_probes(self, targets: list[ModelUnderTest]) -> None:
        counts = self._report.requests
        counts.planned = probe.REQUEST_COUNT * len(targets)
        self._display.print_planned_requests("probe", [target.model.alias for target in targets], counts)
        async with run_in_process_gateway(self._environment, counts) as gateway:
            for route in dict.fromkeys(target.route for target in targets):
                probers = [probe.Prober(gateway, each, self._show_progress) for each in targets if each.route is route]
                for prober in probers:
                    await prober.run()
                self._report.probes.append(
                    recommend_settings(probers, built_in=not Var.GATEWAY_CONFIG.read(self._environment))
                )
                self._display.print_probe(self._report.probes[-1])

    def _show_progress(self, message: str) -> None:
        counts = self._report.requests
        self._display.print_progress(f"[{min(counts.sent + 1, counts.planned)}/{counts.planned}] {message}")

    def _add_route_report(self, route: RouteReport) -> None:
        self._report.routes.append(route)
        self._display.print_route(route)


def _declares_alias(profile: Profile, alias: str) -> bool:
    return any(model.alias == alias for model in profile.models)


def _unknown_alias_error(alias: str, known: list[str]) -> ConfigError:
    return ConfigError(f"There is no alias {alias!r}. Give --model one of {', '.join(map(repr, known))}.")

"""The checks of one route. They use its network policy, proxy, TLS settings and handler, and spend no tokens."""

import asyncio
import difflib
from collections.abc import Awaitable, Callable

import httpx

from gateway.cli.doctor.report import Check, CheckEnded, RouteReport, Verdict
from gateway.cli.route_options import describe_missing_credential
from gateway.config.providers import chosen_presets
from gateway.core.environment import Environment
from gateway.core.errors import ErrorCode, GatewayError
from gateway.core.profile import Feature, NetworkPolicy, ProviderKind, SupportStatus
from gateway.core.variables import Var
from gateway.diagnostics.provider_text import message_with_provider_text
from gateway.routing.route import Route
from gateway.transport.connector import resolve_with_system
from gateway.transport.guard import check_address, check_resolved_addresses, parse_ip_address
from gateway.transport.http import HttpTransport
from gateway.transport.proxy import proxy_for
from gateway.transport.tls import GIGACHAT_HOSTS, create_tls_context, uses_bundled_root

MODEL_LIST = "model list"
_MAX_SHOWN = 40
TIMEOUT = 30.0  # For one check. A route's own timeout is too long, because a model may think for minutes.


async def check_route(route: Route, config_error: str | None, environment: Environment) -> RouteReport:
    """Run the checks in order, and save the provider's model list in `route.inventory`."""
    profile, checks = route.profile, _RouteChecks(route, config_error, environment)
    report = RouteReport(profile.id, profile.kind, profile.base_url, [])
    for name, step in (
        ("settings", checks.check_settings),
        ("DNS", checks.check_dns),
        ("TLS", checks.check_tls),
        ("credential", checks.check_credential),
        (MODEL_LIST, checks.check_model_list),
    ):
        report.checks.append(Check(name, Verdict.SKIPPED) if report.failure else await _run_check(name, step))
    return report


async def _run_check(name: str, step: Callable[[], Awaitable[str]]) -> Check:
    try:
        async with asyncio.timeout(TIMEOUT):
            return Check(name, Verdict.PASS, await step())
    except CheckEnded as ended:
        return Check(name, ended.verdict, ended.detail)
    except GatewayError as error:
        return Check(name, Verdict.FAIL, message_with_provider_text(error))
    except TimeoutError:
        return Check(name, Verdict.FAIL, f"No answer within {TIMEOUT:g} s. Check the network and any proxy.")


class _RouteChecks:
    def __init__(self, route: Route, config_error: str | None, environment: Environment) -> None:
        self._route = route
        self._profile = profile = route.profile
        self._config_error = config_error
        self._environment = environment
        self._list_error: GatewayError | None = None
        provider_name = route.handler.provider.display_name
        self._urls = {provider_name: httpx.URL(profile.base_url)}
        if profile.kind is ProviderKind.GIGACHAT and environment.text(profile.credential_env):
            self._urls[f"{provider_name}'s token service"] = httpx.URL(profile.gigachat.auth_url)

    async def check_settings(self) -> str:
        if problem := self._config_error or describe_missing_credential(self._route, self._environment):
            raise CheckEnded(Verdict.FAIL, problem)
        source = Var.GATEWAY_CONFIG.read(self._environment) or "the GIGACHAT_* variables"
        if self._profile.id in chosen_presets(self._environment):
            source = f"the {self._profile.id} preset"
        scope = f", scope {self._profile.gigachat.scope}" if len(self._urls) > 1 else ""
        return f"From {source}{scope}."

    async def check_dns(self) -> str:
        return " ".join(dict.fromkeys([await self._check_and_describe_dns(url) for url in self._urls.values()]))

    async def check_tls(self) -> str:
        for name, url in self._urls.items():
            await self._check_reachable(name, url)
        plain_http_hosts = [url.netloc.decode() for url in self._urls.values() if url.scheme == "http"]
        if len(plain_http_hosts) < len(self._urls) and not self._profile.tls.verify:
            raise CheckEnded(
                Verdict.WARNING,
                "The certificate is not verified, so the API key can be intercepted. "
                "Turn verification on and set a CA file.",
            )
        if plain_http_hosts:
            return f"Not used: {plain_http_hosts[0]} uses plain HTTP."
        if uses_bundled_root(self._profile.tls) and any(url.host in GIGACHAT_HOSTS for url in self._urls.values()):
            return "The certificate is trusted by the bundled Russian Trusted Root CA or the default CA certificates."
        return f"The certificate is trusted by {self._profile.tls.ca_file or 'the default CA certificates'}."

    async def check_credential(self) -> str:
        # The model list is the only free request that every provider has, so both checks use it.
        try:
            await self._route.inventory.refresh()
        except GatewayError as error:
            if error.code is ErrorCode.CREDENTIAL_UNAVAILABLE or error.status == 402:
                raise
            self._list_error = error
            raise CheckEnded(Verdict.SKIPPED, "Unknown, because the request for the model list failed.") from None
        keyless = self._profile.kind is not ProviderKind.GIGACHAT and not self._profile.credential_env
        return "The profile has no credential, and the server needs none." if keyless else "Accepted."

    async def check_model_list(self) -> str:
        if self._list_error:
            raise self._list_error
        profile, listed = self._profile, list(self._route.inventory.listed or ())
        if profile.model_list == "unused":
            raise CheckEnded(Verdict.SKIPPED, "This provider does not list its deployments. Name one with --model.")
        default = profile.default_model
        if profile.dynamic and not (listed or profile.models):
            raise CheckEnded(Verdict.FAIL, "The account lists no chat model. Check its plan and the base URL.")
        if default and default not in (
            *(profile.model_prefix + name for name in listed),
            *self._route.inventory.declared,
        ):
            hint = "Correct GIGACHAT_MODEL (in a profile: default_model)."
            raise CheckEnded(Verdict.FAIL, f"{_not_listed_message(default, listed)} {hint}")
        chat_models = (model for model in profile.models if can_chat(self._route, model.alias))
        if not_listed := [
            _not_listed_message(model.upstream, listed) for model in chat_models if model.upstream not in listed
        ]:
            # Not a failure: many servers accept model names that they do not list.
            raise CheckEnded(Verdict.WARNING, f"{' '.join(not_listed)} If requests fail, correct upstream_model.")
        return f"{len(listed)} listed" + (
            f": {', '.join(listed)}." if profile.dynamic and len(listed) <= _MAX_SHOWN else "."
        )

    async def _check_and_describe_dns(self, url: httpx.URL) -> str:
        proxy = proxy_for(url)
        if address := parse_ip_address(url.raw_host.decode()):
            check_address(self._profile.network, address)
            if not proxy:
                return f"{url.host} is an IP address."
        # Behind a proxy the transport resolves only the proxy's name.
        host, network = (proxy.settings.url, NetworkPolicy.TRUSTED) if proxy else (url, self._profile.network)
        try:
            found = await resolve_with_system(host.raw_host.decode())
        except OSError:
            prefix, where = ("The proxy ", f"{url.scheme.upper()}_PROXY") if proxy else ("", "the URL")
            message = f"{prefix}{host.host} does not resolve. Check its spelling in {where}, the network and any VPN."
            raise CheckEnded(Verdict.FAIL, message) from None
        check_resolved_addresses(network, found)
        if proxy:
            return f"{url.host} is resolved by the proxy at {host.netloc.decode()}."
        return f"{url.host} resolves to {found[0]}."

    async def _check_reachable(self, name: str, url: httpx.URL) -> None:
        """Send a request with no credential. Any response shows that the host is reachable, also through a proxy."""
        profile = self._profile
        context = create_tls_context(profile.tls, self._environment.text(profile.tls.key_password_env))
        upstream = HttpTransport(
            str(url), name=name, network=profile.network, tls=context, trust_hint=self._route.handler.trust_hint
        )
        try:
            response = await upstream.send("HEAD", str(url), {}, None, timeout=profile.timeout, return_redirect=True)
            await response.close()
        finally:
            await upstream.close()


def can_chat(route: Route, alias: str) -> bool:
    selection = route.select(alias, None)
    return selection.can(Feature.CHAT) and selection.status is not SupportStatus.BLOCKED


def _not_listed_message(name: str, listed: list[str]) -> str:
    closest = difflib.get_close_matches(name, listed, 1)
    return f"{name} is not listed" + (f"; the closest name is {closest[0]}." if closest else ".")

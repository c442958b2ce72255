"""One route's checks, in order. They use its own guard, proxy, TLS settings and handler, and spend no tokens."""

import asyncio
import difflib
import socket
from collections.abc import Awaitable, Callable

import aiohttp
import httpx

from gateway.cli.doctor.report import Check, CheckEnded, RouteReport, Verdict
from gateway.core.environment import Environment
from gateway.core.errors import ErrorCode, GatewayError
from gateway.core.profile import Feature, NetworkPolicy, ProviderKind, SupportStatus
from gateway.core.variables import Var
from gateway.routing.route import Route
from gateway.transport.guard import GuardedResolver, check_address, literal_address
from gateway.transport.http import HttpTransport, proxy_for, release
from gateway.transport.tls import tls_context

MODEL_LIST = "model list"
TIMEOUT = 30.0  # For one check. A route's own timeout allows for a model that thinks for minutes.


async def check_route(route: Route, complaint: str | None, environment: Environment) -> RouteReport:
    """Leaves the provider's list in `route.listed`."""
    profile, checks = route.profile, _Checks(route, complaint, environment)
    report = RouteReport(profile.id, profile.kind, profile.base_url, [])
    for name, step in (
        ("settings", checks.settings),
        ("DNS", checks.dns),
        ("TLS", checks.tls),
        ("credential", checks.credential),
        (MODEL_LIST, checks.models),
    ):
        report.checks.append(Check(name, Verdict.SKIPPED) if report.failure else await _run(name, step))
    return report


async def _run(name: str, step: Callable[[], Awaitable[str]]) -> Check:
    try:
        async with asyncio.timeout(TIMEOUT):
            return Check(name, Verdict.PASS, await step())
    except CheckEnded as settled:
        return Check(name, settled.verdict, settled.detail)
    except GatewayError as error:
        return Check(name, Verdict.FAIL, error.message)
    except TimeoutError:
        return Check(name, Verdict.FAIL, f"No answer came in {TIMEOUT:g} s. Check the network and any proxy.")


class _Checks:
    def __init__(self, route: Route, complaint: str | None, environment: Environment) -> None:
        self._route = route
        self._profile = profile = route.profile
        self._complaint = complaint
        self._environment = environment
        self._unlisted: GatewayError | None = None
        title = route.handler.provider.display_name
        self._urls = {title: httpx.URL(profile.base_url)}
        if profile.kind is ProviderKind.GIGACHAT and environment.text(profile.credential_env):
            self._urls[f"{title}'s token service"] = httpx.URL(profile.gigachat.auth_url)

    async def settings(self) -> str:
        if fault := self._complaint or self._route.handler.missing_credential():
            raise CheckEnded(Verdict.FAIL, fault)
        source = Var.GATEWAY_CONFIG.read(self._environment) or "the GIGACHAT_* variables"
        scope = f", scope {self._profile.gigachat.scope}" if len(self._urls) > 1 else ""
        return f"From {source}{scope}."

    async def dns(self) -> str:
        return " ".join(dict.fromkeys([await self._resolve(url) for url in self._urls.values()]))

    async def tls(self) -> str:
        for name, url in self._urls.items():
            await self._knock(name, url)
        plain = [url.netloc.decode() for url in self._urls.values() if url.scheme == "http"]
        if len(plain) < len(self._urls) and not self._profile.tls.verify:
            raise CheckEnded(
                Verdict.WARNING, "Not verified: anyone on the way can read the key. Give a CA file instead."
            )
        if plain:
            return f"None: {plain[0]} answers in plain HTTP."
        return f"The certificate is trusted, by {self._profile.tls.ca_file or 'the default roots'}."

    async def credential(self) -> str:
        # The list is the one request that every provider answers for free, so it serves both checks.
        try:
            self._route.upstream_models = await self._route.handler.list_models()
        except GatewayError as error:
            if error.code is ErrorCode.CREDENTIAL_UNAVAILABLE or error.status == 402:
                raise
            self._unlisted = error
            raise CheckEnded(Verdict.SKIPPED, "Not known, since the request for the model list failed.") from None
        keyless = self._profile.kind is not ProviderKind.GIGACHAT and not self._profile.credential_env
        return "The profile names none, and the server asks for none." if keyless else "Accepted."

    async def models(self) -> str:
        if self._unlisted:
            raise self._unlisted
        profile, listed, default = self._profile, self._route.upstream_models or [], self._profile.default_model
        if profile.dynamic and not (listed or profile.models):
            raise CheckEnded(Verdict.FAIL, "The account lists no chat model. Check its plan and the base URL.")
        if default and default not in (*listed, *(model.alias for model in profile.models)):
            cure = "Correct GIGACHAT_MODEL (in a profile: default_model)."
            raise CheckEnded(Verdict.FAIL, f"{_absent(default, listed)} {cure}")
        chats = (model for model in profile.models if can_chat(self._route, model.alias))
        if absent := [_absent(model.upstream, listed) for model in chats if model.upstream not in listed]:
            # Not a failure: many servers answer to names that they do not list.
            raise CheckEnded(Verdict.WARNING, f"{' '.join(absent)} If requests fail, correct upstream_model.")
        return f"{len(listed)} listed" + (f": {', '.join(listed)}." if profile.dynamic else ".")

    async def _resolve(self, url: httpx.URL) -> str:
        proxy = proxy_for(url)
        if address := literal_address(url.raw_host.decode()):
            check_address(self._profile.network, address)
            if not proxy:
                return f"{url.host} is an address."
        # Behind a proxy the transport resolves only the proxy's name.
        host, network = (proxy.url, NetworkPolicy.TRUSTED) if proxy else (url, self._profile.network)
        try:
            resolver = GuardedResolver(network, aiohttp.ThreadedResolver())
            found = await resolver.resolve(host.raw_host.decode(), family=socket.AF_UNSPEC)
        except OSError:
            what, where = ("The proxy ", f"{url.scheme.upper()}_PROXY") if proxy else ("", "the URL")
            cause = f"{what}{host.host} does not resolve. Check its spelling in {where}, the network and any VPN."
            raise CheckEnded(Verdict.FAIL, cause) from None
        if proxy:
            return f"{url.host} is left to the proxy at {host.netloc.decode()}."
        return f"{url.host} is {found[0]['host']}."

    async def _knock(self, name: str, url: httpx.URL) -> None:
        """A request with no credential. Any answer shows that the way is open, through a proxy too."""
        profile = self._profile
        context = tls_context(profile.tls, self._environment.text(profile.tls.key_password_env))
        upstream = HttpTransport(
            str(url), name=name, network=profile.network, tls=context, trust_hint=self._route.handler.trust_hint
        )
        try:
            await release(await upstream.send_raw("HEAD", url, {}, None, timeout=profile.timeout))
        except GatewayError as error:
            if proxy := proxy_for(url):
                error.message += f" The way there is through the proxy at {proxy.url.netloc.decode()}."
            raise
        finally:
            await upstream.close()


def can_chat(route: Route, alias: str) -> bool:
    selection = route.select(alias, None)
    return selection.can(Feature.CHAT) and selection.status is not SupportStatus.BLOCKED


def _absent(name: str, listed: list[str]) -> str:
    nearest = difflib.get_close_matches(name, listed, 1)
    return f"{name} is not listed" + (f"; the nearest is {nearest[0]}." if nearest else ".")

"""Downloads a URL from a request: only from public addresses, with no credential, and within size and time limits."""

import asyncio

import httpx

from gateway.core.content_encoding import decompress_body, read_content_encoding
from gateway.core.errors import ErrorCode, GatewayError
from gateway.core.profile import NetworkPolicy
from gateway.transport.base import read_body
from gateway.transport.connector import Resolver, resolve_with_system
from gateway.transport.guard import is_url_without_secrets
from gateway.transport.http import HttpTransport
from gateway.transport.tls import default_context

MAX_SECONDS = 20.0
MAX_REDIRECTS = 3
_HEADERS = {"accept": "*/*", "accept-encoding": "identity"}  # Some hosts compress the file anyway.
_REDIRECTS = (301, 302, 303, 307, 308)


class FetchError(Exception):
    """The message gives the cause. It never contains the URL or the downloaded content."""


class Fetcher:
    def __init__(
        self,
        network: NetworkPolicy = NetworkPolicy.PUBLIC,
        resolver: Resolver = resolve_with_system,
        seconds: float = MAX_SECONDS,
    ) -> None:
        self._network = network
        self._resolver = resolver
        self._seconds = seconds

    async def fetch(self, url: str, limit: int) -> tuple[str, bytes]:
        """Returns the content type and the body."""
        try:
            async with asyncio.timeout(self._seconds):
                for _ in range(MAX_REDIRECTS + 1):
                    result = await self._get_body_or_redirect(url, limit)
                    if not isinstance(result, str):
                        return result
                    url = result
        except TimeoutError:
            raise FetchError(f"it took longer than {self._seconds:g} s") from None
        except (httpx.InvalidURL, ValueError):
            raise FetchError("it is not a valid URL") from None
        except GatewayError as error:
            private = error.code is ErrorCode.DESTINATION_MISMATCH
            raise FetchError("it leads to an address that is not public" if private else "the host failed") from None
        raise FetchError(f"it redirects more than {MAX_REDIRECTS} times")

    async def _get_body_or_redirect(self, url: str, limit: int) -> tuple[str, bytes] | str:
        """Returns the content type and the body, or the URL of a redirect. The guard checks every redirect."""
        address = httpx.URL(url)
        if not is_url_without_secrets(str(address.copy_with(query=None, fragment=None))):
            raise FetchError("it is not an http or https URL without a password")
        # Never through a proxy, where the guard could not see the address.
        host = HttpTransport(
            url, name="", network=self._network, tls=default_context(), resolver=self._resolver, direct=True
        )
        try:
            response = await host.send(
                "GET", str(address), _HEADERS, None, timeout=2 * self._seconds, return_redirect=True
            )
            if response.status_code != 200:
                await response.close()
                if response.status_code in _REDIRECTS and "location" in response.headers:
                    return str(address.join(response.headers["location"]))
                raise FetchError(f"the host answered {response.status_code}")
            body = await read_body(response, limit)
        finally:
            await host.close()
        if len(body) <= limit and (coding := read_content_encoding(response.headers.get("content-encoding", ""))):
            try:
                body = await asyncio.to_thread(decompress_body, body, coding, limit)
            except ValueError:
                raise FetchError("its Content-Encoding is not supported, or the compressed data is damaged") from None
        if len(body) > limit:
            raise FetchError(f"it is larger than the limit of {limit // 2**20} MB")
        return response.headers.get("content-type", "").partition(";")[0].strip().lower(), body

"""The providers' APIs. Encoders and readers do no I/O; the handlers do that."""

import functools
import importlib

from gateway.core.profile import ProviderKind
from gateway.providers.base import Provider

# Each package has a `PROVIDER`, and is imported when a profile first needs it.
_PACKAGES = {
    ProviderKind.GIGACHAT: "gigachat",
    ProviderKind.OPENAI_COMPATIBLE: "openai_chat",
    ProviderKind.OPENAI_RESPONSES: "openai_responses",
    ProviderKind.ANTHROPIC: "anthropic",
    ProviderKind.GEMINI: "gemini",
}


@functools.cache
def provider_for(kind: ProviderKind) -> Provider:
    provider: Provider = importlib.import_module(f"{__name__}.{_PACKAGES[kind]}").PROVIDER
    return provider

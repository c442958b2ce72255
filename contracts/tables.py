"""The gateway's tables, gathered from the code that holds them."""

import functools
import importlib
import pkgutil
from typing import NamedTuple

import gateway
from gateway.core.environment import Environment
from gateway.core.profile import Model, Profile, ProviderKind
from gateway.core.rules import RULES, Rule
from gateway.core.selection import Selection
from gateway.routing.route import Route

# A model of each sort that the tables of known models tell apart, by API mode or dialect.
_GIGACHAT = (
    "GigaChat-2 GigaChat-2-Pro GigaChat-2-Max GigaChat-3-Lightning GigaChat-3-Pro GigaChat-3-Ultra GigaChat-Next"
)
_SHOWN = {
    ("gigachat", "v1"): f"{_GIGACHAT} EmbeddingsGigaR",
    ("gigachat", "v2"): _GIGACHAT,
    ("anthropic", None): "claude-haiku-4-5 claude-sonnet-4-6 claude-opus-5-5",
    ("gemini", None): "gemini-2.5-flash gemini-3-flash-preview gemini-3-pro-image-preview gemini-embedding-001",
    ("openai_responses", None): "gpt-4.1-mini gpt-5.4",
    ("openai_compatible", "openai"): "gpt-4.1-mini gpt-5.4 text-embedding-3-small",
    ("openai_compatible", "deepseek"): "deepseek-v4-pro",
    ("openai_compatible", "groq"): "openai/gpt-oss-120b",
    ("openai_compatible", "mistral"): "mistral-large-latest",
    ("openai_compatible", "openrouter"): "anthropic/claude-sonnet-4.6",
    ("openai_compatible", "ollama"): "qwen3",
    ("openai_compatible", "vllm"): "qwen3",
    ("openai_compatible", "llamacpp"): "qwen3",
}


class CapabilityRow(NamedTuple):
    kind: str
    variant: str | None
    model: str
    selection: Selection

    @property
    def id(self) -> str:
        return "-".join(filter(None, (self.kind, self.variant, self.model)))


def all_rules() -> dict[str, Rule]:
    # A rule registers itself when its module is imported.
    for module in pkgutil.walk_packages(gateway.__path__, "gateway."):
        if module.name.endswith(".rules"):
            importlib.import_module(module.name)
    return dict(sorted(RULES.items()))


@functools.cache
def capability_rows() -> list[CapabilityRow]:
    return [
        CapabilityRow(kind, variant, model, selection_for(kind, model, variant))
        for (kind, variant), models in _SHOWN.items()
        for model in models.split()
    ]


def selection_for(kind: str, model: str, variant: str | None = None) -> Selection:
    """The selection of a route that leads nowhere. `variant` is GigaChat's API mode, or another kind's dialect."""
    api_mode, dialect = (variant, None) if kind == "gigachat" else (None, variant)
    models = (Model(alias="gw-model", upstream=model),)
    profile = Profile(
        id="test", kind=ProviderKind(kind), base_url="http://127.0.0.1:9/v1", dialect=dialect, models=models
    )
    return Route(profile, Environment({}), "test", None).select("gw-model", api_mode)

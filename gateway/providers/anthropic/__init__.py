"""Anthropic's Messages API."""

from types import MappingProxyType

from gateway.core.errors import unsupported
from gateway.core.json_values import field_at
from gateway.core.plan import UpstreamRequest
from gateway.core.profile import Feature, ModelInfo, Profile
from gateway.core.selection import Selection
from gateway.providers.anthropic.encode import OPTIONS, api_url, encode
from gateway.providers.anthropic.errors import DISPLAY_NAME, ERROR_PATTERNS
from gateway.providers.anthropic.models import KNOWN_MODELS, MEDIA, NAMES, Traits
from gateway.providers.anthropic.read import MessagesReader
from gateway.providers.anthropic.state import has_hosted_runs
from gateway.providers.anthropic.tools import HOSTED_RULES
from gateway.providers.base import Provider
from gateway.providers.model_list import (
    ModelList,
    context_window_of,
    parse_model_entries,
    positive_int_at,
    support_from_flags,
)
from gateway.providers.normalize.hosted_options import HostedRules
from gateway.providers.normalize.media import MediaRules
from gateway.providers.planning_state import PlanningState

_LISTED = {Feature.IMAGE: "image_input", Feature.DOCUMENT: "pdf_input"}
_TOKEN_COUNT_FIELDS = ("model", "system", "messages", "tools", "tool_choice", "thinking", "output_config")


class Anthropic(Provider):
    display_name = DISPLAY_NAME
    base_url = "https://api.anthropic.com/v1"
    headers = MappingProxyType({"anthropic-version": "2023-06-01"})
    key_header, key_prefix = "x-api-key", ""
    known_models = KNOWN_MODELS
    traits = Traits
    names = NAMES
    error_patterns = ERROR_PATTERNS

    encode = staticmethod(encode)
    create_reader = staticmethod(MessagesReader)
    state_includes_hosted_runs = staticmethod(has_hosted_runs)

    def supported_options(self, selection: Selection) -> frozenset[str]:
        return OPTIONS if selection.traits_as(Traits).thinking == "adaptive" else OPTIONS | {"thinking_budget"}

    def media_rules(self, selection: Selection) -> MediaRules:
        return MEDIA

    def hosted_rules(self, selection: Selection) -> HostedRules:
        return HOSTED_RULES

    def models_url(self, profile: Profile) -> str:
        return api_url(profile, "models?limit=1000")

    def read_models(self, body: bytes) -> ModelList:
        return {
            name: ModelInfo(
                context_window=context_window_of(entry),
                output_limit=positive_int_at(entry, "max_tokens"),
                capabilities=support_from_flags(
                    {feature: field_at(entry, "capabilities", key, "supported") for feature, key in _LISTED.items()}
                ),
            )
            for name, entry in parse_model_entries(body).items()
        }

    def build_count_request(self, upstream_request: UpstreamRequest, planning: PlanningState) -> UpstreamRequest:
        if any("input_schema" not in tool for tool in upstream_request.body.get("tools", ())):
            raise unsupported(
                "tools", f"{DISPLAY_NAME} cannot count tokens for a request with a hosted tool. Remove the tool."
            )
        body = {name: upstream_request.body[name] for name in _TOKEN_COUNT_FIELDS if name in upstream_request.body}
        return UpstreamRequest(f"{upstream_request.url}/count_tokens", body)


PROVIDER = Anthropic()

"""The provider for OpenAI's Responses API and compatible servers. Each request sends the whole history."""

from gateway.core.plan import UpstreamRequest
from gateway.core.selection import Selection
from gateway.providers.normalize.hosted_options import HostedRules
from gateway.providers.normalize.media import MediaRules
from gateway.providers.openai_common.provider import DOCUMENTS, IMAGES, OPENAI_URL, OpenAIStyleProvider
from gateway.providers.openai_common.request import OpenAIRequest
from gateway.providers.openai_responses.encode import encode, supported_options
from gateway.providers.openai_responses.models import KNOWN_MODELS, Traits
from gateway.providers.openai_responses.read import DISPLAY_NAME, ResponsesReader
from gateway.providers.openai_responses.state import has_web_search
from gateway.providers.openai_responses.tools import HOSTED_OPTIONS
from gateway.providers.planning_state import PlanningState
from gateway.providers.reader import Reader

_MEDIA_SIZE_LIMITS = IMAGES | DOCUMENTS
_TOKEN_COUNT_FIELDS = (
    "model",
    "instructions",
    "input",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "reasoning",
    "text",
)


class OpenAIResponses(OpenAIStyleProvider):
    display_name = DISPLAY_NAME
    base_url = OPENAI_URL
    known_models = KNOWN_MODELS
    traits = Traits

    encode = staticmethod(encode)
    state_includes_hosted_runs = staticmethod(has_web_search)

    def supported_options(self, selection: Selection) -> frozenset[str]:
        return supported_options(selection.traits_as(Traits))

    def media_rules(self, selection: Selection) -> MediaRules:
        traits = selection.traits_as(Traits)
        return MediaRules(_MEDIA_SIZE_LIMITS, frozenset({"image", "document"} if traits.urls else ()), traits.file_ids)

    def hosted_rules(self, selection: Selection) -> HostedRules:
        return HostedRules(
            HOSTED_OPTIONS, tuple(HOSTED_OPTIONS) if "max_tool_calls" in self.supported_options(selection) else ()
        )

    def create_reader(self, selection: Selection, upstream_request: UpstreamRequest) -> Reader:
        assert isinstance(upstream_request, OpenAIRequest)
        return ResponsesReader(selection, upstream_request)

    def build_count_request(self, upstream_request: UpstreamRequest, planning: PlanningState) -> UpstreamRequest:
        body = {name: upstream_request.body[name] for name in _TOKEN_COUNT_FIELDS if name in upstream_request.body}
        return UpstreamRequest(f"{upstream_request.url}/input_tokens", body)


PROVIDER = OpenAIResponses()

"""Gemini's generateContent API."""

import math
from itertools import zip_longest

from gateway.core.embeddings import SEND_TEXT, EmbeddingRequest, Embeddings
from gateway.core.errors import unsupported
from gateway.core.plan import UpstreamRequest
from gateway.core.profile import ModelInfo, Profile
from gateway.core.selection import Selection
from gateway.providers.base import Provider
from gateway.providers.gemini import errors
from gateway.providers.gemini.encode import (
    HOSTED_RULES,
    api_url,
    encode,
    method_url,
    model_resource_name,
    supported_options,
)
from gateway.providers.gemini.frames import ListedModels, TokenCount, Vectors
from gateway.providers.gemini.models import KNOWN_MODELS, MEDIA, NAMES, Traits
from gateway.providers.gemini.read import ContentReader
from gateway.providers.gemini.state import has_hosted_runs
from gateway.providers.model_list import ModelList
from gateway.providers.normalize.hosted_options import HostedRules
from gateway.providers.normalize.media import MediaRules
from gateway.providers.planning_state import PlanningState
from gateway.providers.reader import parse_reply

MAX_BATCH = 100
_USABLE_METHODS = frozenset({"generateContent", "embedContent"})


class Gemini(Provider):
    display_name = errors.DISPLAY_NAME
    base_url = "https://generativelanguage.googleapis.com/v1beta"
    key_header, key_prefix = "x-goog-api-key", ""
    known_models = KNOWN_MODELS
    traits = Traits
    embeds_by_task = True
    names = NAMES
    error_patterns = errors.ERROR_PATTERNS

    supported_options = staticmethod(supported_options)
    encode = staticmethod(encode)
    create_reader = staticmethod(ContentReader)
    state_includes_hosted_runs = staticmethod(has_hosted_runs)
    map_error = staticmethod(errors.map_error)

    def media_rules(self, selection: Selection) -> MediaRules:
        return MEDIA

    def hosted_rules(self, selection: Selection) -> HostedRules:
        return HOSTED_RULES

    def models_url(self, profile: Profile) -> str:
        return api_url(profile, "models?pageSize=1000")

    def read_models(self, body: bytes) -> ModelList:
        return {
            model.name.removeprefix("models/"): ModelInfo(
                context_window=model.input_token_limit, output_limit=model.output_token_limit
            )
            for model in parse_reply(body, ListedModels).models
            if _USABLE_METHODS & {*model.supported_generation_methods}
        }

    def build_count_request(self, upstream_request: UpstreamRequest, planning: PlanningState) -> UpstreamRequest:
        # Gemini counts the system instruction and the tools only inside `generateContentRequest`.
        request = {"model": model_resource_name(planning.selection), **upstream_request.body}
        return UpstreamRequest(method_url(planning.selection, "countTokens"), {"generateContentRequest": request})

    def read_token_count(self, body: bytes) -> int:
        return parse_reply(body, TokenCount).total_tokens

    def build_embedding_request(self, request: EmbeddingRequest, planning: PlanningState) -> UpstreamRequest:
        if not all(isinstance(text, str) for text in request.inputs):
            raise unsupported("input", f"Gemini does not accept token ids. {SEND_TEXT}")
        if len(request.inputs) > MAX_BATCH:
            raise unsupported("input", f"Gemini embeds at most {MAX_BATCH} texts at once. Send smaller batches.")
        model, requests = model_resource_name(planning.selection), []
        for text, title in zip_longest(request.inputs, request.titles or ()):
            fields = {"outputDimensionality": request.dimensions, "taskType": request.task_type, "title": title}
            given = {name: value for name, value in fields.items() if value}
            requests.append({"model": model, "content": {"parts": [{"text": text}]}, **given})
        return UpstreamRequest(method_url(planning.selection, "batchEmbedContents"), {"requests": requests})

    def read_embeddings(self, body: bytes) -> Embeddings:
        reply = parse_reply(body, Vectors)
        tokens = reply.usage_metadata.prompt_token_count if reply.usage_metadata else None
        return Embeddings([_with_unit_length(vector.values) for vector in reply.embeddings], tokens)


def _with_unit_length(vector: list[float]) -> list[float]:
    """Gemini does not normalize a shortened vector, but clients that rank by dot product need unit length."""
    length = math.hypot(*vector)
    return [value / length for value in vector] if length and abs(length - 1) > 1e-4 else vector


PROVIDER = Gemini()

"""The base class of both OpenAI providers, with error mapping and embeddings."""

from gateway.core.embeddings import EmbeddingRequest
from gateway.core.errors import GatewayError
from gateway.core.plan import UpstreamRequest
from gateway.core.profile import Profile
from gateway.core.settings import MEGABYTE
from gateway.providers.base import Provider
from gateway.providers.errors import ErrorResponse
from gateway.providers.normalize.names import NameRules
from gateway.providers.openai_common.errors import map_error
from gateway.providers.openai_common.request import Json
from gateway.providers.openai_common.traits import CommonTraits
from gateway.providers.planning_state import PlanningState

OPENAI_URL = "https://api.openai.com/v1"

IMAGES = dict.fromkeys(("image/png", "image/jpeg", "image/webp", "image/gif"), 20 * MEGABYTE)
TEXT_TYPES = ("text/plain", "text/markdown", "text/csv", "text/html", "application/json")
DOCUMENTS = dict.fromkeys(("application/pdf", *TEXT_TYPES), 50 * MEGABYTE)


class OpenAIStyleProvider(Provider):
    names = NameRules()
    traits: type[CommonTraits]

    def map_error(self, response: ErrorResponse) -> GatewayError:
        return map_error(self.display_name, response)

    def models_url(self, profile: Profile) -> str:
        # Azure's dated API has the list above the deployments.
        return f"{profile.base_url.partition('/deployments/')[0] if profile.query else profile.base_url}/models"

    def build_embedding_request(self, request: EmbeddingRequest, planning: PlanningState) -> UpstreamRequest:
        body: Json = {"model": planning.selection.model.upstream, "input": request.inputs, "encoding_format": "float"}
        if request.dimensions:
            body["dimensions"] = request.dimensions
        return UpstreamRequest(f"{planning.selection.profile.base_url}/embeddings", body)

"""GigaChat, on its v1 and v2 APIs."""

from gateway.core.embeddings import SEND_TEXT, EmbeddingRequest
from gateway.core.errors import unsupported
from gateway.core.plan import UpstreamRequest
from gateway.core.selection import Selection
from gateway.providers.base import Provider
from gateway.providers.gigachat import encode_v1, encode_v2
from gateway.providers.gigachat.attachments import MEDIA
from gateway.providers.gigachat.counting import build_count_request
from gateway.providers.gigachat.errors import DISPLAY_NAME, ERROR_PATTERNS
from gateway.providers.gigachat.frames import TokenCount
from gateway.providers.gigachat.hosted import V1_NAMES, V2_NAMES
from gateway.providers.gigachat.models import KNOWN_MODELS, NAMES, Traits
from gateway.providers.gigachat.read import ReducedSchemaRequest, V1Reader, V2Reader
from gateway.providers.gigachat.request import OPTIONS, RequestBuilder
from gateway.providers.gigachat.rules import SCHEMA_REDUCED
from gateway.providers.gigachat.state import hosted_run_state_id
from gateway.providers.normalize.conversation import Conversation
from gateway.providers.normalize.hosted_options import HostedRules
from gateway.providers.normalize.media import MediaRules
from gateway.providers.planning_state import PlanningState
from gateway.providers.reader import Reader, parse_reply


class GigaChat(Provider):
    display_name = DISPLAY_NAME
    base_url = "https://api.giga.chat/v1"
    known_models = KNOWN_MODELS
    traits = Traits
    names = NAMES
    error_patterns = ERROR_PATTERNS

    def supported_options(self, selection: Selection) -> frozenset[str]:
        return OPTIONS

    def media_rules(self, selection: Selection) -> MediaRules:
        return MEDIA

    def hosted_rules(self, selection: Selection) -> HostedRules:
        # GigaChat's tools take none of OpenAI's options.
        return HostedRules(dict.fromkeys(V2_NAMES if selection.api_mode == "v2" else V1_NAMES, ()))

    def encode(self, conversation: Conversation, planning: PlanningState) -> UpstreamRequest:
        encode = encode_v2.encode if planning.selection.api_mode == "v2" else encode_v1.encode
        sent = encode(RequestBuilder(conversation, planning))
        if SCHEMA_REDUCED.id not in planning.rules:
            return sent
        return ReducedSchemaRequest(sent.url, sent.body, sent.headers, sent.uploads, functions=conversation.functions)

    def create_reader(self, selection: Selection, upstream_request: UpstreamRequest) -> Reader:
        if selection.api_mode == "v2":
            return V2Reader(
                selection,
                upstream_request,
                hosted=any("functions" not in tool for tool in upstream_request.body.get("tools", ())),
            )
        return V1Reader(
            selection,
            upstream_request,
            hosted=any("parameters" not in tool for tool in upstream_request.body.get("functions", ())),
        )

    def state_includes_hosted_runs(self, state: bytes) -> bool:
        return hosted_run_state_id(state) is not None

    build_count_request = staticmethod(build_count_request)

    def read_token_count(self, body: bytes) -> int:
        return sum(text.tokens for text in parse_reply(body, list[TokenCount]))

    def build_embedding_request(self, request: EmbeddingRequest, planning: PlanningState) -> UpstreamRequest:
        if not isinstance(request.inputs[0], str):
            raise unsupported("input", f"GigaChat does not accept token ids. {SEND_TEXT}")
        if request.dimensions not in (None, planning.selection.traits.get("dimensions")):
            raise unsupported("dimensions", "Each GigaChat model has a fixed vector size. Remove this field.")
        body = {"model": planning.selection.model.upstream, "input": request.inputs}
        return UpstreamRequest(f"{planning.selection.profile.base_url}/embeddings", body)


PROVIDER = GigaChat()

"""The provider for any Chat Completions server. The profile's `dialect` selects the vendor."""

from gateway.core.plan import Fetch, UpstreamRequest
from gateway.core.profile import NetworkPolicy, Profile
from gateway.core.selection import Selection
from gateway.core.settings import MEGABYTE
from gateway.providers.model_list import ModelList, parse_model_entries
from gateway.providers.normalize.media import MediaRules
from gateway.providers.openai_chat.dialects import BASE_URLS, KNOWN_MODELS, LOCAL_SERVERS
from gateway.providers.openai_chat.encode import encode, supported_options
from gateway.providers.openai_chat.messages import AUDIO_FORMATS
from gateway.providers.openai_chat.model_list import fetch_model_details
from gateway.providers.openai_chat.read import DISPLAY_NAME, ChatReader
from gateway.providers.openai_chat.traits import Traits
from gateway.providers.openai_common.provider import DOCUMENTS, IMAGES, OpenAIStyleProvider
from gateway.providers.openai_common.request import OpenAIRequest
from gateway.providers.reader import Reader

_MEDIA_SIZE_LIMITS = IMAGES | DOCUMENTS | dict.fromkeys(AUDIO_FORMATS, 20 * MEGABYTE)


class OpenAIChat(OpenAIStyleProvider):
    display_name = DISPLAY_NAME
    base_url = ""  # No default, because it could send the API key to the wrong server.
    dialects = BASE_URLS
    known_models = KNOWN_MODELS
    traits = Traits

    encode = staticmethod(encode)

    def supported_options(self, selection: Selection) -> frozenset[str]:
        return supported_options(selection.traits_as(Traits))

    def media_rules(self, selection: Selection) -> MediaRules:
        traits = selection.traits_as(Traits)
        return MediaRules(_MEDIA_SIZE_LIMITS, frozenset({"image"} if traits.urls else ()), traits.file_ids)

    async def list_models(self, profile: Profile, fetch: Fetch, previous: ModelList) -> ModelList:
        entries = parse_model_entries(await fetch(self.models_url(profile), None))
        return await fetch_model_details(profile, entries, fetch, previous)

    def is_local_server(self, profile: Profile) -> bool:
        is_on_own_network = profile.network in (NetworkPolicy.LOOPBACK, NetworkPolicy.PRIVATE)
        return profile.dialect in LOCAL_SERVERS if profile.dialect else is_on_own_network

    def create_reader(self, selection: Selection, upstream_request: UpstreamRequest) -> Reader:
        assert isinstance(upstream_request, OpenAIRequest)
        return ChatReader(selection, upstream_request, selection.traits_as(Traits))


PROVIDER = OpenAIChat()

"""Any server of the Chat Completions API. The profile's `dialect` says whose it is."""

from gateway.core.plan import UpstreamRequest
from gateway.core.selection import Selection
from gateway.core.settings import MEGABYTE
from gateway.providers.normalize.media import MediaRules
from gateway.providers.openai_chat.dialects import BASE_URLS, KNOWN_MODELS
from gateway.providers.openai_chat.encode import encode, options_of
from gateway.providers.openai_chat.messages import AUDIO_FORMATS
from gateway.providers.openai_chat.read import DISPLAY_NAME, ChatReader
from gateway.providers.openai_chat.traits import Traits
from gateway.providers.openai_common.provider import DOCUMENTS, IMAGES, OpenAIStyle
from gateway.providers.openai_common.request import OpenAIRequest
from gateway.providers.reader import Reader

_TYPES = IMAGES | DOCUMENTS | dict.fromkeys(AUDIO_FORMATS, 20 * MEGABYTE)


class OpenAIChat(OpenAIStyle):
    display_name = DISPLAY_NAME
    base_url = ""  # A guess would send the key to a server that it is not for.
    dialects = BASE_URLS
    known_models = KNOWN_MODELS
    traits = Traits

    encode = staticmethod(encode)

    def options(self, selection: Selection) -> frozenset[str]:
        return options_of(selection.traits_as(Traits))

    def media(self, selection: Selection) -> MediaRules:
        traits = selection.traits_as(Traits)
        return MediaRules(_TYPES, frozenset({"image"} if traits.urls else ()), traits.file_ids)

    def reader(self, selection: Selection, upstream_request: UpstreamRequest) -> Reader:
        assert isinstance(upstream_request, OpenAIRequest)
        return ChatReader(selection, upstream_request, selection.traits_as(Traits))


PROVIDER = OpenAIChat()

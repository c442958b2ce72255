"""GigaChat, on its v1 and v2 APIs."""

from gateway.core.plan import Outbound
from gateway.core.selection import Selection
from gateway.providers.base import Provider
from gateway.providers.draft import Draft
from gateway.providers.gigachat import encode_v1, encode_v2
from gateway.providers.gigachat.errors import SYMPTOMS, TITLE
from gateway.providers.gigachat.models import KNOWN_MODELS, MEDIA, NAMES
from gateway.providers.gigachat.read import V1Reader, V2Reader
from gateway.providers.gigachat.request import OPTIONS, Request
from gateway.providers.lowering.conversation import Conversation
from gateway.providers.lowering.media import MediaRules
from gateway.providers.reader import Reader


class GigaChat(Provider):
    title = TITLE
    base_url = "https://api.giga.chat/v1"
    known_models = KNOWN_MODELS
    names = NAMES
    symptoms = SYMPTOMS

    def options(self, selection: Selection) -> frozenset[str]:
        return OPTIONS

    def media(self, selection: Selection) -> MediaRules:
        return MEDIA

    def encode(self, conversation: Conversation, draft: Draft) -> Outbound:
        encode = encode_v2.encode if draft.selection.api_mode == "v2" else encode_v1.encode
        return encode(Request(conversation, draft))

    def reader(self, selection: Selection, outbound: Outbound) -> Reader:
        return V2Reader(selection) if selection.api_mode == "v2" else V1Reader(selection)


PROVIDER = GigaChat()

"""The list of models in Gemini's format."""

from collections.abc import Mapping, Sequence

from gateway.core.errors import invalid
from gateway.core.profile import Feature
from gateway.core.selection import Selection
from gateway.protocols.base import Json

_METHODS = {
    "generateContent": Feature.CHAT,
    "streamGenerateContent": Feature.CHAT,
    "countTokens": Feature.TOKEN_COUNT,
    "embedContent": Feature.EMBEDDINGS,
    "batchEmbedContents": Feature.EMBEDDINGS,
}


def encode_list(selections: Sequence[Selection], query: Mapping[str, str]) -> Json:
    start = _parse_integer_parameter(query, "pageToken", "Send the nextPageToken of the previous page.")
    end = start + (
        _parse_integer_parameter(query, "pageSize", "Send a whole number that is not negative.") or len(selections)
    )
    page: Json = {"models": [encode_model(selection) for selection in selections[start:end]]}
    return {**page, "nextPageToken": str(end)} if end < len(selections) else page


def encode_model(selection: Selection) -> Json:
    alias = selection.alias
    model: Json = {
        "name": f"models/{alias}",
        "baseModelId": alias,
        "displayName": alias,
        "description": f"Served by the profile {selection.profile.id}.",
        "inputTokenLimit": selection.context_window,
        "supportedGenerationMethods": [method for method, feature in _METHODS.items() if selection.can(feature)],
        "thinking": selection.can(Feature.REASONING),
    }
    return {**model, "outputTokenLimit": selection.output_limit} if selection.output_limit else model


def _parse_integer_parameter(query: Mapping[str, str], name: str, advice: str) -> int:
    text = query.get(name) or "0"
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise invalid(name, advice)
    return int(text)

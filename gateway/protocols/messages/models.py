"""The list of models in Anthropic's format."""

from collections.abc import Mapping, Sequence

from gateway.core.errors import invalid
from gateway.core.profile import Feature
from gateway.core.selection import Selection
from gateway.protocols.base import Json

_MAX_LIMIT = 1000


def encode_model(selection: Selection) -> Json:
    return {
        "type": "model",
        "id": selection.alias,
        "display_name": selection.alias,
        "created_at": "1970-01-01T00:00:00Z",  # Anthropic's value for a date that is not known.
        "lifecycle": "deprecated" if selection.model.deprecated else "active",
        "max_input_tokens": selection.context_window,
        "max_tokens": selection.output_limit,
    }


def encode_list(selections: Sequence[Selection], query: Mapping[str, str]) -> Json:
    """One page of the chat models. Without `limit`, it has all of them."""
    models = [encode_model(selection) for selection in selections if selection.can(Feature.CHAT)]
    limit, ids = _parse_page_limit(query), [model["id"] for model in models]
    for cursor in ("after_id", "before_id"):
        if cursor in query and query[cursor] not in ids:
            raise invalid(cursor, "There is no model with this id. Start again from the first page.")
    start = ids.index(query["after_id"]) + 1 if "after_id" in query else 0
    models = models[start : ids.index(query["before_id"]) if "before_id" in query else None]
    page = models[-limit:] if "before_id" in query else models[:limit]
    first_id, last_id = (page[0]["id"], page[-1]["id"]) if page else (None, None)
    return {"data": page, "has_more": len(models) > limit, "first_id": first_id, "last_id": last_id}


def _parse_page_limit(query: Mapping[str, str]) -> int:
    text = query.get("limit", str(_MAX_LIMIT))
    if not (text.isdecimal() and len(text) <= 4 and 1 <= int(text) <= _MAX_LIMIT):
        raise invalid("limit", f"Give a whole number from 1 to {_MAX_LIMIT}.")
    return int(text)

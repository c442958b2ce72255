"""Request-building logic shared by the Chat Completions and Responses encoders."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Raw

from gateway.core import rules
from gateway.core.errors import unsupported
from gateway.core.plan import UpstreamRequest
from gateway.core.profile import Feature, Support
from gateway.core.subschemas import Node, cached_by_schema, walk_subschemas
from gateway.core.turn import OutputFormat, Text, Tool
from gateway.providers.normalize.conversation import (
    Attachment,
    Content,
    Conversation,
    Function,
    ModelTurn,
    media_kind_of,
)
from gateway.providers.normalize.media import omitted_attachment_note
from gateway.providers.openai_common import rules as openai_rules
from gateway.providers.openai_common.strict import can_be_strict
from gateway.providers.openai_common.traits import CommonTraits
from gateway.providers.planning_state import PlanningState

Json = dict[str, Any]

# OpenAI rejects `json_object` unless the input contains the word "JSON".
JSON_OBJECT_PROMPT = "Answer with a JSON object."

_SAMPLING_OPTIONS = frozenset({"temperature", "top_p", "presence_penalty", "frequency_penalty", "logit_bias"})
_ID_FIELDS = ("prompt_cache_key", "session_id", "safety_identifier")
_MAX_ID_LENGTH = 64
_DEFAULT_EFFORTS = ("low", "medium", "high")


class OpenAIRequest(UpstreamRequest, frozen=True):
    """An upstream request, with the data that is needed to parse its reply."""

    call_ids: frozenset[str] = frozenset()  # The call ids that the history already uses.
    custom_tools: Mapping[str, Tool] = {}  # Freeform tools that were sent as custom tools.


class _SchemaRoot(msgspec.Struct):
    type: Any = None


_decode_root = msgspec.json.Decoder(_SchemaRoot).decode


def call_ids_of(conversation: Conversation) -> frozenset[str]:
    return frozenset(
        [call.source.id for turn in conversation.turns if isinstance(turn, ModelTurn) for call in turn.calls]
    )


def supported_efforts(planning: PlanningState) -> tuple[str, ...]:
    """Empty unless the model is known to reason, because other models may reject the effort parameter."""
    support = planning.selection.capabilities[Feature.REASONING]
    if support is Support.UNSUPPORTED:
        return ()
    return planning.selection.reasoning_levels or (_DEFAULT_EFFORTS if support is Support.SUPPORTED else ())


def choose_effort(planning: PlanningState, levels: tuple[str, ...]) -> str | None:
    return None if planning.options.effort == "none" and not levels else planning.nearest_supported_effort(levels)


def will_reason(effort: str | None, traits: CommonTraits) -> bool:
    return (effort or traits.default_effort or "none") != "none"


def encode_simple_options(
    planning: PlanningState, field_names: Mapping[str, str], traits: CommonTraits, effort: str | None
) -> Json:
    """The options that are sent unchanged, under the server's field names."""
    accepts_sampling = traits.samples_while_reasoning or not will_reason(effort, traits)
    fields = {}
    for name, field_name in field_names.items():
        value = getattr(planning.options, name)
        if value is None:
            continue
        if field_name in _ID_FIELDS and len(value) > _MAX_ID_LENGTH:
            value = sha256(value.encode()).hexdigest()  # An id only needs to be stable, so a digest can replace it.
        if accepts_sampling or name not in _SAMPLING_OPTIONS:
            fields[field_name] = value
        elif value != 1 or name not in ("temperature", "top_p"):
            planning.apply_rule(openai_rules.SAMPLING, name)
    return fields


def max_output_tokens(planning: PlanningState, minimum: int = 1) -> int | None:
    """The client's limit, or else the profile's. None leaves the limit to the server."""
    requested = planning.options.max_output_tokens
    if requested is None:
        return planning.selection.model.info.output_limit
    limit = max(minimum, min(requested, planning.selection.output_limit or requested))
    if limit != requested:
        planning.apply_rule(openai_rules.OUTPUT_CAP, "max_output_tokens")
    return limit


def encode_function_fields(function: Function, traits: CommonTraits) -> Json:
    schema = function.schema
    if traits.array_items and b'"array"' in schema:
        schema = _add_missing_array_items(schema)
    if not schema.startswith(b'{"type":') and _decode_root(schema).type is None:
        # Arguments are always an object, but some servers reject a schema without `"type": "object"`.
        schema = msgspec.json.encode(msgspec.json.decode(schema, type=dict[str, Raw]) | {"type": "object"})
    return {"name": function.name, "description": function.description, "parameters": Raw(schema)}


@cached_by_schema
def _add_missing_array_items(root: Node) -> bytes:
    """An empty schema allows any item, so the meaning stays the same."""
    for node in walk_subschemas(root):
        kinds = node.get("type")
        if kinds == "array" or (isinstance(kinds, list) and "array" in kinds):
            node.setdefault("items", {})
    return msgspec.json.encode(root)


def decide_strict_mode(function: Function, planning: PlanningState, traits: CommonTraits) -> bool:
    if not function.source.strict:
        return False
    if traits.strict_tools and can_be_strict(function.schema):
        return True
    planning.apply_rule(rules.STRICT, f"{function.source.path}.strict")
    return False


def encode_output_schema_fields(
    output: OutputFormat, schema: bytes, planning: PlanningState, traits: CommonTraits
) -> Json:
    strict = bool(output.strict)
    if strict and traits.strict_tools and not can_be_strict(schema):
        planning.apply_rule(openai_rules.FORMAT_NOT_STRICT, "output_format")
        strict = False
    planning.output_schema_enforced = strict and traits.strict_tools
    fields: Json = {"name": output.name, "schema": Raw(schema), "strict": strict}
    return {**fields, "description": output.description} if output.description else fields


def is_image(attachment: Attachment) -> bool:
    return (media_kind_of(attachment.mime) if attachment.mime else attachment.source.kind) == "image"


def attachment_url(attachment: Attachment) -> str | None:
    return f"data:{attachment.mime};base64,{attachment.base64}" if attachment.base64 else attachment.source.url


def replace_or_refuse_unusable_file_id(part: Content, planning: PlanningState, *, images_by_id: bool) -> Content:
    """Replace a file id that this route cannot use with a note. In new input, raise an error instead.

    The provider would otherwise reject the history on every later turn.
    """
    if isinstance(part, Text) or not (file_id := part.source.file_id):
        return part
    if not file_id.startswith(("file-", "file_", "assistant-")):
        reason = "This file id does not belong to this provider. Send the file as a data URL."
    elif part.source.kind != "document" and not images_by_id:
        reason = "This route accepts a file id only for documents. Send the file as a data URL."
    else:
        return part
    if planning.new_input.refuses_if_unreadable(part.source):
        raise unsupported(part.source.path, reason)
    planning.apply_rule(rules.MEDIA_LEFT_OUT)
    return omitted_attachment_note(part.source, reason)

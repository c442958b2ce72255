"""The decisions that both APIs need, and that each then spells in its own way."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Raw

from gateway.core import rules
from gateway.core.errors import unsupported
from gateway.core.plan import UpstreamRequest
from gateway.core.profile import Feature, Support
from gateway.core.turn import OutputFormat, Text, Tool
from gateway.providers.normalize.conversation import Attachment, Content, Conversation, Function, ModelTurn, kind_of
from gateway.providers.normalize.media import omitted_note
from gateway.providers.openai_common import rules as own_rules
from gateway.providers.openai_common.strict import can_be_strict
from gateway.providers.openai_common.traits import CommonTraits
from gateway.providers.plan_builder import PlanBuilder

Json = dict[str, Any]

ASK_FOR_JSON = "Answer with a JSON object."  # OpenAI refuses `json_object` unless the input has the word.

_SAMPLING = frozenset({"temperature", "top_p", "presence_penalty", "frequency_penalty", "logit_bias"})
_USUAL_LEVELS = ("low", "medium", "high")


class OpenAIRequest(UpstreamRequest, frozen=True):
    """A request, with what the reader of its reply must know."""

    call_ids: frozenset[str] = frozenset()  # Those that the client's history has already.
    custom_tools: Mapping[str, Tool] = {}  # Freeform tools that went up as they are.


class _Root(msgspec.Struct):
    type: Any = None


_root = msgspec.json.Decoder(_Root).decode


def call_ids_of(conversation: Conversation) -> frozenset[str]:
    return frozenset(
        [use.source.id for turn in conversation.turns if isinstance(turn, ModelTurn) for use in turn.calls]
    )


def levels_of(builder: PlanBuilder) -> tuple[str, ...]:
    """A model that does not reason may refuse an effort, so one that is not known to reason has no levels."""
    support = builder.selection.capabilities[Feature.REASONING]
    if support is Support.UNSUPPORTED:
        return ()
    return builder.selection.reasoning_levels or (_USUAL_LEVELS if support is Support.SUPPORTED else ())


def effort_of(builder: PlanBuilder, levels: tuple[str, ...]) -> str | None:
    return None if builder.options.effort == "none" and not levels else builder.effort(levels)


def will_reason(effort: str | None, traits: CommonTraits) -> bool:
    return (effort or traits.default_effort or "none") != "none"


def plain_options(builder: PlanBuilder, spellings: Mapping[str, str], traits: CommonTraits, effort: str | None) -> Json:
    """The options that go up as they are, each under the server's name for it."""
    samples = traits.samples_while_reasoning or not will_reason(effort, traits)
    fields = {}
    for name, spelling in spellings.items():
        value = getattr(builder.options, name)
        if value is None:
            continue
        if samples or name not in _SAMPLING:
            fields[spelling] = value
        elif value != 1 or name not in ("temperature", "top_p"):
            builder.apply(own_rules.SAMPLING, name)
    return fields


def output_cap(builder: PlanBuilder, least: int = 1) -> int | None:
    """The client's, or else the profile's. With neither, the server lets the model write all that it can."""
    asked = builder.options.max_output_tokens
    if asked is None:
        return builder.selection.model.facts.output_limit
    cap = max(least, min(asked, builder.selection.output_limit or asked))
    if cap != asked:
        builder.apply(own_rules.OUTPUT_CAP, "max_output_tokens")
    return cap


def function_fields(function: Function) -> Json:
    schema = function.schema
    if not schema.startswith(b'{"type":') and _root(schema).type is None:
        # Arguments are always an object, but a server may refuse a root that does not say so.
        schema = msgspec.json.encode(msgspec.json.decode(schema, type=dict[str, Raw]) | {"type": "object"})
    return {"name": function.name, "description": function.description, "parameters": Raw(schema)}


def use_strict(function: Function, builder: PlanBuilder, traits: CommonTraits) -> bool:
    if not function.source.strict:
        return False
    if traits.strict_tools and can_be_strict(function.schema):
        return True
    builder.apply(rules.STRICT, f"{function.source.path}.strict")
    return False


def schema_fields(output: OutputFormat, schema: bytes, builder: PlanBuilder, traits: CommonTraits) -> Json:
    strict = bool(output.strict)
    if strict and traits.strict_tools and not can_be_strict(schema):
        builder.apply(own_rules.LOOSE_FORMAT, "output_format")
        strict = False
    builder.output_schema_enforced = strict and traits.strict_tools
    fields: Json = {"name": output.name, "schema": Raw(schema), "strict": strict}
    return {**fields, "description": output.description} if output.description else fields


def is_image(attachment: Attachment) -> bool:
    return (kind_of(attachment.mime) if attachment.mime else attachment.source.kind) == "image"


def url_of(attachment: Attachment) -> str | None:
    return f"data:{attachment.mime};base64,{attachment.base64}" if attachment.base64 else attachment.source.url


def replace_foreign_file(part: Content, builder: PlanBuilder, *, images_by_id: bool) -> Content:
    """A file id from another route would be refused on every turn, so a note stands for an old one."""
    if isinstance(part, Text) or not (file_id := part.source.file_id):
        return part
    if not file_id.startswith(("file-", "file_", "assistant-")):
        why = "This file id is not of this provider. Send the file as a data URL."
    elif part.source.kind != "document" and not images_by_id:
        why = "This route takes only documents by file id. Send the file as a data URL."
    else:
        return part
    if builder.new_input.must_resolve(part.source):
        raise unsupported(part.source.path, why)
    builder.apply(rules.MEDIA_LEFT_OUT)
    return omitted_note(part.source, why)

"""Rules: the only ways in which a request may be ignored in part, weakened or repaired.

The reply's `x-gateway-adjusted` header lists the id of each rule that applied. The rules here hold on any route; a
provider keeps its own in its `rules.py`.
"""

from enum import StrEnum

from msgspec import Struct


class Effect(StrEnum):
    LOSS = "loss"  # The model may answer differently. `on_loss: reject` refuses the request instead.
    BOOKKEEPING = "bookkeeping"  # The answer does not depend on it.
    REPAIR = "repair"  # It mends a history. Never refused, or the conversation could not go on.


RULES: dict[str, "Rule"] = {}


class Rule(Struct, frozen=True):
    id: str
    effect: Effect
    reason: str

    def __post_init__(self) -> None:
        if RULES.setdefault(self.id, self) != self:
            raise ValueError(f"two rules share the id {self.id}")


LOSS, BOOKKEEPING, REPAIR = Effect

# Fields

DECLARED_FIELD = Rule("field.declared_ignored", BOOKKEEPING, "The operator listed the field in GATEWAY_IGNORED_FIELDS.")
CLIENT_METADATA = Rule("client_metadata.ignored", BOOKKEEPING, "A client's own notes hold local paths and stay here.")
OPENAI_ACCOUNT = Rule(
    "account_option.ignored", BOOKKEEPING, "Access programs, storage routing and the like belong to an OpenAI account."
)
SERVICE_TIER = Rule("service_tier.ignored", BOOKKEEPING, "The route sells no service tiers.")
USER = Rule("user.ignored", BOOKKEEPING, "The route takes no end-user id.")
CACHE_HINT = Rule("cache_hint.ignored", BOOKKEEPING, "The provider or the gateway decides what is cached.")
STREAM_OPTIONS = Rule("stream_options.ignored", BOOKKEEPING, "Events are never padded, and come in one order.")
INCLUDE = Rule("include.ignored", BOOKKEEPING, "The route has no such extra output to include.")
SEED = Rule("seed.ignored", LOSS, "The route takes no seed.")
PENALTY = Rule("penalty.ignored", LOSS, "The route has no presence or frequency penalty.")
LOGIT_BIAS = Rule("logit_bias.ignored", LOSS, "Token ids mean nothing outside the tokenizer that they came from.")
VERBOSITY = Rule("verbosity.ignored", LOSS, "The route has no setting for the length of an answer.")
MAX_TOOL_CALLS = Rule("max_tool_calls.ignored", BOOKKEEPING, "No hosted tool runs, so there is nothing to limit.")
REASONING_OPTION = Rule(
    "reasoning.option_ignored", LOSS, "Only OpenAI's own models have reasoning modes and deadlines."
)
REASONING_SUMMARY = Rule("reasoning.summary_as_given", BOOKKEEPING, "Reasoning is shown as the provider gives it.")
REASONING_CONTEXT = Rule(
    "reasoning.context_ignored", BOOKKEEPING, "The provider decides which past reasoning it reads."
)
EFFORT_ROUNDED = Rule("reasoning.effort_rounded", LOSS, "The model lacks that effort, so the nearest one is used.")
MODEL_REPLACED = Rule("model.replaced", BOOKKEEPING, "With GATEWAY_PASS_MODEL=false, every name means GIGACHAT_MODEL.")

# Tools

HOSTED_TOOL = Rule(
    "hosted_tool.ignored", LOSS, "The route cannot run the tool as asked, so the model is told that it lacks it."
)
TOOL_OPTION = Rule("tool.option_ignored", LOSS, "The route lacks this option of a tool, which restricts nothing.")
DEFERRED_TOOL = Rule(
    "tool.offered_at_once", BOOKKEEPING, "The route cannot defer a tool, so the model sees it at once."
)
GRAMMAR = Rule("tool.grammar_described", LOSS, "The route cannot enforce a grammar, so the model reads it instead.")
STRICT = Rule("tool.strict_unenforced", LOSS, "The route cannot hold arguments to their schema.")
REQUIRED_CHOICE = Rule("tool_choice.unenforced", LOSS, "The route cannot force a call, so the model is asked for one.")

# Attachments

MEDIA_DETAIL = Rule("media.detail_ignored", BOOKKEEPING, "The provider chooses the resolution.")
MEDIA_CONVERTED = Rule("media.converted", REPAIR, "The route lacks the picture's type, so it gets a still PNG or JPEG.")
OLD_MEDIA_DROPPED = Rule(
    "media.crowded_out", REPAIR, "The route takes only so many attachments, so it gets the newest."
)
MEDIA_LEFT_OUT = Rule(
    "media.left_out",
    REPAIR,
    "The route cannot take an earlier attachment, or a tool's, so the model is told that it is missing.",
)

# History

LATE_SYSTEM = Rule(
    "history.system_as_user",
    REPAIR,
    "A system message after the start goes in its place as user text, marked as the operator's.",
)
BROKEN_ARGUMENTS = Rule("history.arguments_wrapped", REPAIR, "A past call's arguments were no JSON object.")
UNANSWERED_CALL = Rule("history.result_added", REPAIR, "A past call had no result, so it gets one that says so.")
ORPHAN_RESULT = Rule(
    "history.result_as_user",
    REPAIR,
    "A result matched no call, so it goes in its place as user text, quoted as a tool's data.",
)
NAME_AS_TEXT = Rule(
    "history.name_as_text", REPAIR, "The route has no field for this author's name, so a line of text gives it."
)
UNDECLARED_TOOL = Rule("history.undeclared_tool", REPAIR, "A past call names a tool that is not offered; it is kept.")
FOUND_TOOLS = Rule(
    "history.found_tools_dropped", REPAIR, "Searches found more tools than the route takes; the newest stay."
)
BLANK_MESSAGE = Rule("history.blank_dropped", REPAIR, "Providers refuse blank text.")
FOREIGN_STATE = Rule("history.foreign_state_dropped", REPAIR, "State goes back only to its origin, and only undamaged.")
REFUSED_STATE = Rule("history.refused_state_dropped", REPAIR, "The provider refused the state that it once gave.")
PAST_REASONING = Rule("history.reasoning_dropped", REPAIR, "The route does not take this past reasoning back.")
ITEM_AS_TEXT = Rule("history.item_retold", REPAIR, "The route has no such item, so the model reads it as text.")
FOREIGN_COMPACTION = Rule(
    "history.compaction_unreadable",
    REPAIR,
    "The summary was sealed elsewhere, so the model is told to say that it lacks that part.",
)
USER_TURN_ADDED = Rule(
    "history.user_turn_added", REPAIR, "The provider will not go on from a history that the user did not end."
)

# Replies

EXTRA_CALLS_DROPPED = Rule(
    "reply.extra_calls_dropped", REPAIR, "parallel_tool_calls is false, so only the model's first call is delivered."
)
CODE_FENCE_REMOVED = Rule(
    "reply.code_fence_removed", REPAIR, "The model put its JSON answer in a Markdown code fence, which is removed."
)

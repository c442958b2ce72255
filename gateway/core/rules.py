"""Rules: the only ways in which a request may be ignored in part, weakened or repaired.

The reply's `x-gateway-adjusted` header lists the id of each rule that applied. The rules here apply to all routes; a
provider keeps its own in its `rules.py`.
"""

from enum import StrEnum

from msgspec import Struct


class Effect(StrEnum):
    LOSS = "loss"  # The model may answer differently. `on_loss: reject` refuses the request instead.
    BOOKKEEPING = "bookkeeping"  # The answer does not depend on it.
    REPAIR = "repair"  # It fixes a history. Never refused, because that would end the conversation.
    ODDITY = "oddity"  # The reply breaks its format, but its meaning is clear. `on_loss: reject` fails it.
    RECOVERY = "recovery"  # It handles a mistake of the model. `on_loss: reject` fails the reply instead.


RULES: dict[str, "Rule"] = {}


class Rule(Struct, frozen=True):
    id: str
    effect: Effect
    reason: str

    def __post_init__(self) -> None:
        if RULES.setdefault(self.id, self) != self:
            raise ValueError(f"two rules share the id {self.id}")


LOSS, BOOKKEEPING, REPAIR, ODDITY, RECOVERY = Effect

# Fields

DECLARED_FIELD = Rule("field.declared_ignored", BOOKKEEPING, "The operator listed the field in GATEWAY_IGNORED_FIELDS.")
UNKNOWN_FIELD = Rule(
    "field.unknown_ignored",
    LOSS,
    "The gateway does not know this field of a Messages or Gemini request, and logs its name.",
)
CLIENT_METADATA = Rule(
    "client_metadata.ignored",
    BOOKKEEPING,
    "Client metadata can contain local paths, so it is not sent to the provider.",
)
OPENAI_ACCOUNT = Rule(
    "account_option.ignored",
    BOOKKEEPING,
    "Access programs, storage routing and similar options apply only to an OpenAI account.",
)
SERVICE_TIER = Rule("service_tier.ignored", BOOKKEEPING, "The route has no service tiers.")
USER = Rule("user.ignored", BOOKKEEPING, "The route does not accept an end-user id.")
CACHE_HINT = Rule("cache_hint.ignored", BOOKKEEPING, "The provider or the gateway decides what is cached.")
STREAM_OPTIONS = Rule("stream_options.ignored", BOOKKEEPING, "The gateway never pads events, and their order is fixed.")
INCLUDE = Rule("include.ignored", BOOKKEEPING, "The route cannot provide this extra output.")
SEED = Rule("seed.ignored", LOSS, "The route does not accept a seed.")
TOP_K = Rule("top_k.ignored", LOSS, "The route has no top-k sampling.")
EMBEDDING_TASK = Rule("embedding.task_ignored", LOSS, "The route embeds a text without a task type or a title.")
MIN_P = Rule("min_p.ignored", LOSS, "The route has no min-p sampling.")
PENALTY = Rule("penalty.ignored", LOSS, "The route does not have this presence, frequency or repetition penalty.")
PROFANITY_CHECK = Rule(
    "profanity_check.ignored", LOSS, "Only GigaChat has this filter. The provider's own filters apply."
)
TEMPLATE_ARGUMENTS = Rule(
    "chat_template_kwargs.ignored", LOSS, "The route does not accept arguments for the model's chat template."
)
LOGIT_BIAS = Rule("logit_bias.ignored", LOSS, "Token ids are valid only for the tokenizer that they came from.")
VERBOSITY = Rule("verbosity.ignored", LOSS, "The route has no setting for the length of an answer.")
MAX_TOOL_CALLS = Rule("max_tool_calls.ignored", BOOKKEEPING, "No hosted tool runs, so there is nothing to limit.")
REASONING_OPTION = Rule(
    "reasoning.option_ignored", LOSS, "Only OpenAI's own models have reasoning modes and deadlines."
)
REASONING_SUMMARY = Rule("reasoning.summary_as_given", BOOKKEEPING, "Reasoning is shown as the provider gives it.")
REASONING_CONTEXT = Rule(
    "reasoning.context_ignored", BOOKKEEPING, "The provider decides which past reasoning it reads."
)
MODEL_REPLACED = Rule("model.replaced", BOOKKEEPING, "With GATEWAY_PASS_MODEL=false, every name means GIGACHAT_MODEL.")
FIXED_BY_PROFILE = Rule("field.fixed_by_profile", BOOKKEEPING, "The profile sets this field, so its value is used.")
EFFORT_ROUNDED = Rule(
    "reasoning.effort_rounded", LOSS, "The model does not support that reasoning effort, so the nearest one is used."
)

# Tools

HOSTED_TOOL = Rule(
    "hosted_tool.ignored",
    LOSS,
    "The route cannot run the tool as asked, so the model is told that the tool is not available.",
)
TOOL_OPTION = Rule(
    "tool.option_ignored", LOSS, "The route does not support this tool option, and the option is not a restriction."
)
DEFERRED_TOOL = Rule(
    "tool.offered_at_once", BOOKKEEPING, "The route cannot load a tool later, so the model sees it from the start."
)
GRAMMAR = Rule(
    "tool.grammar_described", LOSS, "The route cannot enforce a grammar, so the grammar is shown to the model as text."
)
STRICT = Rule("tool.strict_unenforced", LOSS, "The route cannot force tool arguments to match their schema.")
REQUIRED_CHOICE = Rule(
    "tool_choice.unenforced", LOSS, "The route cannot force a tool call, so the prompt asks the model to make one."
)

# Attachments

MEDIA_DETAIL = Rule("media.detail_ignored", BOOKKEEPING, "The provider chooses the resolution.")
MEDIA_CONVERTED = Rule(
    "media.converted",
    REPAIR,
    "The route does not accept this image type, so the image is converted to a static PNG or JPEG.",
)
OLD_MEDIA_DROPPED = Rule(
    "media.crowded_out", REPAIR, "The route limits the number and size of attachments, so only the newest are sent."
)
MEDIA_LEFT_OUT = Rule(
    "media.left_out",
    REPAIR,
    "The route cannot accept an attachment in an earlier message or a tool result. The model is told it is missing.",
)

# History

LATE_SYSTEM = Rule(
    "history.system_as_user",
    REPAIR,
    "A system message later in the history is sent at its position as user text, marked as coming from the operator.",
)
BROKEN_ARGUMENTS = Rule(
    "history.arguments_wrapped",
    REPAIR,
    "The arguments of an earlier tool call were not a JSON object, so they are wrapped in one.",
)
UNANSWERED_CALL = Rule(
    "history.result_added", REPAIR, "An earlier tool call had no result, so a result is added that says this."
)
ORPHAN_RESULT = Rule(
    "history.result_as_user",
    REPAIR,
    "A tool result matched no call, so it is sent at its position as user text, quoted as tool output.",
)
NAME_AS_TEXT = Rule(
    "history.name_as_text",
    REPAIR,
    "The route has no field for this author's name, so the name is added as a line of text.",
)
UNDECLARED_TOOL = Rule(
    "history.undeclared_tool", REPAIR, "An earlier call names a tool that is not in the request. The call is kept."
)
FOUND_TOOLS = Rule(
    "history.found_tools_dropped",
    REPAIR,
    "Tool searches found more tools than the route accepts, so only the newest are sent.",
)
BLANK_MESSAGE = Rule("history.blank_dropped", REPAIR, "Providers reject blank text, so it is removed.")
FOREIGN_STATE = Rule(
    "history.foreign_state_dropped",
    REPAIR,
    "Provider state is removed if it is damaged or was issued by another provider or model.",
)
REFUSED_STATE = Rule(
    "history.refused_state_dropped",
    REPAIR,
    "The provider rejected state that it had issued earlier, so the state is removed.",
)
FOREIGN_FIELD = Rule(
    "history.foreign_field_dropped", REPAIR, "Another gateway or vendor added this field to an earlier reply."
)
PAST_REASONING = Rule("history.reasoning_dropped", REPAIR, "The route does not accept this earlier reasoning as input.")
ITEM_AS_TEXT = Rule(
    "history.item_retold", REPAIR, "The route does not support this item type, so the item is sent as text."
)
FOREIGN_COMPACTION = Rule(
    "history.compaction_unreadable",
    REPAIR,
    "Another server encrypted the summary, so the model is told to say that this part of the history is missing.",
)
USER_TURN_ADDED = Rule(
    "history.user_turn_added", REPAIR, "The provider requires the history to end with a user message, so one is added."
)

# Replies

EXTRA_CALLS_DROPPED = Rule(
    "reply.extra_calls_dropped", REPAIR, "parallel_tool_calls is false, so only the model's first call is delivered."
)
PREAMBLE_DROPPED = Rule(
    "reply.preamble_dropped", REPAIR, "The answer must be JSON, so text that came before a hosted tool ran is dropped."
)
CODE_FENCE_REMOVED = Rule(
    "reply.code_fence_removed", REPAIR, "The model put its JSON answer in a Markdown code fence, which is removed."
)

# Mistakes of the model. The usage log counts the requests that have a rule with this prefix.

RECOVERY_PREFIX = "recovery."
EMPTY_REPLY = Rule(
    "recovery.empty_reply", RECOVERY, "The reply had no answer and no call, so the model is asked again."
)
CALL_AS_TEXT = Rule(
    "recovery.call_as_text", RECOVERY, "The reply ended with a tool call written as text, so the model is asked again."
)
MALFORMED_CALL = Rule(
    "recovery.malformed_call", RECOVERY, "The provider could not parse the model's call, so the model is asked again."
)
NAME_CORRECTED = Rule(
    "recovery.tool_name", RECOVERY, "The model wrote a tool's name with another letter case, prefix or separator."
)
PATCH_UNWRAPPED = Rule(
    "recovery.wrapped_patch", RECOVERY, "The model put a whole patch in arguments of the wrong shape."
)
ARGUMENTS_DECODED = Rule("recovery.encoded_twice", RECOVERY, "The model encoded the arguments of a call as JSON twice.")
NUMBER_CORRECTED = Rule(
    "recovery.whole_number", RECOVERY, "The model wrote a whole number as `1000.0`, which some clients reject."
)

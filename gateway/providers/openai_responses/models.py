"""Model capabilities in the Responses API. OpenAI's models get all its features; other models get the basic ones."""

from gateway.core.profile import Feature
from gateway.providers.openai_common.models import (
    CHAT_MODELS,
    EMBEDDING_MODELS,
    FAMILIES,
    UNKNOWN,
    can,
    cannot,
    openai_models,
    reasoning_levels,
    rows,
    with_limits,
    with_traits,
)
from gateway.providers.openai_common.traits import CommonTraits


class Traits(CommonTraits, frozen=True, kw_only=True):
    options: str = "presence_penalty frequency_penalty cache_key"
    summaries: bool = True  # OpenAI rejects reasoning summaries for unverified organisations.
    custom_tools: bool = False  # Send freeform tools as custom tools. The server enforces their grammars.
    developer_role: bool = True
    compaction_items: bool = True  # Forward compaction items that the gateway did not create.


_HOSTED = (Feature.WEB_SEARCH, Feature.CODE_INTERPRETER, Feature.IMAGE_GENERATION)
_ACCOUNT_OPTIONS = "user cache_key service_tier max_tool_calls"

KNOWN_MODELS = (
    *rows(
        None,
        "*",
        Traits.defaults(),
        can(Feature.FUNCTIONS, Feature.PARALLEL_CALLS, Feature.JSON_OUTPUT, Feature.HOSTED_WITH_FUNCTIONS),
        can(Feature.JSON_OUTPUT_WITH_TOOLS, Feature.REASONING, Feature.IMAGE, Feature.DOCUMENT, support=UNKNOWN),
        can(Feature.TOKEN_COUNT, Feature.EMBEDDINGS, support=UNKNOWN),
    ),
    *openai_models(None),
    *rows(
        None,
        FAMILIES,
        can(Feature.TOKEN_COUNT, *_HOSTED),
        with_traits(options=_ACCOUNT_OPTIONS, strict_tools=True, urls=True, file_ids=True),
    ),
    *rows(None, "gpt-[5-9]*", with_traits(options=f"{_ACCOUNT_OPTIONS} verbosity", custom_tools=True)),
    *rows(None, CHAT_MODELS, with_traits(options=_ACCOUNT_OPTIONS, custom_tools=False)),
    *rows(None, "gpt-5*-codex*", with_traits(options=_ACCOUNT_OPTIONS)),
    *rows(None, ("gpt-3.5*", "gpt-4", "gpt-4-*", "o1*", "o3-mini*", "chatgpt-*", "codex-*"), cannot(*_HOSTED)),
    *rows(None, "gpt-4.1-nano*", cannot(Feature.WEB_SEARCH)),
    *rows(
        None, "*gpt-oss*", with_limits(131_072), reasoning_levels("low medium high", "medium"), cannot(Feature.IMAGE)
    ),
    # The chat templates of these open-weight models accept a system message only at the start.
    *rows(None, ("*qwen*", "*gemma*", "*stral*", "*mixtral*", "*pixtral*"), with_traits(developer_role=False)),
    *EMBEDDING_MODELS,
)

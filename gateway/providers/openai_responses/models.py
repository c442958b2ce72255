"""Model capabilities in the Responses API. OpenAI's models get all its features; other models get the basic ones."""

from gateway.core.profile import Feature
from gateway.providers.openai_common.models import (
    CHAT_MODELS,
    EMBEDDING_MODELS,
    FAMILIES,
    UNKNOWN,
    declare_models,
    declare_openai_models,
    with_features,
    with_limits,
    with_reasoning_levels,
    with_traits,
    without_features,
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
    *declare_models(
        None,
        "*",
        Traits.defaults(),
        with_features(Feature.FUNCTIONS, Feature.PARALLEL_CALLS, Feature.JSON_OUTPUT, Feature.HOSTED_WITH_FUNCTIONS),
        with_features(
            Feature.JSON_OUTPUT_WITH_TOOLS, Feature.REASONING, Feature.IMAGE, Feature.DOCUMENT, support=UNKNOWN
        ),
        with_features(Feature.TOKEN_COUNT, Feature.EMBEDDINGS, support=UNKNOWN),
    ),
    *declare_openai_models(None),
    *declare_models(
        None,
        FAMILIES,
        with_features(Feature.TOKEN_COUNT, *_HOSTED),
        with_traits(options=_ACCOUNT_OPTIONS, strict_tools=True, urls=True, file_ids=True),
    ),
    *declare_models(None, "gpt-[5-9]*", with_traits(options=f"{_ACCOUNT_OPTIONS} verbosity", custom_tools=True)),
    *declare_models(None, CHAT_MODELS, with_traits(options=_ACCOUNT_OPTIONS, custom_tools=False)),
    *declare_models(None, "gpt-5*-codex*", with_traits(options=_ACCOUNT_OPTIONS)),
    *declare_models(
        None, ("gpt-3.5*", "gpt-4", "gpt-4-*", "o1*", "o3-mini*", "chatgpt-*", "codex-*"), without_features(*_HOSTED)
    ),
    *declare_models(None, "gpt-4.1-nano*", without_features(Feature.WEB_SEARCH)),
    *declare_models(
        None,
        "*gpt-oss*",
        with_limits(131_072),
        with_reasoning_levels("low medium high", "medium"),
        without_features(Feature.IMAGE),
    ),
    # The chat templates of these open-weight models accept a system message only at the start.
    *declare_models(
        None, ("*qwen*", "*gemma*", "*stral*", "*mixtral*", "*pixtral*"), with_traits(developer_role=False)
    ),
    *EMBEDDING_MODELS,
)

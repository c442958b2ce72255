"""What a model can do on Responses. A name of OpenAI's gets all that OpenAI has, and any other the common core."""

from gateway.core.profile import Feature
from gateway.providers.openai_common.models import (
    CHAT_TUNED,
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
    summaries: bool = True  # OpenAI refuses them to an organisation that it has not verified.
    custom_tools: bool = False  # Freeform tools go up as they are, and the server enforces their grammars.
    developer_role: bool = True
    compaction_items: bool = True  # A compaction item that the gateway did not make is passed on.


_HOSTED = (Feature.WEB_SEARCH, Feature.CODE_INTERPRETER, Feature.IMAGE_GENERATION)
_ACCOUNT = "user cache_key service_tier max_tool_calls"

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
        with_traits(options=_ACCOUNT, strict_tools=True, urls=True, file_ids=True),
    ),
    *rows(None, "gpt-[5-9]*", with_traits(options=f"{_ACCOUNT} verbosity", custom_tools=True)),
    *rows(None, CHAT_TUNED, with_traits(options=_ACCOUNT, custom_tools=False)),
    *rows(None, "gpt-5*-codex*", with_traits(options=_ACCOUNT)),
    *rows(None, ("gpt-3.5*", "gpt-4", "gpt-4-*", "o1*", "o3-mini*", "chatgpt-*", "codex-*"), cannot(*_HOSTED)),
    *rows(None, "gpt-4.1-nano*", cannot(Feature.WEB_SEARCH)),
    *rows(
        None, "*gpt-oss*", with_limits(131_072), reasoning_levels("low medium high", "medium"), cannot(Feature.IMAGE)
    ),
    # The chat templates of these open models refuse system text after the start.
    *rows(None, ("*qwen*", "*gemma*", "*stral*", "*mixtral*", "*pixtral*"), with_traits(developer_role=False)),
    *EMBEDDING_MODELS,
)

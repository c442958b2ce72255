"""The default base URL, traits and known models of each Chat Completions dialect."""

from gateway.core.profile import Feature
from gateway.providers.openai_chat.ollama import DEFAULT_WINDOW
from gateway.providers.openai_chat.traits import Traits
from gateway.providers.openai_common.models import (
    EMBEDDING_MODELS,
    REASONING_FAMILIES,
    UNKNOWN,
    declare_models,
    declare_openai_models,
    with_features,
    with_limits,
    with_reasoning_levels,
    with_traits,
    without_features,
)
from gateway.providers.openai_common.provider import OPENAI_URL

LOCAL_SERVERS = ("ollama", "vllm", "llamacpp", "lmstudio")
BASE_URLS = {
    "openai": OPENAI_URL,
    "deepseek": "https://api.deepseek.com/v1",
    "groq": "https://api.groq.com/openai/v1",
    "mistral": "https://api.mistral.ai/v1",
    "openrouter": "https://openrouter.ai/api/v1",
    **dict.fromkeys(LOCAL_SERVERS),
}

_PENALTIES = "presence_penalty frequency_penalty"
_OPEN_SAMPLING = "top_k min_p repetition_penalty"
_ACCOUNT_OPTIONS = "user cache_key service_tier"
_MISTRAL_TEMPLATE = with_traits(call_ids="nine", role_order="assistant_after_tool")

_ANY_SERVER = declare_models(
    None,
    "*",
    Traits.defaults(),
    with_features(Feature.FUNCTIONS, Feature.PARALLEL_CALLS, Feature.JSON_OUTPUT),
    with_features(Feature.JSON_OUTPUT_WITH_TOOLS, Feature.REASONING, Feature.EMBEDDINGS, support=UNKNOWN),
    with_features(Feature.IMAGE, Feature.DOCUMENT, Feature.AUDIO, support=UNKNOWN),
)

_XAI = (
    *declare_models(
        None, "grok-*", with_traits(options=f"stop seed cache_key {_PENALTIES}", cache_key_field="x-grok-conv-id")
    ),
    *declare_models(None, "grok-[4-9]*", with_traits(options="seed cache_key")),
)

_OPENAI = (
    *declare_models(
        "openai",
        "*",
        with_traits(options=f"stop seed logit_bias {_PENALTIES} {_ACCOUNT_OPTIONS}", cap_field="max_completion_tokens"),
        with_traits(tool_choice="named", strict_tools=True, max_tools=128, ends_with_user=False, think_tags=False),
        with_traits(urls=True, file_ids=True, image_detail=True, developer_role=True, author_names=True),
    ),
    *declare_openai_models("openai"),
    *declare_models("openai", "gpt-*audio*", with_features(Feature.AUDIO)),
    *declare_models(
        "openai", REASONING_FAMILIES, with_traits(options=f"seed logit_bias {_PENALTIES} {_ACCOUNT_OPTIONS}")
    ),
    *declare_models(
        "openai", "gpt-[5-9]*", with_traits(options=f"seed logit_bias verbosity {_PENALTIES} {_ACCOUNT_OPTIONS}")
    ),
    *declare_models("openai", "o[1-9]*", with_traits(parallel_switch="none")),
    *declare_models("openai", ("gpt-5.[4-9]*", "gpt-[6-9]*"), with_traits(reasons_beside="no_tools")),
)

_DEEPSEEK = (
    *declare_models(
        "deepseek",
        "*",
        with_limits(1_000_000, 393_216),
        with_reasoning_levels("none high max", "high"),
        without_features(Feature.IMAGE, Feature.DOCUMENT, Feature.AUDIO, Feature.EMBEDDINGS),
        with_traits(options=f"stop {_PENALTIES}", tool_choice="named", parallel_switch="none", max_tools=128),
        with_traits(
            effort_field="thinking", reasons_beside="unforced_tools", reasoning_required=True, json_schema=False
        ),
    ),
    *declare_models("deepseek", ("deepseek-flash*", "*vision*"), with_features(Feature.IMAGE)),
)

_GROQ = (
    *declare_models(
        "groq",
        "*",
        with_limits(131_072),
        without_features(Feature.DOCUMENT, Feature.AUDIO, Feature.EMBEDDINGS),
        with_traits(options="stop seed user", tool_choice="named", max_tools=128, call_ids="loose"),
        with_traits(urls=True, json_beside_tools=False),
    ),
    *declare_models("groq", "openai/gpt-oss*", with_limits(131_072, 65_536)),
    *declare_models("groq", "*qwen3.8*", with_reasoning_levels("none low medium high")),
    *declare_models(
        "groq", "llama-3*", with_reasoning_levels(""), without_features(Feature.IMAGE), with_traits(json_schema=False)
    ),
)

_MISTRAL = (
    *declare_models(
        "mistral",
        "*",
        _MISTRAL_TEMPLATE,
        without_features(Feature.DOCUMENT, Feature.AUDIO),
        with_traits(options=f"stop seed cache_key {_PENALTIES}", seed_field="random_seed", ask_for_usage=False),
        with_traits(tool_choice="named", urls=True),
    ),
    *declare_models(
        "mistral", ("mistral-small-latest", "mistral-medium-latest"), with_reasoning_levels("none high", "none")
    ),
    *declare_models(
        "mistral",
        ("mistral-*-latest", "magistral-*-latest", "ministral-8b-latest", "ministral-14b-latest"),
        with_limits(262_144),
        with_features(Feature.IMAGE),
    ),
    *declare_models("mistral", "devstral-*-latest", with_limits(256_000)),
    *declare_models("mistral", "codestral-*", with_limits(128_000), without_features(Feature.IMAGE)),
)

_OPENROUTER = (
    # OpenRouter maps an effort to the model's own levels, and ignores it if the model does not reason.
    *declare_models(
        "openrouter",
        "*",
        with_reasoning_levels("none minimal low medium high xhigh"),
        with_features(Feature.DOCUMENT),
        with_traits(options=f"stop seed logit_bias user thinking_budget cache_key {_PENALTIES} {_OPEN_SAMPLING}"),
        with_traits(effort_field="reasoning", cache_key_field="session_id"),
        with_traits(tool_choice="named", urls=True, image_detail=True),
    ),
    *declare_models("openrouter", "anthropic/*", with_limits(200_000), with_features(Feature.IMAGE)),
    *declare_models("openrouter", "anthropic/*", with_traits(cache_mark=True, reasons_beside="unforced_tools")),
    *declare_models(
        "openrouter",
        "google/gemini-*",
        with_limits(1_048_576),
        with_features(Feature.IMAGE),
        with_traits(late_signatures=True),
    ),
    *declare_models(
        "openrouter",
        "openai/gpt-[5-9]*",
        with_limits(272_000),
        with_features(Feature.IMAGE),
        with_traits(strict_tools=True),
    ),
)

_LOCAL = (
    *declare_models("ollama", "*", with_traits(request_check="ollama")),
    *declare_models("llamacpp", "*", with_traits(request_check="llamacpp")),
    *declare_models(
        "ollama", "*", without_features(Feature.AUDIO), with_traits(tool_choice="ignored", parallel_switch="none")
    ),
    *declare_models(
        "vllm",
        "*",
        with_traits(options=f"stop seed logit_bias user chat_template_kwargs {_PENALTIES} {_OPEN_SAMPLING}"),
    ),
    *declare_models(
        "llamacpp",
        "*",
        with_traits(options=f"stop seed logit_bias chat_template_kwargs {_PENALTIES} {_OPEN_SAMPLING}"),
        with_traits(parallel_switch="both", repetition_field="repeat_penalty"),
    ),
    *(
        row
        for server in LOCAL_SERVERS
        for row in declare_models(server, "*", without_features(Feature.DOCUMENT), with_traits(call_ids="loose"))
    ),
)

# An open-weight model has the same chat template on every server.
_OPEN_WEIGHTS = (
    *declare_models(
        None,
        "*gpt-oss*",
        with_limits(131_072),
        with_reasoning_levels("low medium high", "medium"),
        without_features(Feature.IMAGE),
    ),
    *declare_models(None, ("*m[ai]*stral*", "*devstral*", "*codestral*", "*mixtral*", "*pixtral*"), _MISTRAL_TEMPLATE),
    *declare_models(None, "*gemini*", with_traits(late_signatures=True)),
    *declare_models(None, "*gemma*", with_traits(role_order="alternating")),
)

KNOWN_MODELS = (
    *_ANY_SERVER,
    *_XAI,
    *_OPENAI,
    *_DEEPSEEK,
    *_GROQ,
    *_MISTRAL,
    *_OPENROUTER,
    *_LOCAL,
    *_OPEN_WEIGHTS,
    *declare_models(None, "*gemini*", with_traits(array_items=True)),
    # These two load a model with a small window by default. It applies until the server has told the true one.
    *declare_models("ollama", "*", with_limits(DEFAULT_WINDOW)),
    *declare_models("lmstudio", "*", with_limits(4096)),
    *EMBEDDING_MODELS,
)

"""The default base URL, traits and known models of each Chat Completions dialect."""

from gateway.core.profile import Feature
from gateway.providers.openai_chat.ollama import DEFAULT_WINDOW
from gateway.providers.openai_chat.traits import Traits
from gateway.providers.openai_common.models import (
    EMBEDDING_MODELS,
    REASONING_FAMILIES,
    UNKNOWN,
    can,
    cannot,
    openai_models,
    reasoning_levels,
    rows,
    with_limits,
    with_traits,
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

_ANY_SERVER = rows(
    None,
    "*",
    Traits.defaults(),
    can(Feature.FUNCTIONS, Feature.PARALLEL_CALLS, Feature.JSON_OUTPUT),
    can(Feature.JSON_OUTPUT_WITH_TOOLS, Feature.REASONING, Feature.EMBEDDINGS, support=UNKNOWN),
    can(Feature.IMAGE, Feature.DOCUMENT, Feature.AUDIO, support=UNKNOWN),
)

_XAI = (
    *rows(None, "grok-*", with_traits(options=f"stop seed cache_key {_PENALTIES}", cache_key_field="x-grok-conv-id")),
    *rows(None, "grok-[4-9]*", with_traits(options="seed cache_key")),
)

_OPENAI = (
    *rows(
        "openai",
        "*",
        with_traits(options=f"stop seed logit_bias {_PENALTIES} {_ACCOUNT_OPTIONS}", cap_field="max_completion_tokens"),
        with_traits(tool_choice="named", strict_tools=True, max_tools=128, ends_with_user=False, think_tags=False),
        with_traits(urls=True, file_ids=True, image_detail=True, developer_role=True, author_names=True),
    ),
    *openai_models("openai"),
    *rows("openai", "gpt-*audio*", can(Feature.AUDIO)),
    *rows("openai", REASONING_FAMILIES, with_traits(options=f"seed logit_bias {_PENALTIES} {_ACCOUNT_OPTIONS}")),
    *rows("openai", "gpt-[5-9]*", with_traits(options=f"seed logit_bias verbosity {_PENALTIES} {_ACCOUNT_OPTIONS}")),
    *rows("openai", "o[1-9]*", with_traits(parallel_switch="none")),
    *rows("openai", ("gpt-5.[4-9]*", "gpt-[6-9]*"), with_traits(reasons_beside="no_tools")),
)

_DEEPSEEK = (
    *rows(
        "deepseek",
        "*",
        with_limits(1_000_000, 393_216),
        reasoning_levels("none high max", "high"),
        cannot(Feature.IMAGE, Feature.DOCUMENT, Feature.AUDIO, Feature.EMBEDDINGS),
        with_traits(options=f"stop {_PENALTIES}", tool_choice="named", parallel_switch="none", max_tools=128),
        with_traits(
            effort_field="thinking", reasons_beside="unforced_tools", reasoning_required=True, json_schema=False
        ),
    ),
    *rows("deepseek", ("deepseek-flash*", "*vision*"), can(Feature.IMAGE)),
)

_GROQ = (
    *rows(
        "groq",
        "*",
        with_limits(131_072),
        cannot(Feature.DOCUMENT, Feature.AUDIO, Feature.EMBEDDINGS),
        with_traits(options="stop seed user", tool_choice="named", max_tools=128, call_ids="loose"),
        with_traits(urls=True, json_beside_tools=False),
    ),
    *rows("groq", "openai/gpt-oss*", with_limits(131_072, 65_536)),
    *rows("groq", "*qwen3.8*", reasoning_levels("none low medium high")),
    *rows("groq", "llama-3*", reasoning_levels(""), cannot(Feature.IMAGE), with_traits(json_schema=False)),
)

_MISTRAL = (
    *rows(
        "mistral",
        "*",
        _MISTRAL_TEMPLATE,
        cannot(Feature.DOCUMENT, Feature.AUDIO),
        with_traits(options=f"stop seed cache_key {_PENALTIES}", seed_field="random_seed", ask_for_usage=False),
        with_traits(tool_choice="named", urls=True),
    ),
    *rows("mistral", ("mistral-small-latest", "mistral-medium-latest"), reasoning_levels("none high", "none")),
    *rows(
        "mistral",
        ("mistral-*-latest", "magistral-*-latest", "ministral-8b-latest", "ministral-14b-latest"),
        with_limits(262_144),
        can(Feature.IMAGE),
    ),
    *rows("mistral", "devstral-*-latest", with_limits(256_000)),
    *rows("mistral", "codestral-*", with_limits(128_000), cannot(Feature.IMAGE)),
)

_OPENROUTER = (
    # OpenRouter maps an effort to the model's own levels, and ignores it if the model does not reason.
    *rows(
        "openrouter",
        "*",
        reasoning_levels("none minimal low medium high xhigh"),
        can(Feature.DOCUMENT),
        with_traits(options=f"stop seed logit_bias user thinking_budget cache_key {_PENALTIES} {_OPEN_SAMPLING}"),
        with_traits(effort_field="reasoning", cache_key_field="session_id"),
        with_traits(tool_choice="named", urls=True, image_detail=True),
    ),
    *rows("openrouter", "anthropic/*", with_limits(200_000), can(Feature.IMAGE)),
    *rows("openrouter", "anthropic/*", with_traits(cache_mark=True, reasons_beside="unforced_tools")),
    *rows(
        "openrouter", "google/gemini-*", with_limits(1_048_576), can(Feature.IMAGE), with_traits(late_signatures=True)
    ),
    *rows("openrouter", "openai/gpt-[5-9]*", with_limits(272_000), can(Feature.IMAGE), with_traits(strict_tools=True)),
)

_LOCAL = (
    *rows("ollama", "*", with_traits(request_check="ollama")),
    *rows("llamacpp", "*", with_traits(request_check="llamacpp")),
    *rows("ollama", "*", cannot(Feature.AUDIO), with_traits(tool_choice="ignored", parallel_switch="none")),
    *rows(
        "vllm",
        "*",
        with_traits(options=f"stop seed logit_bias user chat_template_kwargs {_PENALTIES} {_OPEN_SAMPLING}"),
    ),
    *rows(
        "llamacpp",
        "*",
        with_traits(options=f"stop seed logit_bias chat_template_kwargs {_PENALTIES} {_OPEN_SAMPLING}"),
        with_traits(parallel_switch="both", repetition_field="repeat_penalty"),
    ),
    *(
        row
        for server in LOCAL_SERVERS
        for row in rows(server, "*", cannot(Feature.DOCUMENT), with_traits(call_ids="loose"))
    ),
)

# An open-weight model has the same chat template on every server.
_OPEN_WEIGHTS = (
    *rows(
        None, "*gpt-oss*", with_limits(131_072), reasoning_levels("low medium high", "medium"), cannot(Feature.IMAGE)
    ),
    *rows(None, ("*m[ai]*stral*", "*devstral*", "*codestral*", "*mixtral*", "*pixtral*"), _MISTRAL_TEMPLATE),
    *rows(None, "*gemini*", with_traits(late_signatures=True)),
    *rows(None, "*gemma*", with_traits(role_order="alternating")),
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
    *rows(None, "*gemini*", with_traits(array_items=True)),
    # These two load a model with a small window by default. It applies until the server has told the true one.
    *rows("ollama", "*", with_limits(DEFAULT_WINDOW)),
    *rows("lmstudio", "*", with_limits(4096)),
    *EMBEDDING_MODELS,
)

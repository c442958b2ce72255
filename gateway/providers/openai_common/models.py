"""Limits and capabilities of OpenAI's models that are the same in both APIs.

A context window here is the maximum number of input tokens.
"""

from gateway.core.profile import Feature, ModelInfo, Support, Trait
from gateway.providers.base import KnownModel

YES, NO, UNKNOWN = Support

_NAMED_FAMILIES = ("gpt-daybreak-*", "gpt-rosalind-*")
FAMILIES = ("gpt-[3-9]*", "gpt-audio*", "o[1-9]*", "chatgpt-*", "codex-*", *_NAMED_FAMILIES)
REASONING_FAMILIES = ("gpt-[5-9]*", "o[1-9]*", "codex-*", *_NAMED_FAMILIES)
CHAT_MODELS = "gpt-*-chat*"

_LOW_TO_HIGH = "low medium high"


def with_features(*features: Feature, support: Support = YES) -> ModelInfo:
    return ModelInfo(capabilities=dict.fromkeys(features, support))


def without_features(*features: Feature) -> ModelInfo:
    return with_features(*features, support=NO)


def with_limits(window: int, output: int | None = None) -> ModelInfo:
    return ModelInfo(context_window=window, output_limit=output)


def with_traits(**traits: Trait) -> ModelInfo:
    return ModelInfo(traits=traits)


def with_reasoning_levels(levels: str, default: str | None = None) -> ModelInfo:
    """`levels` is separated by spaces. An empty string means that the model does not reason."""
    return ModelInfo(
        reasoning_levels=tuple(levels.split()),
        capabilities={Feature.REASONING: YES if levels else NO},
        traits={"default_effort": default},
    )


def declare_models(variant: str | None, patterns: str | tuple[str, ...], *infos: ModelInfo) -> list[KnownModel]:
    patterns = (patterns,) if isinstance(patterns, str) else patterns
    return [KnownModel(pattern, info, variant) for pattern in patterns for info in infos]


def declare_openai_models(variant: str | None) -> list[KnownModel]:
    return [
        *declare_models(
            variant,
            FAMILIES,
            with_features(
                Feature.FUNCTIONS, Feature.PARALLEL_CALLS, Feature.JSON_OUTPUT, Feature.JSON_OUTPUT_WITH_TOOLS
            ),
            with_features(Feature.IMAGE, Feature.DOCUMENT),
            without_features(Feature.AUDIO, Feature.EMBEDDINGS),
            with_reasoning_levels(""),
            with_traits(samples_while_reasoning=False, array_items=True),
        ),
        *declare_models(variant, "gpt-3.5*", with_limits(16_385, 4096)),
        *declare_models(variant, ("gpt-4", "gpt-4-0613"), with_limits(8192, 4096)),
        *declare_models(variant, "gpt-4-turbo*", with_limits(128_000, 4096)),
        *declare_models(variant, ("gpt-4o*", "chatgpt-*", "gpt-audio*"), with_limits(128_000, 16_384)),
        *declare_models(variant, "gpt-4.1*", with_limits(1_047_576, 32_768)),
        *declare_models(
            variant,
            ("o[1-9]*", "codex-*"),
            with_limits(200_000, 100_000),
            with_reasoning_levels(_LOW_TO_HIGH, "medium"),
        ),
        *declare_models(
            variant, "gpt-5*", with_limits(272_000, 128_000), with_reasoning_levels(f"minimal {_LOW_TO_HIGH}", "medium")
        ),
        *declare_models(variant, "gpt-5.1*", with_reasoning_levels(f"none {_LOW_TO_HIGH}", "none")),
        *declare_models(variant, "gpt-5.[2-4]*", with_reasoning_levels(f"none {_LOW_TO_HIGH} xhigh", "none")),
        *declare_models(variant, "gpt-5.[5-9]*", with_reasoning_levels(f"none {_LOW_TO_HIGH} xhigh", "medium")),
        *declare_models(variant, "gpt-[6-9]*", with_reasoning_levels(f"{_LOW_TO_HIGH} xhigh max", "medium")),
        *declare_models(
            variant,
            ("gpt-6-sol*", "gpt-6-luna*", "gpt-6.1-terra*"),
            with_reasoning_levels(f"none {_LOW_TO_HIGH} xhigh max", "medium"),
        ),
        *declare_models(variant, ("gpt-5.[4-9]*", "gpt-[6-9]*"), with_limits(922_000, 128_000)),
        *declare_models(variant, ("gpt-5.4-mini*", "gpt-5.4-nano*"), with_limits(272_000)),
        *declare_models(variant, "gpt-5*-codex*", with_reasoning_levels(_LOW_TO_HIGH, "medium")),
        *declare_models(
            variant,
            ("gpt-5.1-codex-max*", "gpt-5.[2-9]-codex*"),
            with_reasoning_levels(f"{_LOW_TO_HIGH} xhigh", "medium"),
        ),
        *declare_models(variant, "gpt-5.*-pro*", with_reasoning_levels("medium high xhigh", "medium")),
        *declare_models(variant, "gpt-5-pro*", with_limits(272_000, 272_000), with_reasoning_levels("high", "high")),
        *declare_models(variant, _NAMED_FAMILIES, with_reasoning_levels(_LOW_TO_HIGH, "medium")),
        *declare_models(variant, "gpt-daybreak-*", with_limits(272_000, 128_000)),
        *declare_models(variant, "gpt-daybreak-blue*", with_limits(922_000)),
        *declare_models(variant, CHAT_MODELS, with_limits(128_000, 16_384), with_reasoning_levels("")),
        *declare_models(
            variant,
            ("gpt-3.5*", "gpt-4", "gpt-4-0613", "o[13]-mini*", "gpt-*audio*"),
            without_features(Feature.IMAGE, Feature.DOCUMENT),
        ),
    ]


EMBEDDING_MODELS = (
    *declare_models(
        None,
        ("*embed*", "bge-*", "*/bge-*", "*/e5-*", "*minilm*"),
        without_features(*Feature),
        with_features(Feature.EMBEDDINGS),
    ),
    *declare_models(None, ("text-embedding-*", "mistral-embed*"), with_limits(8192)),
)

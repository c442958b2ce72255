"""OpenAI's own models, as far as they are the same on both APIs. A window here is the most input that one takes."""

from gateway.core.profile import Facts, Feature, Support, Trait
from gateway.providers.base import Known

YES, NO, UNKNOWN = Support

FAMILIES = ("gpt-[3-9]*", "gpt-audio*", "o[1-9]*", "chatgpt-*", "codex-*")
REASONING_FAMILIES = ("gpt-[5-9]*", "o[1-9]*", "codex-*")
CHAT_TUNED = "gpt-*-chat*"

_THREE = "low medium high"


def can(*features: Feature, support: Support = YES) -> Facts:
    return Facts(capabilities=dict.fromkeys(features, support))


def cannot(*features: Feature) -> Facts:
    return can(*features, support=NO)


def sized(window: int, output: int | None = None) -> Facts:
    return Facts(context_window=window, output_limit=output)


def having(**traits: Trait) -> Facts:
    return Facts(traits=traits)


def reasons(levels: str, default: str | None = None) -> Facts:
    """With no levels, it does not."""
    return Facts(
        reasoning_levels=tuple(levels.split()),
        capabilities={Feature.REASONING: YES if levels else NO},
        traits={"default_effort": default},
    )


def rows(variant: str | None, patterns: str | tuple[str, ...], *facts: Facts) -> list[Known]:
    patterns = (patterns,) if isinstance(patterns, str) else patterns
    return [Known(pattern, each, variant) for pattern in patterns for each in facts]


def openai_models(variant: str | None) -> list[Known]:
    return [
        *rows(
            variant,
            FAMILIES,
            can(Feature.FUNCTIONS, Feature.PARALLEL_CALLS, Feature.JSON_OUTPUT, Feature.JSON_OUTPUT_WITH_TOOLS),
            can(Feature.IMAGE, Feature.DOCUMENT),
            cannot(Feature.AUDIO, Feature.EMBEDDINGS),
            reasons(""),
            having(samples_while_reasoning=False),
        ),
        *rows(variant, "gpt-3.5*", sized(16_385, 4096)),
        *rows(variant, ("gpt-4", "gpt-4-0613"), sized(8192, 4096)),
        *rows(variant, "gpt-4-turbo*", sized(128_000, 4096)),
        *rows(variant, ("gpt-4o*", "chatgpt-*", "gpt-audio*"), sized(128_000, 16_384)),
        *rows(variant, "gpt-4.1*", sized(1_047_576, 32_768)),
        *rows(variant, ("o[1-9]*", "codex-*"), sized(200_000, 100_000), reasons(_THREE, "medium")),
        *rows(variant, "gpt-5*", sized(272_000, 128_000), reasons(f"minimal {_THREE}", "medium")),
        *rows(variant, "gpt-5.1*", reasons(f"none {_THREE}", "none")),
        *rows(variant, "gpt-5.[2-4]*", reasons(f"none {_THREE} xhigh", "none")),
        *rows(variant, "gpt-5.[5-9]*", reasons(f"none {_THREE} xhigh", "medium")),
        *rows(variant, "gpt-[6-9]*", reasons(f"{_THREE} xhigh max", "medium")),
        *rows(variant, ("gpt-6-sol*", "gpt-6-luna*"), reasons(f"none {_THREE} xhigh max", "medium")),
        *rows(variant, ("gpt-5.[4-9]*", "gpt-[6-9]*"), sized(922_000, 128_000)),
        *rows(variant, ("gpt-5.4-mini*", "gpt-5.4-nano*"), sized(272_000)),
        *rows(variant, "gpt-5*-codex*", reasons(_THREE, "medium")),
        *rows(variant, ("gpt-5.1-codex-max*", "gpt-5.[2-9]-codex*"), reasons(f"{_THREE} xhigh", "medium")),
        *rows(variant, "gpt-5.*-pro*", reasons("medium high xhigh", "medium")),
        *rows(variant, "gpt-5-pro*", sized(272_000, 272_000), reasons("high", "high")),
        *rows(variant, CHAT_TUNED, sized(128_000, 16_384), reasons("")),
        *rows(
            variant,
            ("gpt-3.5*", "gpt-4", "gpt-4-0613", "o[13]-mini*", "gpt-*audio*"),
            cannot(Feature.IMAGE, Feature.DOCUMENT),
        ),
    ]


EMBEDDING_MODELS = (
    *rows(None, ("*embed*", "bge-*", "*/bge-*", "*/e5-*", "*minilm*"), cannot(*Feature), can(Feature.EMBEDDINGS)),
    *rows(None, ("text-embedding-*", "mistral-embed*"), sized(8192)),
)

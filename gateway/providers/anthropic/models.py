"""Limits and capabilities of Claude models. An unknown version is treated like the newest one."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from gateway.core.profile import Feature, ModelInfo, Support
from gateway.core.settings import MEGABYTE
from gateway.providers.base import KnownModel
from gateway.providers.normalize.media import MediaRules
from gateway.providers.normalize.names import NameRules

YES, NO, UNKNOWN = Support


class Traits(Struct):
    thinking: Literal["budget", "adaptive", "either"] = "budget"
    thinks_unasked: bool = False
    thinking_off: Literal["disabled", "between_tools"] = "disabled"
    sampling: Literal["both", "one", "none"] = "both"  # How many of temperature and top_p it accepts.
    forced_calls: bool = True
    enforces_schemas: bool = False
    standard_keywords_only: bool = False
    deferred_tools: bool = False  # It accepts `defer_loading` and `tool_reference`.
    cache: Literal["5m", "1h", "none"] = "5m"


_BASIC_FEATURES = (Feature.FUNCTIONS, Feature.PARALLEL_CALLS, Feature.JSON_OUTPUT, Feature.JSON_OUTPUT_WITH_TOOLS)
_EXTRA_FEATURES = (
    *(Feature.REASONING, Feature.IMAGE, Feature.DOCUMENT, Feature.TOKEN_COUNT),
    *(Feature.WEB_SEARCH, Feature.PAGE_READING, Feature.CODE_INTERPRETER, Feature.HOSTED_WITH_FUNCTIONS),
)
_EFFORTS = ("low", "medium", "high", "xhigh", "max")
_BUDGET_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")

# Another vendor's model on a server that implements this API.
_NON_CLAUDE = ModelInfo(
    output_limit=8192,
    reasoning_levels=_BUDGET_EFFORTS,
    capabilities=dict.fromkeys(_BASIC_FEATURES, YES) | dict.fromkeys(_EXTRA_FEATURES, UNKNOWN),
    traits=asdict(Traits()),
)
_NEWEST = ModelInfo(
    context_window=1_000_000,
    output_limit=128_000,
    reasoning_levels=_EFFORTS,
    capabilities=dict.fromkeys(_EXTRA_FEATURES, YES),
    traits={
        "thinking": "adaptive",
        "thinks_unasked": True,
        "sampling": "none",
        "forced_calls": False,
        "enforces_schemas": True,
        "deferred_tools": True,
        "standard_keywords_only": True,
    },
)
_SONNET_5_5 = ModelInfo(reasoning_levels=("none", *_EFFORTS), traits={"thinking_off": "between_tools"})
_FROM_4_7 = ModelInfo(
    reasoning_levels=("none", *_EFFORTS), traits={"forced_calls": True, "standard_keywords_only": False}
)
_BEFORE_5 = ModelInfo(traits={"thinks_unasked": False})
_VERSION_4_6 = ModelInfo(
    reasoning_levels=("none", "low", "medium", "high", "max"), traits={"thinking": "either", "sampling": "one"}
)
_UP_TO_4_5 = ModelInfo(
    context_window=200_000,
    output_limit=64_000,
    reasoning_levels=_BUDGET_EFFORTS,
    traits={"thinking": "budget", "sampling": "one"},
)
_UP_TO_4_0 = ModelInfo(traits={"enforces_schemas": False, "deferred_tools": False})
_OPUS_4_0_AND_1 = ModelInfo(output_limit=32_000, traits={"deferred_tools": False})


def _declare_model_versions(info: ModelInfo, *versions: str) -> list[KnownModel]:
    """Rows that match each version alone or with a date or tag suffix, but not as a prefix of a later version."""
    suffixes = ("", "-20*", "-latest", "-v[0-9]*", "[@:]*")
    return [KnownModel(f"*claude-{version}{suffix}", info) for version in versions for suffix in suffixes]


KNOWN_MODELS = (
    KnownModel("*", _NON_CLAUDE),
    KnownModel("*claude*", _NEWEST),
    *_declare_model_versions(_SONNET_5_5, "sonnet-5[-.]5"),
    *_declare_model_versions(_FROM_4_7, "opus-5", "sonnet-5", "haiku-5[-.]5"),
    *(
        KnownModel(f"*claude-{family}-4*", info)
        for family in ("opus", "sonnet", "haiku")
        for info in (_FROM_4_7, _BEFORE_5)
    ),
    *_declare_model_versions(_VERSION_4_6, "*-4[-.]6"),
    *_declare_model_versions(_UP_TO_4_5, "opus-4", "sonnet-4", "*-4[-.][015]"),
    *_declare_model_versions(_UP_TO_4_0, "opus-4", "sonnet-4", "*-4[-.]0"),
    *_declare_model_versions(_OPUS_4_0_AND_1, "opus-4", "opus-4[-.][01]"),
)

NAMES = NameRules(reserved=frozenset({"web_search", "web_fetch", "code_execution", "bash_code_execution"}))

TEXT_TYPES = ("text/plain", "text/markdown", "text/csv", "text/html", "text/xml", "application/json")
# Anthropic allows 5 MB for an image and 32 MB for a request. Both are measured in base64, which adds a third.
MEDIA = MediaRules(
    dict.fromkeys(("image/png", "image/jpeg", "image/gif", "image/webp"), 5 * MEGABYTE * 3 // 4)
    | dict.fromkeys(("application/pdf", *TEXT_TYPES), 23 * MEGABYTE),
    urls=frozenset({"image", "document"}),
    max_images=100,
    max_total=23 * MEGABYTE,
)

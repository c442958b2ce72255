"""What Claude models can do. A model that the table does not know by its number gets the rules of the newest."""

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
    sampling: Literal["both", "one", "none"] = "both"  # Of temperature and top_p.
    forced_calls: bool = True
    enforces_schemas: bool = False
    standard_keywords_only: bool = False
    cache: Literal["5m", "1h", "none"] = "5m"


_BASIC = (Feature.FUNCTIONS, Feature.PARALLEL_CALLS, Feature.JSON_OUTPUT, Feature.JSON_OUTPUT_WITH_TOOLS)
_FURTHER = (
    *(Feature.REASONING, Feature.IMAGE, Feature.DOCUMENT, Feature.TOKEN_COUNT),
    *(Feature.WEB_SEARCH, Feature.PAGE_READING, Feature.CODE_INTERPRETER, Feature.HOSTED_WITH_FUNCTIONS),
)
_EFFORTS = ("low", "medium", "high", "xhigh", "max")
_BUDGETED = ("none", "minimal", "low", "medium", "high", "xhigh", "max")

# Another vendor's model, on a server that speaks this API.
_OTHER = ModelInfo(
    output_limit=8192,
    reasoning_levels=_BUDGETED,
    capabilities=dict.fromkeys(_BASIC, YES) | dict.fromkeys(_FURTHER, UNKNOWN),
    traits=asdict(Traits()),
)
_NEWEST = ModelInfo(
    context_window=1_000_000,
    output_limit=128_000,
    reasoning_levels=_EFFORTS,
    capabilities=dict.fromkeys(_FURTHER, YES),
    traits={
        "thinking": "adaptive",
        "thinks_unasked": True,
        "sampling": "none",
        "forced_calls": False,
        "enforces_schemas": True,
        "standard_keywords_only": True,
    },
)
_SONNET_5_5 = ModelInfo(reasoning_levels=("none", *_EFFORTS), traits={"thinking_off": "between_tools"})
_FROM_4_7 = ModelInfo(
    reasoning_levels=("none", *_EFFORTS), traits={"forced_calls": True, "standard_keywords_only": False}
)
_BEFORE_5 = ModelInfo(traits={"thinks_unasked": False})
_AT_4_6 = ModelInfo(
    reasoning_levels=("none", "low", "medium", "high", "max"), traits={"thinking": "either", "sampling": "one"}
)
_UP_TO_4_5 = ModelInfo(
    context_window=200_000,
    output_limit=64_000,
    reasoning_levels=_BUDGETED,
    traits={"thinking": "budget", "sampling": "one"},
)
_UP_TO_4_0 = ModelInfo(traits={"enforces_schemas": False})
_OPUS_4_0_AND_1 = ModelInfo(output_limit=32_000)


def _rows(facts: ModelInfo, *versions: str) -> list[KnownModel]:
    """A version matches bare or with a date or a tag after it, but not as the start of a later version."""
    endings = ("", "-20*", "-latest", "-v[0-9]*", "[@:]*")
    return [KnownModel(f"*claude-{version}{ending}", facts) for version in versions for ending in endings]


KNOWN_MODELS = (
    KnownModel("*", _OTHER),
    KnownModel("*claude*", _NEWEST),
    *_rows(_SONNET_5_5, "sonnet-5[-.]5"),
    *_rows(_FROM_4_7, "opus-5", "sonnet-5", "haiku-5[-.]5"),
    *(
        KnownModel(f"*claude-{line}-4*", facts)
        for line in ("opus", "sonnet", "haiku")
        for facts in (_FROM_4_7, _BEFORE_5)
    ),
    *_rows(_AT_4_6, "*-4[-.]6"),
    *_rows(_UP_TO_4_5, "opus-4", "sonnet-4", "*-4[-.][015]"),
    *_rows(_UP_TO_4_0, "opus-4", "sonnet-4", "*-4[-.]0"),
    *_rows(_OPUS_4_0_AND_1, "opus-4", "opus-4[-.][01]"),
)

NAMES = NameRules(reserved=frozenset({"web_search", "web_fetch", "code_execution", "bash_code_execution"}))

TEXT_TYPES = ("text/plain", "text/markdown", "text/csv", "text/html", "text/xml", "application/json")
# A picture may take 5 MB and a request 32 MB, both in base64, which adds a third.
MEDIA = MediaRules(
    dict.fromkeys(("image/png", "image/jpeg", "image/gif", "image/webp"), 5 * MEGABYTE * 3 // 4)
    | dict.fromkeys(("application/pdf", *TEXT_TYPES), 23 * MEGABYTE),
    urls=frozenset({"image", "document"}),
    max_images=100,
    max_total=23 * MEGABYTE,
)

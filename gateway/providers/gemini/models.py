"""Limits and capabilities of Gemini models. An unknown version is treated like the newest one."""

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
    thinking: Literal["level", "budget", "none"] = "level"
    thinks_unasked: bool = True
    min_budget: int = 1
    max_budget: int = 24_576
    signed_calls: bool = True
    media_in_results: bool = True
    json_with_tools: bool = True
    penalties: bool = False
    sampling: bool = False  # The model applies `temperature`, `topP` and `topK`.


_BASIC_FEATURES = (Feature.FUNCTIONS, Feature.PARALLEL_CALLS, Feature.JSON_OUTPUT, Feature.JSON_OUTPUT_WITH_TOOLS)
_HOSTED_FEATURES = (Feature.WEB_SEARCH, Feature.PAGE_READING, Feature.CODE_INTERPRETER, Feature.HOSTED_WITH_FUNCTIONS)
_EXTRA_FEATURES = (Feature.REASONING, Feature.IMAGE, Feature.DOCUMENT, Feature.AUDIO, Feature.TOKEN_COUNT)
_LEVELS = ("low", "medium", "high")
_BUDGET_LEVELS = ("minimal", *_LEVELS, "xhigh")

_NEWEST = ModelInfo(
    context_window=1_048_576,
    output_limit=65_536,
    reasoning_levels=_LEVELS,
    capabilities=dict.fromkeys((*_BASIC_FEATURES, *_HOSTED_FEATURES, *_EXTRA_FEATURES), YES),
    traits=asdict(Traits()),
)
_WITH_MINIMAL = ModelInfo(reasoning_levels=("minimal", *_LEVELS))
_BEFORE_3 = ModelInfo(
    reasoning_levels=("none", *_BUDGET_LEVELS),
    capabilities={Feature.HOSTED_WITH_FUNCTIONS: NO},
    traits={"thinking": "budget", "signed_calls": False, "media_in_results": False, "json_with_tools": False},
)
_NO_THINKING = ModelInfo(reasoning_levels=(), capabilities={Feature.REASONING: NO}, traits={"thinking": "none"})
_IMAGE_MODEL = ModelInfo(
    context_window=65_536,
    output_limit=32_768,
    reasoning_levels=(),
    capabilities=dict.fromkeys((*_BASIC_FEATURES, *_HOSTED_FEATURES, Feature.AUDIO), UNKNOWN)
    | {Feature.IMAGE_GENERATION: YES},
)

KNOWN_MODELS = (
    KnownModel("*", _NEWEST),
    *(
        KnownModel(pattern, ModelInfo(traits={"sampling": True}))
        for pattern in ("*gemini-[12].*", "*gemini-3-*", "*gemini-3.[0-5]-*", "*gemma*")
    ),
    KnownModel("*gemini-3.5-flash-lite*", ModelInfo(traits={"sampling": False})),
    KnownModel("*gemini-3-flash*", _WITH_MINIMAL),
    KnownModel("*gemini-3.[0-6]-flash*", _WITH_MINIMAL),
    KnownModel("*gemini-3-pro*", ModelInfo(reasoning_levels=("low", "high"))),
    KnownModel("*gemini-4*", ModelInfo(output_limit=1_048_576)),
    *(
        KnownModel(f"*gemini-4-{name}*", ModelInfo(reasoning_levels=(*_LEVELS, "xhigh")))
        for name in ("neon", "hydrogen")
    ),
    KnownModel("*gemini-2.*", _BEFORE_3),
    KnownModel(
        "*gemini-2.5-pro*",
        ModelInfo(reasoning_levels=(*_BUDGET_LEVELS, "max"), traits={"min_budget": 128, "max_budget": 32_768}),
    ),
    KnownModel("*gemini-2.5-flash-lite*", ModelInfo(traits={"min_budget": 512, "thinks_unasked": False})),
    KnownModel("*gemini-2.0*", _NO_THINKING),
    KnownModel("*gemini-2.0*", ModelInfo(output_limit=8192, traits={"penalties": True})),
    KnownModel("*-image*", _IMAGE_MODEL),
    KnownModel("*gemini-2.*-image*", _NO_THINKING),
    KnownModel("*gemini-2.*-image*", ModelInfo(capabilities={Feature.HOSTED_WITH_FUNCTIONS: NO})),
    KnownModel("*gemma*", _NO_THINKING),
    KnownModel(
        "*gemma*",
        ModelInfo(context_window=131_072, output_limit=8192, capabilities=dict.fromkeys(_HOSTED_FEATURES, UNKNOWN)),
    ),
    KnownModel("*gemma-4*", ModelInfo(context_window=262_144, output_limit=32_768)),
    KnownModel(
        "*embedding*",
        ModelInfo(
            context_window=2048,
            reasoning_levels=(),
            capabilities=dict.fromkeys(Feature, NO) | {Feature.EMBEDDINGS: YES},
        ),
    ),
    KnownModel("*embedding-2*", ModelInfo(context_window=8192)),
)

NAMES = NameRules()

TEXT_TYPES = ("text/plain", "text/markdown", "text/csv", "text/html", "text/xml", "application/json")
RESULT_TYPES = ("image/png", "image/jpeg", "image/webp", "application/pdf", *TEXT_TYPES)
_AUDIO = ("audio/wav", "audio/mpeg", "audio/aiff", "audio/aac", "audio/ogg", "audio/flac", "audio/mp4", "audio/webm")
MEDIA = MediaRules(dict.fromkeys((*RESULT_TYPES, "image/heic", "image/heif", *_AUDIO), 20 * MEGABYTE))

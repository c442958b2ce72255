"""What GigaChat's models can do. Its own list gives only their names."""

import re

from gateway.core.profile import Facts, Feature, Support
from gateway.core.settings import MEGABYTE
from gateway.providers.base import Known
from gateway.providers.lowering.media import MediaRules
from gateway.providers.lowering.names import NameRules

YES, NO, UNKNOWN = Support

_SEES = Facts(capabilities={Feature.IMAGE: YES})
_BLIND = Facts(capabilities={Feature.IMAGE: NO})
_REASONS = Facts(reasoning_levels=("low", "medium", "high"), capabilities={Feature.REASONING: YES})

KNOWN_MODELS = (
    Known(
        "*",
        Facts(
            context_window=128_000,
            output_limit=8192,
            capabilities={
                Feature.FUNCTIONS: YES,
                Feature.JSON_OUTPUT: YES,
                Feature.JSON_OUTPUT_WITH_TOOLS: UNKNOWN,
                Feature.IMAGE: UNKNOWN,
            },
        ),
    ),
    Known("GigaChat-2", _BLIND),
    Known("GigaChat-2-Pro", _SEES),
    Known("GigaChat-2-Max", _SEES),
    Known("GigaChat-3-Lightning", _BLIND),
    Known("GigaChat-3-Pro", _SEES),
    Known("GigaChat-3-Ultra", _SEES),
    Known("GigaChat-3-Ultra", _REASONS),
    Known("GigaChat-3-Ultra", Facts(capabilities={Feature.PARALLEL_CALLS: YES}), "v2"),
    Known("*-Reasoning", _REASONS),
    # In v2 only one effort has any effect.
    Known("GigaChat-3-Ultra", Facts(reasoning_levels=("medium",)), "v2"),
    Known("*-Reasoning", Facts(reasoning_levels=("medium",)), "v2"),
)

_BUILT_INS = (
    "web_search url_content_extraction code_interpreter image_generate model_3d_generate "
    "text2image text2model3d get_file_content"
)
NAMES = NameRules(re.compile(r"[^A-Za-z0-9_]"), reserved=frozenset(_BUILT_INS.split()))

MEDIA = MediaRules(dict.fromkeys(("image/png", "image/jpeg", "image/tiff", "image/bmp"), 15 * MEGABYTE))

"""What GigaChat's models can do. Its own list gives only their names."""

import re
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from gateway.core.profile import Feature, ModelInfo, Support
from gateway.providers.base import KnownModel
from gateway.providers.normalize.names import NameRules

YES, NO, UNKNOWN = Support


class Traits(Struct):
    schemas: Literal["reduced", "whole"] = "reduced"
    dimensions: int | None = None  # The vector size of an embedding model.


_MULTIMODAL = ModelInfo(capabilities={Feature.IMAGE: YES, Feature.AUDIO: YES})
_TEXT_ONLY = ModelInfo(capabilities={Feature.IMAGE: NO, Feature.AUDIO: NO})
_REASONING = ModelInfo(reasoning_levels=("low", "medium", "high"), capabilities={Feature.REASONING: YES})

KNOWN_MODELS = (
    KnownModel(
        "*",
        ModelInfo(
            context_window=128_000,
            output_limit=8192,
            capabilities={
                Feature.FUNCTIONS: YES,
                Feature.JSON_OUTPUT: YES,
                Feature.JSON_OUTPUT_WITH_TOOLS: UNKNOWN,
                Feature.IMAGE: UNKNOWN,
                Feature.AUDIO: UNKNOWN,
                Feature.DOCUMENT: YES,
                Feature.IMAGE_GENERATION: YES,
                Feature.MODEL_3D: UNKNOWN,
                Feature.HOSTED_WITH_FUNCTIONS: YES,
                Feature.TOKEN_COUNT: YES,
            },
            traits=asdict(Traits()),
        ),
    ),
    # The code interpreter ran on a test host, and was refused to an individual's account on the public one.
    KnownModel(
        "*",
        ModelInfo(capabilities={Feature.WEB_SEARCH: YES, Feature.PAGE_READING: YES, Feature.CODE_INTERPRETER: UNKNOWN}),
        "v2",
    ),
    KnownModel("GigaChat-2", _TEXT_ONLY),
    KnownModel("GigaChat-2-Pro", _MULTIMODAL),
    KnownModel("GigaChat-2-Max", _MULTIMODAL),
    KnownModel("GigaChat-3-Lightning", _TEXT_ONLY),
    KnownModel("GigaChat-3-Pro", _MULTIMODAL),
    KnownModel("GigaChat-3-Ultra", _MULTIMODAL),
    KnownModel("GigaChat-3-Ultra", _REASONING),
    KnownModel("GigaChat-3-Ultra", ModelInfo(capabilities={Feature.PARALLEL_CALLS: YES}), "v2"),
    KnownModel("*-Reasoning", _REASONING),
    # In v2 only one effort has any effect.
    KnownModel("GigaChat-3-Ultra", ModelInfo(reasoning_levels=("medium",)), "v2"),
    KnownModel("*-Reasoning", ModelInfo(reasoning_levels=("medium",)), "v2"),
    KnownModel("*Embeddings*", ModelInfo(capabilities=dict.fromkeys(Feature, NO) | {Feature.EMBEDDINGS: YES})),
    KnownModel("Embeddings", ModelInfo(context_window=512, traits={"dimensions": 1024})),
    KnownModel("Embeddings-2", ModelInfo(context_window=512, traits={"dimensions": 1024})),
    KnownModel("EmbeddingsGigaR", ModelInfo(context_window=4096, traits={"dimensions": 2560})),
    KnownModel("GigaEmbeddings-3B-*", ModelInfo(context_window=4096, traits={"dimensions": 2048})),
)

_BUILT_INS = (
    "web_search url_content_extraction code_interpreter image_generate model_3d_generate "
    "text2image text2model3d get_file_content"
)
NAMES = NameRules(re.compile(r"[^A-Za-z0-9_]"), reserved=frozenset(_BUILT_INS.split()))

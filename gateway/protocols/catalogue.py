"""The list of models: one body that is valid both as OpenAI's model list and as Codex's model catalogue.

If one entry is invalid, Codex drops the catalogue, offers no `apply_patch` and guesses the context window.
"""

from collections.abc import Iterable
from importlib.resources import files

from gateway.core.profile import Feature
from gateway.core.selection import Selection
from gateway.protocols.base import Json

# Codex uses this in place of its own system prompt.
BASE_PROMPT = files("gateway.protocols").joinpath("base_prompt.md").read_text(encoding="utf-8")


def encode_model_list(selections: Iterable[Selection]) -> Json:
    models = list(selections)
    chat_models = [selection for selection in models if selection.can(Feature.CHAT)]
    return {
        "object": "list",
        "data": [encode_openai_model(selection) for selection in models],
        "models": [_encode_codex_model(selection, priority) for priority, selection in enumerate(chat_models, 1)],
    }


def encode_openai_model(selection: Selection) -> Json:
    return {"id": selection.alias, "object": "model", "created": 0, "owned_by": selection.profile.id}


def _encode_codex_model(selection: Selection, priority: int) -> Json:
    return {
        "slug": selection.alias,
        "display_name": selection.alias,
        "description": f"Served by the profile {selection.profile.id}.",
        "priority": priority,
        "visibility": "list",
        "supported_in_api": True,
        "context_window": selection.context_window,
        "input_modalities": ["text", "image"] if selection.can(Feature.IMAGE) else ["text"],
        "supported_reasoning_levels": [
            {"effort": level, "description": f"Reasoning effort: {level}"} for level in selection.reasoning_levels
        ],
        "support_verbosity": False,
        "shell_type": "unified_exec",
        "apply_patch_tool_type": "freeform",
        "truncation_policy": {"mode": "tokens", "limit": min(10_000, selection.context_window // 8)},
        "experimental_supported_tools": [],
        "base_instructions": BASE_PROMPT,
    }

"""The message of a 404. For an endpoint of a vendor's API that the gateway lacks, the base URL is not the cause."""

import re

_FIRST_SEGMENT = re.compile(r"(?:/v[12])?(?:/v1beta)?/([A-Za-z_]+)(?:/|$)")
# fmt: off
_NOT_SERVED = frozenset({
    "assistants", "audio", "batches", "containers", "evals", "fine_tuning", "images", "moderations", "realtime",
    "rerank", "threads", "uploads", "vector_stores", "videos",
    "cachedContents", "interactions", "tunedModels", "upload",
})
# fmt: on


def not_found_message(path: str) -> str:
    name = found[1] if (found := _FIRST_SEGMENT.match(path)) else None
    if name == "completions":
        return (
            "The gateway does not serve the old /completions endpoint. Make the client use /chat/completions: "
            "in LlamaIndex's OpenAILike set is_chat_model=True, and in LangChain use ChatOpenAI instead of OpenAI."
        )
    if name in _NOT_SERVED:
        return f"The gateway does not serve /{name}. Turn that feature off in the client, or give it another server."
    return "There is no such endpoint. Check the client's base URL: it must end with the port, /v1 or /v2."

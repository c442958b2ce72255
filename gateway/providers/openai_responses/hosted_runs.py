"""Converts hosted tool items to deltas and to provider state."""

import re

from gateway.core.delta import HostedToolEnd
from gateway.providers.generated_files import to_standard_base64
from gateway.providers.openai_responses import frames
from gateway.providers.openai_responses.state import Action

HOSTED_TOOL_BY_ITEM_TYPE = {
    "web_search_call": "web_search",
    "code_interpreter_call": "code_interpreter",
    "image_generation_call": "image_generation",
}

_DATA_URL = re.compile(r"data:(image/[\w.+-]+);base64,")


def decode_hosted_tool_end(item: frames.Item) -> HostedToolEnd:
    ok = item.status not in ("failed", "incomplete")
    match item:
        case frames.Search(action=frames.SearchAction() as action):
            urls = [action.url, *(source.url for source in action.sources or ())]
            queries = action.queries or filter(None, [action.query])
            return HostedToolEnd(ok=ok, queries=tuple(queries), sources=tuple(filter(None, urls)))
        case frames.Code(code=code, outputs=outputs):
            logs = "".join([output.logs or "" for output in outputs or ()]) or None
            for output in outputs or ():
                if image := _DATA_URL.match(output.url or ""):
                    file = to_standard_base64(image.string)
                    return HostedToolEnd(ok=ok, code=code, logs=logs, file=file, mime=image[1])
            return HostedToolEnd(ok=ok, code=code, logs=logs)
        case frames.Image(result=result, output_format=suffix):
            result = result and to_standard_base64(result)
            return HostedToolEnd(ok=ok and bool(result), file=result, mime=f"image/{suffix or 'png'}")
    return HostedToolEnd(ok=ok)


def search_action_to_replay(item: frames.Item) -> Action | None:
    """Only a web search is sent back unchanged. A code container expires, and an image would make the state huge."""
    if isinstance(item, frames.Search) and item.status == "completed" and (action := item.action):
        return Action(action.type, action.query, action.queries, action.url, action.pattern)
    return None

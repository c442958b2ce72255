"""Fields that OpenAI's APIs lack, but that clients send in them because another server or gateway has them."""

from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from gateway.core.errors import unsupported
from gateway.core.turn import Options
from gateway.protocols.strict import StrictStruct, to_compact_json

# A server passes these names to its chat template itself. A request must not replace them.
_TEMPLATE_INPUTS = ("chat_template", "messages", "conversation", "tools", "tokenize")


class VendorOptions(StrictStruct, kw_only=True):
    """The base of a Responses or Chat Completions request."""

    top_k: Annotated[int, Meta(ge=-1, le=2**31 - 1)] | None = None  # 0 and -1 turn it off.
    min_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    repetition_penalty: Annotated[float, Meta(gt=0)] | None = None
    repeat_penalty: Annotated[float, Meta(gt=0)] | None = None  # llama.cpp's name for it.
    profanity_check: bool | None = None
    chat_template_kwargs: dict[str, Any] | None = None


def with_vendor_options(options: Options, request: VendorOptions) -> Options:
    arguments = request.chat_template_kwargs or {}
    if arguments:
        to_compact_json(arguments, "chat_template_kwargs")  # It refuses deep nesting.
    for name in _TEMPLATE_INPUTS:
        if name in arguments:
            raise unsupported(f"chat_template_kwargs.{name}", "The server sets this variable itself. Remove it.")
    return replace(
        options,
        top_k=request.top_k if request.top_k and request.top_k > 0 else None,
        min_p=request.min_p,
        repetition_penalty=request.repetition_penalty or request.repeat_penalty,
        profanity_check=request.profanity_check,
        chat_template_kwargs=arguments or None,
    )

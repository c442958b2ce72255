"""Errors that any provider may report, in the words of many vendors.

One vendor's API often serves another vendor's models, so every provider's table includes these patterns.
"""

import re

from gateway.core.errors import ErrorCode, Recovery
from gateway.providers.errors import BAD_REQUEST_STATUSES, OVERFLOW_MESSAGE, ErrorPattern, bad_request_pattern


def _compile_alternatives(*expressions: str) -> re.Pattern[str]:
    return re.compile("|".join(expressions))


_RATE_LIMIT = (
    r"per[ _-]?(?:min|hour|day)|tokens?/min|\b[io]?tp[mhd]\b",
    r"rate[ _-]?limit|too many requests|throttl|please wait|try again in \d",
)
_QUOTED_REQUEST = r"""["']input\\?["']: ?"""  # A validation error repeats the request, which may contain any words.

_CONTEXT = r"context[ _-]?(?:length|window|size|limit)"
_INPUT = r"\b(?:input|prompt|messages?|conversation|context)"
_CERTAIN_OVERFLOW = (
    rf"{_CONTEXT}[ _]exceeded",
    r"maximum context length",
    r"prompt[ _](?:is[ _])?too[ _]long",
    r"exceeds the maximum number of tokens",  # Gemini
)
_OVERFLOW = (
    *_CERTAIN_OVERFLOW,
    rf"(?:exceed|(?:longer|greater|larger|more) than|too (?:long|large|many)|not fit|beyond)[^\"]{{0,80}}{_CONTEXT}",
    rf"{_CONTEXT}[^\"]{{0,60}}(?:exceed|\bonly \d|not enough|too (?:small|long)|overflow|is full|reached)",
    r"context[ _](?:the )?overflow|exceed_context_size",
    rf"{_INPUT}(?: length| tokens?)?[ _](?:is |was |are )?too[ _]long",
    rf"{_INPUT}[ _](?:token count|tokens|length)[^\"]{{0,40}}(?:exceed|(?:longer|greater) than|too (?:long|large))",
    r"(?:input|prompt) exceeds (?:the )?max(?:imum)? (?:length|tokens)",  # Z.ai
    r"exceed(?:s|ed)? (?:the )?(?:model(?:'s)?|max(?:imum)? message) token",  # Kimi, Volcano Engine
    r"maximum (?:allowed )?(?:prompt|input|model|sequence) length|max_model_len|max_seq_len",  # xAI, vLLM
    r"reduce the length of the (?:messages|input|prompt)",  # Groq
    r"range of input length",  # Alibaba
    r"`inputs` tokens \+ `max_new_tokens`|`inputs` must have less than",  # Text Generation Inference
    r"number of input tokens must be no more than",  # Yandex
    r"too many (?:input )?tokens|tokens in request more than max|tokens_limit_reached|(?<!output )token limit exceeded",
    r"(?:输入|上下文|prompt ?)(?:长度)?(?:超长|过长|超过|超出)",
)
_NO_BALANCE = (
    r"insufficient[ _](?:account[ _]|user[ _])?(?:balance|credits?|funds|quota)",
    r"(?:balance|credits?) (?:is |are |has been |have been )?(?:too low|insufficient|exhausted|depleted|not enough)",
    r"(?:not enough|out of|no remaining|requires more|used all available|n't have any) (?:balance|credits|funds)",
    r"exceeded_current_quota_error|billing_hard_limit_reached|billing_not_active|budget_exceeded",
    r"arrearage|accountoverdue|overdue (?:balance|payment)",
    r"余额不足|欠费|недостаточно средств",
)
_REGION = (
    r"unsupported_country|location is not supported",
    r"not (?:available|supported) in your (?:country|region)|country, region, or territory not supported",
)

_FAILURE, _TOO_LONG = ErrorCode.PROVIDER_FAILURE, ErrorCode.CONTEXT_LENGTH_EXCEEDED
_NOT_OVERFLOW = _compile_alternatives(*_RATE_LIMIT, _QUOTED_REQUEST)

COMMON_PATTERNS = (
    ErrorPattern(
        (),
        (),
        _FAILURE,
        "reports that the account's balance or quota is used up. Check the account's billing.",
        402,
        regex=_compile_alternatives(*_NO_BALANCE),
        unless=_compile_alternatives(_QUOTED_REQUEST),
    ),
    ErrorPattern(
        (*BAD_REQUEST_STATUSES, 413),
        (),
        _TOO_LONG,
        OVERFLOW_MESSAGE,
        regex=_compile_alternatives(*_OVERFLOW),
        unless=_NOT_OVERFLOW,
    ),
    # A relay may pass an overflow on with a status of its own.
    ErrorPattern(
        (403, 429, 502, 503),
        (),
        _TOO_LONG,
        OVERFLOW_MESSAGE,
        regex=_compile_alternatives(*_CERTAIN_OVERFLOW),
        unless=_NOT_OVERFLOW,
    ),
    # Groq answers 413 to a request that exceeds its limit of tokens per minute.
    ErrorPattern(
        (200, 413),
        (),
        _FAILURE,
        "is limiting the rate of requests or tokens. Try again later, or raise the account's limit.",
        429,
        Recovery.WAIT,
        regex=_compile_alternatives(*_RATE_LIMIT),
    ),
    ErrorPattern(
        (200, 400, 403, 451),
        (),
        _FAILURE,
        "is not available in this region. Run the gateway in another region, or use a proxy.",
        400,
        regex=_compile_alternatives(*_REGION),
    ),
    bad_request_pattern(
        "reports that this model cannot call tools. Choose another model.",
        *("does not support tools", "support tool use", "function calling is not enabled"),
    ),
)

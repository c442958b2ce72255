"""The credentials that this process has used, so that they can be removed from any text before it is kept.

The list belongs to the process, because a provider may echo a token that has since been renewed, or a key that a
reload has replaced.
"""

import json
import re
from urllib.parse import quote

_MAX_TOKENS = 256
# Each secret with its escaped forms.
_configured: dict[str, set[str]] = {}
_tokens: dict[str, set[str]] = {}

_CREATED_KEY = re.compile(r"gwk_[0-9a-f]{48}")  # The gateway has only the hashes of these.
# A provider may echo its key with the middle already hidden.
_PROVIDER_KEY = re.compile(r"\b(?:sk-|gsk_|AIza)[\w*.-]{12,}", re.ASCII)


def register_secret(secret: str | None) -> None:
    if secret and secret not in _configured:
        _configured[secret] = _plain_and_escaped_forms(secret)


def register_token(token: str) -> None:
    """Tokens expire and are renewed without end, so only the latest are remembered."""
    _tokens[token] = _plain_and_escaped_forms(token)
    if len(_tokens) > _MAX_TOKENS:
        del _tokens[next(iter(_tokens))]


def mask_secrets(text: str, *, in_error: bool = False) -> str:
    """Replaces each character of a secret with `*`, so the text keeps its length.

    A short secret, such as the `none` that a local server accepts, is probably an ordinary word in a prompt. It is
    masked only in a provider's error.
    """
    min_length = 4 if in_error else 8
    for secret, forms in sorted((_configured | _tokens).items(), key=lambda item: -len(item[0])):
        if min_length <= len(secret) <= len(text):
            for form in forms:
                text = text.replace(form, "*" * len(form))
    for pattern in (_CREATED_KEY, _PROVIDER_KEY) if in_error else (_CREATED_KEY,):
        text = pattern.sub(lambda match: "*" * len(match[0]), text)
    return text


def _plain_and_escaped_forms(secret: str) -> set[str]:
    escaped = json.dumps(secret)[1:-1]
    return {secret, escaped, escaped.replace("/", "\\/"), quote(secret, safe="", errors="replace")}

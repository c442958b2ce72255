"""The credentials that this process has used, so that they can be removed from any text before it is kept.

The list belongs to the process, because a provider may echo a token that has since been renewed, or a key that a
reload has replaced.
"""

import json
import re
from urllib.parse import quote

_MAX_SECRETS = 512
_secrets: dict[str, None] = {}  # The most recently used is last.

# Credentials that are known by their form. A provider may echo one with its middle already hidden.
_KNOWN_FORMS = re.compile(r"(?:(?<![A-Za-z0-9])|(?<=\\n))(?:gwk_|sk-|gsk_|AIza)[\w*.-]{12,}", re.ASCII)


def register_secret(secret: str | None) -> None:
    if secret:
        _secrets.pop(secret, None)
        _secrets[secret] = None
        if len(_secrets) > _MAX_SECRETS:
            del _secrets[next(iter(_secrets))]


def mask_secrets(text: str, min_length: int) -> str:
    """Replaces each character of a secret with `*`. A secret below `min_length` may be an ordinary word, and stays."""
    for secret in sorted(_secrets, key=len, reverse=True):
        if len(secret) >= min_length:
            escaped = json.dumps(secret)[1:-1]
            for form in {secret, escaped, escaped.replace("/", "\\/"), quote(secret, safe="", errors="replace")}:
                text = text.replace(form, "*" * len(form))
    return _KNOWN_FORMS.sub(lambda match: "*" * len(match[0]), text)

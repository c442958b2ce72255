"""Makes any Python string safe to store or send as UTF-8."""


def replace_lone_surrogates(text: str) -> str:
    """Replaces each half of a surrogate pair with `?`, because UTF-8 cannot encode it."""
    return text if text.isascii() else text.encode(errors="replace").decode()

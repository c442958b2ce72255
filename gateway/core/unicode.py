"""Makes any Python string safe to store, to send as UTF-8, or to print."""


def replace_lone_surrogates(text: str) -> str:
    """Replaces each half of a surrogate pair with `?`, because UTF-8 cannot encode it."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def escape_unprintable(text: str) -> str:
    """Escapes the characters that a terminal would execute, or that XML forbids."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)

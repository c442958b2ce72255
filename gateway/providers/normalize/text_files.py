"""Converts a text attachment to UTF-8. Providers read it as UTF-8, and any other encoding would lose its letters."""

import codecs
import re

from gateway.core.errors import unsupported

# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
_BYTE_ORDER_MARKS = (
    ("utf-32", (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)),
    ("utf-16", (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)),
    ("utf-8", (codecs.BOM_UTF8,)),
)
# Only real character sets. Python has other codecs, such as `punycode`, that are slow on large input.
_CHARSET = re.compile(
    r";\s*charset=\"?(utf-?16-?[lb]e|(?:windows-|cp)\d{3,4}|koi8-[ru]|iso-8859-\d\d?|latin-?1|gbk|shift_jis|big5)\b",
    re.IGNORECASE,
)


def is_text(mime: str) -> bool:
    return mime.startswith("text/") or mime == "application/json"


def to_utf8(data: bytes, media_type: str, path: str) -> bytes:
    """The encoding is given by a byte order mark, or by `charset` in the media type. It is never guessed."""
    declared = _CHARSET.search(media_type)
    marked = (name for name, marks in _BYTE_ORDER_MARKS if data.startswith(marks))
    stated = next(marked, declared[1] if declared else None)
    try:
        return data.decode(stated or "utf-8").encode()
    except (UnicodeError, LookupError):
        if stated:
            message = (
                f"The text file is marked as {stated}, but it cannot be read as {stated}. "
                "Save it as UTF-8, and send it with no charset."
            )
        else:
            message = (
                "The text file is not valid UTF-8. Save it as UTF-8, or name its encoding in the data URL, "
                "as in data:text/plain;charset=windows-1251;base64,..."
            )
        raise unsupported(path, message) from None

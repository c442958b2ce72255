"""A key that is the same for every turn of one conversation, and different for other conversations."""

from collections.abc import Iterator
from hashlib import sha256

from gateway.core.turn import CompactionSummary, Media, Text, Turn


def conversation_key(owner: str, turn: Turn) -> str:
    """32 hex digits. They depend on the owner, and on the client's cache key or else on how the history starts."""
    key = turn.options.cache_key
    pieces: list[bytes] = []
    for text in (owner, "key", key) if key else (owner, *_opening_message_texts(turn)):
        data = text.encode(errors="surrogatepass")
        pieces += len(data).to_bytes(8), data
    return sha256(b"".join(pieces)).hexdigest()[:32]


def _opening_message_texts(turn: Turn) -> Iterator[str]:
    """The messages before the model's first answer. Every later turn repeats them."""
    # An assistant message before the first user message is a greeting, which many conversations share.
    before_user = any(message.role == "user" for message in turn.messages)
    for message in turn.messages:
        if message.role in ("assistant", "tool") and not before_user:
            return
        before_user &= message.role != "user"
        for part in message.parts:
            match part:
                case Text(text):
                    yield from (message.role, text)
                case Media(url=url, file_id=file_id):
                    yield from (message.role, url or file_id or "")
                case CompactionSummary(text, encrypted):
                    yield from (message.role, text or encrypted or "")

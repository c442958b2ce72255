"""GigaChat: both chat contracts, OAuth, files and the small endpoints."""

from .simulator import GigaChat

__all__ = ["GigaChat"]

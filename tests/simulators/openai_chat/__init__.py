"""Chat Completions, as OpenAI and seven other servers speak it."""

from .dialects import DIALECTS
from .simulator import OpenAIChat

__all__ = ["DIALECTS", "OpenAIChat"]

"""OpenAI's Responses API."""

from .simulator import OpenAIResponses

__all__ = ["OpenAIResponses"]

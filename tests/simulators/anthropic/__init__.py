"""Anthropic's Messages API."""

from .simulator import Anthropic

__all__ = ["Anthropic"]

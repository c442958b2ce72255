"""Gemini's generateContent API."""

from .simulator import Gemini

__all__ = ["Gemini"]

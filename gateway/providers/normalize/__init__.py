"""Converts a `Turn` to plain functions and a history that every provider accepts, and restores the reply's calls."""

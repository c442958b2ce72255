"""Captures: files that hold one whole request each, so that it can be read, replayed and published."""

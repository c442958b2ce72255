"""What `gateway replay` and `gateway capture redact` do with a capture."""

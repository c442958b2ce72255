"""Responses Gateway. `gateway.pipeline` is the place to start reading."""

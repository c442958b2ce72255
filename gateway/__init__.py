"""Responses Gateway. `gateway.pipeline.run` is the place to start reading."""

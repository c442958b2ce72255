"""Stored responses, conversations, background jobs and idempotency keys.

This layer is between the server and the pipeline. It calls a model only through the pipeline.
"""

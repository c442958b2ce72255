"""Requests with an `Idempotency-Key`: a retry gets the first reply, and the provider is called once."""

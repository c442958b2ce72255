"""Responses that run as background jobs, and the streams that follow them."""

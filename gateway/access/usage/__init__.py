"""The usage log: one row for each request."""

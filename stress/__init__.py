"""Fuzzers, limits, growth checks, mutation tests and a soak. See docs/stress.md."""

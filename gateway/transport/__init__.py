"""HTTP to providers: pooled connections, the destination guard, TLS, retries and concurrency limits."""

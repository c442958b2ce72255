"""HTTP to providers: pooled connections, the destination guard, SSE framing, retries and the queue."""

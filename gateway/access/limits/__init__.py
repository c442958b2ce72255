"""Rate, concurrency and budget limits that are shared between processes."""
